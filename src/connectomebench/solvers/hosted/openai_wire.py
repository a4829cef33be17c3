"""OpenAI's chat completions, which compatible servers speak too."""

import json
import re
from collections.abc import Mapping
from datetime import date

import httpx2
import openai

from connectomebench.core.files import digest
from connectomebench.core.records import Reply, Status
from connectomebench.solvers.hosted.prices import CHARGES_FOR_CACHING, Tokens
from connectomebench.solvers.hosted.wire import Call, Ended, Json, ModelFailure, Wire, count, table, tool_call, written
from connectomebench.tasks.questions import Question

ROUTE = "/v1/chat/completions"
ENDED = ("completed", "failed", "expired", "cancelled")
OWN_LIMIT, COMMON_LIMIT = "max_completion_tokens", "max_tokens"
UNKNOWN_FIELD = re.compile(rf"{OWN_LIMIT}|support|unknown|unrecogni|unexpected|permitted|allowed|extra", re.IGNORECASE)
# Each compatible server has its own words for how a reply ended.
ENDINGS = {
    Status.FAILED: r"error|abort|cancel|timeout|insufficient",
    Status.TRUNCATED: r"length|max_tokens",
    Status.REFUSED: r"content_filter|safety|prohibited|recitation",
}


class OpenAIWire(Wire):
    BATCH_BYTES, BATCH_REQUESTS = 200 * 10**6, 50_000
    errors = (openai.APIError, httpx2.HTTPError)

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.client: openai.OpenAI = openai.OpenAI(
            api_key=call.key, base_url=call.base_url, max_retries=0, timeout=call.timeout_s
        )
        self._limit_field = call.limit_field or (OWN_LIMIT if call.is_home else COMMON_LIMIT)

    def body(self, question: Question, cache: bool) -> Json:
        content: list[Json] = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {
                "type": "image_url",
                "image_url": {"url": f"data:image/png;base64,{self.base64(part)}", "detail": "high"},
            }
            for part in question.parts()
        ]
        if (
            self.call.is_home
            and CHARGES_FOR_CACHING.search(self.call.model)
            and (end := self.end_of_examples(question))
        ):
            content[end]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return {
            **(self._caching(question, cache) if self.call.is_home else {}),
            **self.call.extra,
            "model": self.call.model,
            "messages": [{"role": "user", "content": content}],
            self._limit_field: self.call.max_tokens,
        }

    def _caching(self, question: Question, cache: bool) -> Json:
        fields: Json = {}
        if self.end_of_examples(question):  # Requests with one key go to one cache.
            fields["prompt_cache_key"] = digest(question.task, [example.option.key for example in question.examples])
        elif cache:
            fields["prompt_cache_key"] = question.key
        if not cache and CHARGES_FOR_CACHING.search(self.call.model):
            # Explicit caching ends at the breakpoints, so nothing is paid for a write that no vote would read.
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields

    def send(self, body: Json) -> str:
        try:
            # As extra_body, since the SDK's walk over typed messages costs more CPU time than the rest of a call.
            return self.client.chat.completions.with_raw_response.create(
                model=self.call.model, messages=[], extra_body=body
            ).text
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            is_guessed = self._limit_field == COMMON_LIMIT and not self.call.limit_field and not self.has_replied
            said = str(error.body)
            if is_guessed and COMMON_LIMIT in said and UNKNOWN_FIELD.search(said):  # As OpenAI answers behind a proxy.
                self._limit_field = OWN_LIMIT
                raise ModelFailure(self.scrubbed(said)) from None
            raise

    def reply(self, message: Json) -> Reply:
        choice = message["choices"][0]
        ending, error = str(choice.get("finish_reason")).lower(), choice.get("error") or message.get("error")
        status = next((status for status, words in ENDINGS.items() if re.search(words, ending)), Status.ANSWERED)
        if error or status is Status.FAILED:
            return Reply(f"the model broke off: {error or ending}", Status.FAILED)
        said = choice["message"] if status is Status.ANSWERED else table(choice.get("message"))
        if refusal := said.get("refusal"):
            return Reply(str(refusal), Status.REFUSED)
        calls = [table(call).get("function") for call in said.get("tool_calls") or ()] or [said.get("function_call")]
        if any(calls) and status is Status.ANSWERED and not written(said.get("content")).strip():
            return tool_call(table(call).get("name") for call in calls)
        return Reply(written(said.get("content"), said.get("reasoning_content") or said.get("reasoning")), status)

    def tokens(self, usage: Json) -> Tokens:
        prompt = count(usage, "prompt_tokens") or count(usage, "input_tokens")
        output = count(usage, "completion_tokens") or count(usage, "output_tokens")
        total = count(usage, "total_tokens")
        if not prompt and not output:
            return Tokens(unsplit=total)
        if output and not prompt:
            prompt = max(0, total - output)
        # Some servers leave thinking out of the completion, and bill it all the same.
        if (thinking := count(table(usage.get("completion_tokens_details")), "reasoning_tokens")) > output:
            output += thinking
        details = table(usage.get("prompt_tokens_details"))
        cached, stored = count(details, "cached_tokens"), count(details, "cache_write_tokens")
        return Tokens(max(0, prompt - cached - stored), cached, stored, max(output, total - prompt if prompt else 0))

    def is_retired(self) -> bool:
        ends = self.client.models.retrieve(self.call.model, timeout=10).shutdown_date
        return ends is not None and str(ends)[:10] < date.today().isoformat()

    def create_batch(self, name: str, bodies: Mapping[str, Json]) -> str:
        lines = (
            json.dumps({"custom_id": key, "method": "POST", "url": ROUTE, "body": body}) for key, body in bodies.items()
        )
        file = self.client.files.create(file=(f"{name}.jsonl", "\n".join(lines).encode()), purpose="batch")
        return self.client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h", metadata={"name": name}
        ).id

    def find_batch(self, name: str, requests: int, since: float, known: set[str]) -> str | None:
        for batch in self.client.batches.list(limit=100):
            if (batch.metadata or {}).get("name") == name:
                return batch.id
            if batch.created_at < since:
                break
        return None

    def batch_results(self, batch: str) -> Ended | None:
        state = self.client.batches.retrieve(batch)
        if state.status not in ENDED:
            return None
        responses = {line["custom_id"]: line.get("response") or {} for line in self._lines(state.output_file_id)}
        replies = {key: response["body"] for key, response in responses.items() if response.get("status_code") == 200}
        if state.status in ("failed", "cancelled"):
            return Ended(
                replies, f"ended as {state.status}: {state.errors.to_dict() if state.errors else 'run it again'}"
            )
        errors = [] if replies or state.status == "expired" else self._lines(state.error_file_id)
        return Ended(replies, f"had only errors: {errors[0].get('response') or errors[0]}" if errors else "")

    def _lines(self, file: str | None) -> list[Json]:
        try:
            text = self.client.files.content(file).text if file else ""
        except openai.NotFoundError:  # Results are kept for 30 days.
            return []
        return [_line(line) for line in text.split("\n") if line.strip()]


def _line(text: str) -> Json:
    """A damaged line stands for a reply that was billed and lost."""
    try:
        return table(json.loads(text))
    except ValueError:
        named = re.search(r'"custom_id":\s*"(\w+)"', text)
        return {"custom_id": named[1] if named else "", "response": {"status_code": 200, "body": {}}}
