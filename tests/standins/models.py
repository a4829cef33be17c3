"""OpenAI's and Anthropic's APIs, direct and batched. It refuses what their documentation says they refuse."""

import base64
import email
import hashlib
import json
import re
import struct
import time
from collections import Counter
from datetime import UTC, datetime

from standins.server import DROP, Response, Standin, route

PICTURE_TOKENS, OUTPUT_TOKENS = 765, 300
LIMITS = ("max_tokens", "max_completion_tokens")
COMMON_FIELDS = {"model", "messages", *LIMITS}
OPENAI_FIELDS = {"model", "messages", "max_completion_tokens", "prompt_cache_key", "reasoning_effort"}
VLLM_FIELDS = COMMON_FIELDS | {"temperature"}
ANTHROPIC_FIELDS = {"model", "messages", "max_tokens", "thinking", "output_config"}


def require(condition, message, status=400):
    if not condition:
        raise Response({"error": {"type": "invalid_request_error", "message": message}}, status)


def error(status, headers=None, **fields):
    return Response({"type": "error", "error": {"message": "refused"} | fields}, status, headers or {})


def by_hash(text, pngs):
    """Arbitrary, but the same for the same question."""
    number = hashlib.sha256(b"".join(pngs)).digest()[0]
    answers = "abcde" if "letter" in text else ["1", "2"] if "option" in text else ["1", "-1"]
    return f"<analysis>It looks so.</analysis><answer>{answers[number % len(answers)]}</answer>"


