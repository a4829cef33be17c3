"""What requests cost: expected, at worst, and in the end."""

from dataclasses import dataclass

from connectomebench.solvers.api.prices import Price, Tokens
from connectomebench.solvers.base import Estimate, Workload
from connectomebench.tasks.questions import Question

CHARACTERS_PER_TOKEN, CAPTION_TOKENS = 4, 8
FEWEST_CACHED_TOKENS = 1024
INPUT_MARGIN = 1.1
BATCH_SHARE = 0.5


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

    def estimate(self, workload: Workload) -> Estimate:
        each = workload.pictures * (self.picture_tokens + CAPTION_TOKENS) + workload.characters / CHARACTERS_PER_TOKEN
        output = workload.requests * min(self.typical_output, self.max_output)
        plain = Tokens(fresh=workload.requests * each, output=output)
        repeats = workload.requests - workload.questions
        cached = Tokens(written=workload.questions * each, cached=repeats * each, output=output)
        # A batch promises no cache hits.
        caches = repeats and each >= FEWEST_CACHED_TOKENS and self.share == 1
        return Estimate(
            tokens_in=plain.fresh,
            tokens_out=output,
            dollars=self.share * self.price.of(cached if caches else plain),
            list_dollars=self.price.of(plain),
            headroom=self._ceiling(workload.pictures, workload.characters),
        )

    def ceiling(self, question: Question) -> float:
        return self._ceiling(len(question.pictures), len(question.text.encode()))

    def cost(self, tokens: Tokens | None, question: Question) -> float:
        """A server that reports no usage is taken to have charged the most."""
        if tokens is None:
            return self.ceiling(question)
        self.is_measured = True
        if pictures := len(question.pictures):  # A model may count pictures dearer than we thought.
            unexplained = tokens.fresh + tokens.cached + tokens.written - len(question.text.encode())
            self.picture_tokens = max(self.picture_tokens, unexplained / pictures)
        return self.share * self.price.of(tokens)

    def _ceiling(self, pictures: int, text_bytes: int) -> float:
        """No token is shorter than a byte."""
        most = INPUT_MARGIN * pictures * (self.picture_tokens + CAPTION_TOKENS) + text_bytes
        return self.share * max(
            self.price.of(Tokens(output=self.max_output, **{kind: most})) for kind in ("fresh", "written")
        )
