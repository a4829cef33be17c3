"""The `openai`, `anthropic` and `vllm` solvers. An SDK is imported only when a request is due."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError, near_names
from connectomebench.core.records import SLICES, VIEWS, Reply, Status
from connectomebench.core.settings import Count, Length
from connectomebench.core.study import MAX_SHOTS
from connectomebench.core.terminal import clauses
from connectomebench.solvers.base import Context, Estimate, LanguageModel, Request, Workload
from connectomebench.solvers.hosted.batches import Batches, has_open_batches
from connectomebench.solvers.hosted.direct import Dispatcher
from connectomebench.solvers.hosted.meter import BATCH_SHARE, Meter
from connectomebench.solvers.hosted.prices import CHARGES_FOR_CACHING, FREE, Listing, Price, catalogue, listing_of
from connectomebench.solvers.hosted.wire import NO_KEY, Call, Wire
from connectomebench.solvers.local.sizes import Sized

# Guesses, for the plan. Each pair is for a plain model, then for one that reasons.
TYPICAL_OUTPUT, TYPICAL_SECONDS = (450, 1500), (8, 25)
MAX_OUTPUT = (4096, 16_384)
LOOPBACK = re.compile(r"(?<=://)(127\.0\.0\.1|localhost|\[::1\])(?=[:/]|$)", re.IGNORECASE)
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
VLLM_IMAGE, VLLM_CUDA = "vllm/vllm-openai:v0.35.0", 13
MOST_PICTURES = (MAX_SHOTS + 2) * len((*VIEWS, *SLICES))


class Served(LanguageModel):
    """A model that answers over HTTP."""

    service: ClassVar[str] = "api"
    locks: ClassVar[tuple[str, ...]] = ("api",)
    sdk: ClassVar[str]
    wire_class: ClassVar[str]
    """As module:class, since importing it imports the SDK."""

    max_tokens: Count | None = None
    background: Literal["as-is", "white", "black"] = "as-is"
    """What shows through transparent pictures. The paper left that to the provider."""
    extra: dict[str, Any] = Field(default={})
    """Further fields of each request, such as reasoning_effort."""
    concurrency: Count = Field(default=16, le=512, exclude=True)
    timeout_s: Length = Field(default=600, exclude=True)

    @abstractmethod
    def call(self) -> Call: ...

    def _call_to(self, url: str) -> Call:
        base_url = machine.seen_from_here(url)
        return Call(self.model, base_url, self.meter.max_output, self.background, self.extra, self.timeout_s)

    @property
    def listing(self) -> Listing:
        return listing_of(self.model)

    @property
    def tariff(self) -> Price | None:
        return FREE

    @cached_property
    def meter(self) -> Meter:
        reasons = self.listing.reasons
        most = self.max_tokens or MAX_OUTPUT[reasons]
        return Meter(self.tariff or FREE, self.listing.picture_tokens, TYPICAL_OUTPUT[reasons], most)

    @cached_property
    def wire(self) -> Wire:
        wire: type[Wire] = resolve_name(f"{__package__}.{self.wire_class}")
        return wire(self.call())

    def obstacle(self) -> str:
        return machine.missing_extra("api", self.sdk)

    def estimate(self, workload: Workload) -> Estimate:
        seconds = workload.requests * TYPICAL_SECONDS[self.listing.reasons] / self.concurrency
        return replace(self.meter.estimate(workload), seconds=seconds)

    def answer_all(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        return Dispatcher(self.wire, self.meter, context.budget, self.concurrency, self.is_random).answer(requests)


class Hosted(Served):
    """A model behind a provider's API, or behind a server that speaks the same."""

    is_random: ClassVar[bool] = True
    home: ClassVar[str]
    """The provider's own address."""

    base_url: str | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z][A-Z0-9_]*$", exclude=True)
    batch: bool = Field(default=False, exclude=True)
    price: Price | None = Field(default=None, exclude=True)
    ends: date | None = Field(default=None, exclude=True)
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = Field(default=None, exclude=True)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str | None:
        if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#\s]*)?", url):
            raise ValueError("give an http or https address with no password or query; name the key in api_key_env")
        return None if url.rstrip("/") == cls.home else url.rstrip("/")

    @property
    def identity(self) -> str:
        return self._under(LOOPBACK_NAMES[0])

    def synonyms(self) -> list[str]:
        names = (self.identity_at(self.version), *map(self._under, LOOPBACK_NAMES))
        return [name for name in names if name != self.identity]

    def _under(self, host: str) -> str:
        """This machine is one server, whatever it is called."""
        url = self.base_url and LOOPBACK.sub(host, self.base_url, count=1)
        return self.model_copy(update={"base_url": url}).identity_at(self.version)

    @property
    def is_on_loopback(self) -> bool:
        return machine.is_loopback(self.base_url or "")

    @property
    def key_name(self) -> str:
        """The provider's own key goes to no other host unless the study names it."""
        is_foreign = self.base_url and not self.is_on_loopback
        return self.api_key_env or ("" if is_foreign else f"{self.sdk.upper()}_API_KEY")

    @property
    def tariff(self) -> Price | None:
        return self.price or (FREE if self.is_on_loopback else self.listing.price)

    @cached_property
    def meter(self) -> Meter:
        return replace(super().meter, share=BATCH_SHARE if self.batch else 1)

    def call(self) -> Call:
        key = os.environ.get(self.key_name, "").strip() or NO_KEY
        if not re.fullmatch(r"[!-~]+", key):
            raise UnavailableError(f"{self.key_name} holds spaces or unusual characters: copy the key again")
        call = replace(self._call_to(self.base_url or self.home), caches_examples=not self.batch)
        key_name = self.key_name or "api_key_env"
        return replace(call, key=key, key_name=key_name, is_home=not self.base_url, limit_field=self.limit_field)

    @property
    def last_day(self) -> date | None:
        return self.ends or (None if self.base_url else self.listing.ends)

    def has_ended(self) -> bool:
        return self.last_day is not None and self.last_day < date.today()

    def obstacle(self) -> str:
        if self.has_ended():
            successor = f"; {self.listing.successor} can take its place" if self.listing.successor else ""
            return f"retired: {self.model} ended on {self.last_day}{successor}"
        no_price = "its price is unknown: give price = { input = ..., output = ... } in US$ per million tokens"
        redirected = f"{self._redirection} is set, but only a study can name a server: put it in base_url, or unset it"
        return clauses(
            super().obstacle(),
            no_price if self.tariff is None else "",
            redirected if self._redirection else "",
            f"it needs a key: set {self.key_name}" if self._lacks_key else "",
        )

    @property
    def _lacks_key(self) -> bool:
        return bool(self.api_key_env or not self.base_url) and not machine.is_set(self.key_name)

    def refusal(self) -> str:
        if self._lacks_key or self.has_ended() or self._redirection or super().obstacle():
            return ""
        return self.wire.unknown_model(may_ask=self.tariff == FREE)

    def spelling_hint(self, name: str) -> str:
        return "" if self.base_url or self.model in catalogue() else near_names(name, catalogue())

    @property
    def _redirection(self) -> str:
        variable = f"{self.sdk.upper()}_BASE_URL"
        return variable if not self.base_url and machine.is_set(variable) else ""

    def stand_in(self) -> str:
        """A lab's own model is the real thing, wherever it is served."""
        if not self.base_url or self.model not in catalogue():
            return ""
        return f"served by {urlsplit(self.base_url).hostname}, not by the model's provider"

    def needs(self) -> str:
        return "batches, each of which may take a day" if self.batch else ""

    def submit(self, requests: Sequence[Request], context: Context) -> None:
        if self._checked_wire and self.batch and self._knows_its_cost:
            self._batches(context).submit_ahead(requests)

    def is_under_way(self, requests: Sequence[Request], context: Context) -> bool:
        return has_open_batches(context.folder) and self._batches(context).holds_any(requests)

    def collect(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        collected = self._batches(context).collect(requests)
        return ((key, reply) for key, reply in collected if reply.status is not Status.FAILED)

    def answer_all(self, requests: Sequence[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        todo = {request.key: request for request in requests}
        for key, reply in self.collect(requests, context):
            todo.pop(key, None)
            yield key, reply
        rest = list(todo.values())
        if rest and self.batch and not self._knows_its_cost:
            yield from self._probe(rest, context)
        yield from self._batches(context).answer(rest) if self.batch else super().answer_all(rest, context)

    def _probe(self, requests: list[Request], context: Context) -> Iterator[tuple[str, Reply]]:
        """A batch commits its money at once, so one request is taken from the list, to show directly what it costs."""
        meter = replace(self.meter, share=1)
        yield from Dispatcher(self.wire, meter, context.budget, 1, False).answer([requests.pop(0)])
        if self.meter.price.input and not meter.is_measured:
            raise UnavailableError("a first request failed or reported no tokens, so a batch could break the cap")
        self.meter.picture_tokens, self.meter.is_measured = meter.picture_tokens, True

    @property
    def _knows_its_cost(self) -> bool:
        """Only the provider's own server is known to count pictures, and to keep to the limit, as catalogued."""
        return self.meter.is_measured or (self.model in catalogue() and not self.base_url)

    @cached_property
    def _checked_wire(self) -> Wire:
        self.wire.check_model()
        return self.wire

    def _batches(self, context: Context) -> Batches:
        return Batches(self._checked_wire, replace(self.meter, share=BATCH_SHARE), context.budget, context.folder)


class OpenAI(Hosted):
    sdk: ClassVar[str] = "openai"
    wire_class: ClassVar[str] = "openai_wire:OpenAIWire"
    home: ClassVar[str] = "https://api.openai.com/v1"

    @cached_property
    def meter(self) -> Meter:
        # Only OpenAI's own server is told not to cache, since another may refuse the field.
        return replace(super().meter, always_writes=bool(self.base_url or not CHARGES_FOR_CACHING.search(self.model)))


class Anthropic(Hosted):
    sdk: ClassVar[str] = "anthropic"
    wire_class: ClassVar[str] = "anthropic_wire:AnthropicWire"
    home: ClassVar[str] = "https://api.anthropic.com"

    @property
    def tariff(self) -> Price | None:
        price = super().tariff
        return price and price.model_copy(update={"cache_write": price.cache_write or 1.25 * price.input})


class Vllm(Served, Sized):
    """A large open model in the vLLM container that Make starts. Greedy."""

    service: ClassVar[str] = "vllm"
    sdk: ClassVar[str] = "openai"
    wire_class: ClassVar[str] = OpenAI.wire_class
    version: ClassVar[int] = 2

    background: Literal["as-is", "white", "black"] = "black"
    tiling: bool = True
    trust_remote_code: bool = False
    image: str = VLLM_IMAGE

    @property
    def cards_gb(self) -> list[float]:
        """What it gets of each card that it uses. Attention heads divide by powers of two, and into equal shares."""
        cards = machine.gpus_gb()
        used = cards[: 2 ** (len(cards).bit_length() - 1)] if cards else ()
        return [min(used) for _ in used]

    def call(self) -> Call:
        if not (url := os.environ.get("CONNECTOMEBENCH_VLLM_URL")):
            raise UnavailableError("its vLLM server is not running: make eval-open starts it")
        return replace(self._call_to(url), extra={"temperature": 0} | self.extra, limit_field="max_completion_tokens")

    def server_to_start(self) -> tuple[str, ...]:
        return (self.image, *self.server_arguments())

    def server_arguments(self) -> list[str]:
        arguments = [
            f"--model={self.model}",
            f"--tensor-parallel-size={max(1, len(self.cards_gb))}",
            "--max-model-len=32768",
            f'--limit-mm-per-prompt={{"image":{MOST_PICTURES}}}',
            "--interleave-mm-strings",  # Or a string chat template puts all pictures before all captions.
        ]
        if not self.tiling:
            arguments.append('--mm-processor-kwargs={"max_dynamic_patch":1}')
        if self.trust_remote_code:
            arguments.append("--trust-remote-code")
        return arguments

    def obstacle(self) -> str:
        old_driver = machine.old_driver(VLLM_CUDA) if self.image == VLLM_IMAGE else ""
        return super().obstacle() or old_driver or self.gpu_shortfall(self.cards_gb)

    def stand_in(self) -> str:
        return "" if self.image.startswith("vllm/") else f"served by the image {self.image}"