class Models(Standin):
    """`reply(text, pngs)` gives the text, or the text and how it ended: "refused" or "truncated".

    `quirk(message)` changes a finished completion in place. `obeys` names the limits that cut `output_tokens` short.
    """

    failures = (error(429, {"Retry-After": 0}), error(500), error(529), DROP, Response(b""), Response({}))
    batch_bytes = {"openai": 200e6, "anthropic": 256e6}  # noqa: RUF012

    def __init__(
        self,
        reply=by_hash,
        key=None,
        fields=COMMON_FIELDS,
        refusal=400,
        quirk=lambda message: None,
        obeys=LIMITS,
        output_tokens=OUTPUT_TOKENS,
        names=(),
        **options,
    ):
        super().__init__(**options)
        self.reply, self.key, self.fields, self.refusal = reply, key, fields, refusal
        self.quirk, self.obeys, self.output_tokens = quirk, obeys, output_tokens
        self.names = names
        self.queue, self.queued, self.turned_away = None, {}, 0
        self.answered, self.tokens, self.cached = Counter(), Counter(), set()
        self.files, self.batches, self.holding, self.last_body = {}, {}, False, None

    def dollars(self, price):
        return sum(self.tokens[kind] * price[kind] for kind in price) / 1e6

    def fail(self, request, failure):
        """A lost reply may have been worked on, and billed, all the same."""
        if failure is DROP or failure.status == 200:
            self.dispatch(request)
        return failure

    def dispatch(self, request):
        given = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return error(401, message=f"Incorrect API key provided: {given}")
        return super().dispatch(request)

    @route("GET", "/health")
    def health(self, request):
        return {}

    @route("GET", "/v1/models")
    def listing(self, request):
        return {"object": "list", "data": [{"id": name, "object": "model"} for name in self.names]}

    @route("POST", "/v1/chat/completions")
    def chat(self, request):
        model = request.json.get("model")
        require(not self.names or model in self.names, f"The model `{model}` does not exist.", 404)
        return self._completion(request.json)

    @route("POST", "/v1/messages")
    def message(self, request):
        require(request.headers["anthropic-version"] and len(request.body) <= 32e6, "version header, and 32 MB")
        return self._message(request.json)

    @route("POST", "/v1/files")
    def upload(self, request):
        form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
        parts = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in form.get_payload()
        }
        require(parts["purpose"] == b"batch" and len(parts["file"]) <= self.batch_bytes["openai"], "purpose, and size")
        return {"id": self._keep(parts["file"])}

    @route("GET", "/v1/files/(.+)/content")
    def content(self, request, name):
        return self.files[name]

    @route("POST", "/v1/batches")
    def openai_create(self, request):
        fields = request.json
        lines = [json.loads(line) for line in self.files[fields["input_file_id"]].splitlines()]
        require(fields["completion_window"] == "24h" and len({line["body"]["model"] for line in lines}) == 1, "window")
        require(all((line["method"], line["url"]) == ("POST", fields["endpoint"]) for line in lines), "method and url")
        tokens = sum(json.dumps(line).count("data:image") * PICTURE_TOKENS for line in lines)
        if self.queue and tokens + sum(self.queued.values()) > self.queue["tokens"]:
            self.turned_away += 1
            require(not self.queue["at_once"], self.queue["words"])
            self.batches[name := self._add_batch([], len(lines), fields.get("metadata"))]["failed"] = True
            return {"id": name, "status": "validating"}
        results = [
            {
                "custom_id": line["custom_id"],
                "response": {"status_code": 200, "body": self._completion(line["body"], 0.5)},
            }
            for line in self._surviving(lines, 50_000)
        ]
        self.queued[name := self._add_batch(results, len(lines), fields.get("metadata"))] = tokens
        return {"id": name, "status": "validating"}

    @route("GET", "/v1/batches/(.+)")
    def openai_batch(self, request, name):
        batch = self.batches[name]
        ended = {} if self.holding else {"status": "completed", "output_file_id": batch["file"]}
        if batch.get("failed"):
            ended = {"status": "failed", "errors": {"object": "list", "data": [{"message": self.queue["words"]}]}}
        if ended:
            self.queued.pop(name, None)
        return {
            "id": name,
            "status": "in_progress",
            "created_at": int(batch["time"]),
            "metadata": batch["metadata"],
        } | ended

    @route("GET", "/v1/batches")
    def openai_list(self, request):
        return {"data": [self.openai_batch(request, name) for name in reversed(self.batches)], "has_more": False}

    @route("POST", "/v1/messages/batches")
    def anthropic_create(self, request):
        lines = request.json["requests"]
        require(len(request.body) <= self.batch_bytes["anthropic"], "size")
        answered = {line["custom_id"]: self._message(line["params"], 0.5) for line in self._surviving(lines, 100_000)}
        results = [
            {
                "custom_id": name,
                "result": {"type": "succeeded", "message": answered[name]} if name in answered else {"type": "expired"},
            }
            for name in (line["custom_id"] for line in lines)
        ]
        return self.anthropic_batch(request, self._add_batch(results, len(lines)))

    @route("GET", "/v1/messages/batches/(.+)")
    def anthropic_batch(self, request, name):
        batch = self.batches[name]
        return {
            "id": name,
            "created_at": datetime.fromtimestamp(batch["time"], UTC).isoformat(),
            "processing_status": "in_progress" if self.holding else "ended",
            "request_counts": {"processing": batch["size"], "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0},
            "results_url": f"{self.url}/v1/files/{batch['file']}/content",
        }

    @route("GET", "/v1/messages/batches")
    def anthropic_list(self, request):
        return {"data": [self.anthropic_batch(request, name) for name in reversed(self.batches)], "has_more": False}

    def _surviving(self, lines, most):
        names = [line["custom_id"] for line in lines]
        require(0 < len(set(names)) == len(names) <= most, "custom ids must be unique")
        require(all(re.fullmatch(r"[\w-]{1,64}", name) for name in names), "custom id")
        return [line for line in lines if self._random.random() >= self.failure_rate]

    def _add_batch(self, results, size, metadata=None):
        with self.lock:
            file = self._keep("\n".join(map(json.dumps, reversed(results))).encode()) if results else None
            self.batches[name := f"batch_{len(self.batches)}"] = {
                "file": file,
                "size": size,
                "time": time.time(),
                "metadata": metadata,
            }
        return name

    def _keep(self, data):
        with self.lock:
            self.files[name := f"file-{len(self.files)}"] = data
        return name

    def _completion(self, body, share=1):
        require(
            {"model", "messages"} <= set(body) <= self.fields, f"unsupported: {set(body) - self.fields}", self.refusal
        )
        parts = self._parts(body)
        images = [part["image_url"] for part in parts if part["type"] == "image_url"]
        require(all(image["detail"] == "high" for image in images) and len(images) <= 500, "image detail")
        data = [image["url"].removeprefix("data:image/png;base64,") for image in images]
        text, ending, tokens, is_cached = self._answer(body, data, share, may_cache=share == 1)
        message = {
            "choices": [{
                "message": {"content": None, "refusal": text} if ending == "refused" else {"content": text},
                "finish_reason": "length" if ending == "truncated" else "stop",
            }],
            "usage": {
                "prompt_tokens": tokens,
                "completion_tokens": self._written(body),
                "prompt_tokens_details": {"cached_tokens": tokens * is_cached},
            },
        }  # fmt: skip
        self.quirk(message)
        return message

    def _message(self, body, share=1):
        require({"model", "messages", "max_tokens"} <= set(body) <= ANTHROPIC_FIELDS, f"unsupported in {sorted(body)}")
        parts = self._parts(body)
        sources = [part["source"] for part in parts if part["type"] == "image"]
        require(all((s["type"], s["media_type"]) == ("base64", "image/png") for s in sources), "image source")
        marks = sum(part.get("cache_control") == {"type": "ephemeral"} for part in parts)
        require(len(sources) <= 100 and marks <= 4, "too many images or breakpoints")
        text, ending, tokens, is_cached = self._answer(body, [source["data"] for source in sources], share, marks)
        kind = "cache_read_input_tokens" if is_cached else "cache_creation_input_tokens" if marks else "input_tokens"
        return {
            "content": [{"type": "thinking", "thinking": "<answer>9</answer>"}, {"type": "text", "text": text}],
            "stop_reason": {"refused": "refusal", "truncated": "max_tokens"}.get(ending, "end_turn"),
            "usage": {"input_tokens": 0, "output_tokens": self._written(body), kind: tokens},
        }

    def _written(self, body):
        return min([self.output_tokens, *(body[limit] for limit in self.obeys if limit in body)])

    def _parts(self, body):
        require([message["role"] for message in body["messages"]] == ["user"], "one user message")
        return body["messages"][0]["content"]

    def _answer(self, body, data, share, may_cache):
        require(all(len(text) <= 10e6 for text in data), "image size")
        pngs = [base64.b64decode(text, validate=True) for text in data]
        require(all(png[1:4] == b"PNG" and max(struct.unpack(">II", png[16:24])) <= 8000 for png in pngs), "PNG")
        prompt = "\n".join(part["text"] for part in self._parts(body) if part["type"] == "text")
        key = hashlib.sha256(b"".join([body["model"].encode(), prompt.encode(), *pngs])).hexdigest()
        said, tokens = self.reply(prompt, pngs), len(pngs) * PICTURE_TOKENS + len(prompt) // 4
        with self.lock:
            is_cached, self.last_body = bool(may_cache) and key in self.cached, body
            self.cached.update([key] if may_cache else [])
            self.answered[key] += 1
            self.tokens.update(
                {"cached" if is_cached else "input": tokens * share, "output": self._written(body) * share}
            )
        return *(said if isinstance(said, tuple) else (said, "")), tokens, is_cached
