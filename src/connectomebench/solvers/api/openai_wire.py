"""OpenAI's chat completions, which compatible servers speak too."""

import json
from collections.abc import Mapping
from datetime import date

import httpx2
import openai

from connectomebench.records import Reply, Status
from connectomebench.solvers.api.prices import Tokens
from connectomebench.solvers.api.wire import TIMEOUT_S, Call, Ended, Failure, Json, Wire
from connectomebench.tasks.questions import Question

ROUTE = "/v1/chat/completions"
ENDED = ("completed", "failed", "expired", "cancelled")


class OpenAIWire(Wire):
    BATCH_BYTES, BATCH_REQUESTS = 200 * 10**6, 50_000
    errors = (openai.APIError, httpx2.HTTPError)

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.client = openai.OpenAI(api_key=call.key, base_url=call.base_url, max_retries=0, timeout=TIMEOUT_S)

    def body(self, question: Question, cache: bool) -> Json:
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {
                "type": "image_url",
                "image_url": {"url": f"data:image/png;base64,{self.base64(part)}", "detail": "high"},
            }
            for part in question.parts()
        ]
        return {
            **({"prompt_cache_key": question.key} if cache else {}),
            **self.call.extra,
            "model": self.call.model,
            "messages": [{"role": "user", "content": content}],
            "max_completion_tokens": self.call.max_tokens,
        }

    def send(self, body: Json) -> Json:
        # As extra_body, since the SDK's walk over typed messages costs more CPU time than the rest of a call.
        sent = self.client.chat.completions.with_raw_response.create(
            model=self.call.model, messages=[], extra_body=body
        )
        return dict(json.loads(sent.content))

    def read(self, reply: Json) -> tuple[Reply, Tokens | None]:
        choice, usage = reply["choices"][0], reply.get("usage")
        text, refusal = choice["message"].get("content") or "", choice["message"].get("refusal")
        if refusal or choice.get("finish_reason") == "content_filter":
            status = Status.REFUSED
        else:
            status = Status.TRUNCATED if choice.get("finish_reason") == "length" else Status.ANSWERED
        if status is Status.ANSWERED and not text.strip():
            raise Failure("an empty reply", may_be_billed=True)
        if not usage:
            return Reply(refusal or text, status), None
        details = usage.get("prompt_tokens_details") or {}
        cached, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
        tokens = Tokens(usage["prompt_tokens"] - cached - written, cached, written, usage["completion_tokens"])
        return Reply(refusal or text, status), tokens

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
            return (
                [json.loads(line) for line in self.client.files.content(file).text.strip().split("\n")] if file else []
            )
        except openai.NotFoundError:  # Results are kept for 30 days.
            return []
