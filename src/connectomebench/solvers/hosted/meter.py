"""What requests cost: expected, at worst, and in the end."""

from dataclasses import dataclass

from connectomebench.solvers.base import Estimate, Workload
from connectomebench.solvers.hosted.prices import Price, Tokens
from connectomebench.tasks.questions import Question

CHARACTERS_PER_TOKEN, CAPTION_TOKENS = 4, 8
LONGEST_TOKEN_CHARACTERS = 8
"""On average over a reply."""
FEWEST_CACHED_TOKENS = 1024
INPUT_MARGIN = 1.1
OUTPUT_SLACK = 4
"""Servers differ by a few tokens in what they count against the limit."""
BATCH_SHARE = 0.5


@dataclass(frozen=True)
class Charge:
    billed: float = 0
    """By the server's own counts."""
    unsure: float = 0
    """The most that it can have billed for what it gave no count of."""
    overrun: str = ""
    """Why no more may be sent, if the reply has shown that a request's cost has no ceiling."""


@dataclass
class Meter:
    price: Price
    picture_tokens: float
    typical_output: int
    max_output: int
    share: float = 1
    """Of the list price."""
    is_measured: bool = False
    """Whether a reply has reported its tokens."""
    always_writes: bool = False
    """Whether the server puts each new question into its cache, asked or not."""

    def estimate(self, workload: Workload) -> Estimate:
        each = workload.pictures * (self.picture_tokens + CAPTION_TOKENS) + workload.characters / CHARACTERS_PER_TOKEN
        output = workload.requests * min(self.typical_output, self.max_output)
        plain = Tokens(fresh=workload.requests * each, output=output)
        examples = workload.example_pictures * (self.picture_tokens + CAPTION_TOKENS)
        shared = examples if self._can_cache(examples) else 0
        own, repeats = each - shared, workload.requests - workload.questions
        if repeats and self._can_cache(each):
            rest = Tokens(written=workload.questions * own, cached=repeats * own, output=output)
        elif self.always_writes:
            rest = Tokens(written=workload.requests * own, output=output)
        else:
            rest = Tokens(fresh=workload.requests * own, output=output)
        start = Tokens(written=shared, cached=(workload.requests - 1) * shared)
        return Estimate(
            tokens_in=plain.fresh,
            tokens_out=output,
            dollars=self.share * (self.price.of(start) + self.price.of(rest)),
            list_dollars=self.price.of(plain),
            headroom=self._dearest(self._most_input(workload.pictures, workload.characters), self.max_output),
        )

    def most_input(self, question: Question) -> float:
        return self._most_input(len(question.pictures), _text_bytes(question))

    def ceiling(self, question: Question) -> float:
        return self._dearest(self.most_input(question), self.max_output)

    def charge(self, tokens: Tokens | None, question: Question) -> Charge:
        """For a request that the server worked on, whether or not a usable reply came of it."""
        if tokens is None:
            return Charge()
        if tokens.unsplit:  # As much of it as can be is taken for input, which is the cheaper.
            fresh = min(tokens.unsplit, self.most_input(question))
            least = Tokens(fresh=fresh, output=tokens.unsplit - fresh)
            return Charge(
                self.share * self.price.of(least), self._dearest(0, self.max_output), self._overrun(least.output)
            )
        if tokens.input and (pictures := len(question.pictures)):  # A model may count pictures dearer than we thought.
            self.picture_tokens = max(self.picture_tokens, (tokens.input - _text_bytes(question)) / pictures)
            self.is_measured = True
        uncounted_input = 0 if tokens.input else self.most_input(question)
        uncounted_output = 0 if tokens.output else max(self.max_output, tokens.characters / CHARACTERS_PER_TOKEN)
        return Charge(
            billed=self.share * self.price.of(tokens),
            unsure=self._dearest(uncounted_input, uncounted_output),
            overrun=self._overrun(tokens.output or tokens.characters / LONGEST_TOKEN_CHARACTERS),
        )

    def _can_cache(self, tokens: float) -> bool:
        """A batch promises no cache hits."""
        return tokens >= FEWEST_CACHED_TOKENS and self.share == 1

    def _overrun(self, output: float) -> str:
        if not self.price.output or output <= self.max_output + OUTPUT_SLACK:
            return ""
        return (
            f"the server wrote {output:,.0f} tokens where {self.max_output:,} were allowed, so no budget can hold it: "
            "raise max_tokens above what the model writes and thinks, or set limit_field to the one that it obeys"
        )

    def _most_input(self, pictures: int, text_bytes: int) -> float:
        """No token is shorter than a byte."""
        return INPUT_MARGIN * pictures * (self.picture_tokens + CAPTION_TOKENS) + text_bytes

    def _dearest(self, tokens_in: float, tokens_out: float) -> float:
        ways = Tokens(fresh=tokens_in, output=tokens_out), Tokens(written=tokens_in, output=tokens_out)
        return self.share * max(map(self.price.of, ways))


def _text_bytes(question: Question) -> int:
    texts = (part for part in (*question.example_parts(), question.text) if isinstance(part, str))
    return sum(len(text.encode()) for text in texts)
