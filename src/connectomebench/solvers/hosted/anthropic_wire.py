"""Anthropic's messages."""

from collections.abc import Mapping

import anthropic
import httpx2

from connectomebench.core.records import Reply, Status
from connectomebench.solvers.hosted.prices import Tokens
from connectomebench.solvers.hosted.wire import Call, Ended, Json, ModelFailure, Wire, count, table, tool_call, written
from connectomebench.tasks.questions import Question

STATUSES = {
    "max_tokens": Status.TRUNCATED,
    "model_context_window_exceeded": Status.TRUNCATED,
    "refusal": Status.REFUSED,
    "schema_enforcement_failed": Status.REFUSED,
    "error": Status.FAILED,
}


class AnthropicWire(Wire):
    BATCH_BYTES, BATCH_REQUESTS = 256 * 10**6, 100_000
    errors = (anthropic.AnthropicError, httpx2.HTTPError)

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self.client: anthropic.Anthropic = anthropic.Anthropic(
            api_key=call.key, base_url=call.base_url, max_retries=0, timeout=call.timeout_s
        )

    def body(self, question: Question, cache: bool) -> Json:
        content: list[Json] = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": self.base64(part)}}
            for part in question.parts()
        ]
        if end := self.end_of_examples(question):
            content[end]["cache_control"] = {"type": "ephemeral"}
        if cache:
            content[-1]["cache_control"] = {"type": "ephemeral"}
        messages = [{"role": "user", "content": content}]
        return self.call.extra | {"model": self.call.model, "max_tokens": self.call.max_tokens, "messages": messages}

    def send(self, body: Json) -> str:
        sent = self.client.messages.with_raw_response.create(
            model=self.call.model, max_tokens=self.call.max_tokens, messages=[], extra_body=body
        )
        return sent.text()

    def reply(self, message: Json) -> Reply:
        parts = list(map(table, message["content"] or ()))
        calls = [part.get("name") for part in parts if part.get("type") == "tool_use"]
        if calls and not any(part.get("text") for part in parts):
            return tool_call(calls)
        return Reply(written(message["content"]), STATUSES.get(message.get("stop_reason", ""), Status.ANSWERED))

    def tokens(self, usage: Json) -> Tokens:
        names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
        fresh, cached, stored, output = (count(usage, name) for name in names)
        return Tokens(fresh, cached, stored, output)

    def is_retired(self) -> bool:
        return self.client.models.retrieve(self.call.model, timeout=10).lifecycle == "retired"

    def create_batch(self, name: str, bodies: Mapping[str, Json]) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        return self.client.messages.batches.create(requests=[], extra_body={"requests": requests}).id

    def find_batch(self, name: str, requests: int, since: float, known: set[str]) -> str | None:
        """Batches have no names here, so it goes by time and size. A wrong match only yields no results of ours."""
        for batch in self.client.messages.batches.list(limit=100):
            if batch.created_at.timestamp() < since:
                break
            if batch.id not in known and sum(batch.request_counts.to_dict().values()) == requests:  # type: ignore[arg-type]
                return batch.id
        return None

    def batch_results(self, batch: str) -> Ended | None:
        state = self.client.messages.batches.retrieve(batch)
        if state.processing_status != "ended":
            return None
        if state.archived_at:  # Results are kept for 29 days.
            return Ended({})
        lines = list(self.client.messages.batches.results(batch))
        if not lines:
            raise ModelFailure("an empty reply")
        replies = {line.custom_id: line.result.message.to_dict() for line in lines if line.result.type == "succeeded"}
        if any(line.result.type == "canceled" for line in lines):
            return Ended(replies, "ended as cancelled: run it again")
        errors = [line.result.to_dict() for line in lines if line.result.type == "errored" and not replies]
        return Ended(replies, f"had only errors: {errors[0]}" if errors else "")
