"""The figures of a proofreading run, which its stage tells the report."""

from dataclasses import dataclass, field
from typing import Any

from connectomebench.core.files import digest
from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.core.records import FORMAT

NEVER = 2.0
"""A threshold that no probability reaches."""
CONFIDENCE = 0.8
"""How sure it must be that the wanted precision holds from a threshold up."""
WHOLE_SHARE = 0.9
"""A neuron is complete and pure if one piece has this share of it, and it has this share of that piece."""
TOLERATED_NODES = 2
"""A piece may hold so many nodes of another neuron's skeleton, and not count as a merge error."""
WORTHWHILE_SHARE = 0.005
"""A decision is worth making if it is expected to gain one bit on this share of a typical neuron's volume."""


@dataclass(frozen=True)
class NeuronCounts:
    neurons: int
    """The true bodies with more than TOLERATED_NODES."""
    whole: int
    """Those that are complete and pure."""
    run_nm: float
    """The expected run length (Januszewski et al. 2018)."""
    perfect_run_nm: float
    """That of the truth itself."""


@dataclass(frozen=True)
class Variation:
    """The variation of information from the truth, in bits. Less is better."""

    split: float
    merge: float
    counts: NeuronCounts | None = None
    """Of the same segmentation. A scorer that an earlier release saved has none."""

    @property
    def total(self) -> float:
        return self.split + self.merge


@dataclass(frozen=True)
class Level:
    """How things stand once every join of at least this probability is made; or in an assessment of cuts, every cut."""

    threshold: float
    joins: int
    judged: int
    """Those joins that the truth calls right or wrong."""
    wrong: int
    variation: Variation

    @property
    def wrong_share(self) -> float:
        return self.wrong / max(1, self.judged)


@dataclass(frozen=True)
class Assessment:
    before: Variation
    oracle: Variation
    """After every join that the truth allows."""
    levels: tuple[Level, ...]
    precisions: tuple[tuple[int, float], ...]
    """For some numbers of joins, taken by rank: the share of them that is right."""

    def at(self, threshold: float) -> Level:
        reached = [level for level in self.levels if level.threshold >= threshold]
        return reached[-1] if reached else Level(threshold, 0, 0, 0, self.before)


@dataclass(frozen=True)
class Check:
    """What reviewers said of a random sample of the scorer's joins on one volume."""

    size: int
    answered: int
    wrong: int = 0
    threshold: float = NEVER
    joins: int = 0
    """Those from the threshold up; or if there are none, all that the scorer would make."""
    precision: tuple[float, float, float] | None = None
    """Of those joins, once the check is done: the estimate, and the ends of its 98% interval."""
    kind: str = "joins"
    """Or "cuts", if it is of those."""

    def __str__(self) -> str:
        if not self.precision:
            return f"{self.answered} of the {self.size} {self.kind} of its check are judged"
        value, low, high = self.precision
        which = "the scorer would make" if self.threshold > 1 else "the scorer applies"
        interval = f"98% interval {low:.1%} to {high:.1%}"
        figure = f"of the {self.joins:,} {self.kind} that {which}, {value:.1%} are right ({interval})"
        verdict = ". That is too few or too unsure, so none is applied" if self.threshold > 1 else ""
        sample = f"a check of {self.answered} {self.kind} on this volume, applied or not, found {self.wrong} wrong"
        return f"{sample}. So {figure}{verdict}"


@dataclass(frozen=True)
class CutOutcome:
    """What an Outcome adds if its dataset has supervoxels. Its `volume` and `pairs` are then theirs."""

    supervoxels: int
    segments_volume: str
    segments_fingerprint: str
    held: str
    """As for the joins."""
    assessment: Assessment | None = None
    """Of the cuts alone, if the dataset has a truth."""
    joins_after: dict[float, Assessment] = field(default_factory=dict)
    """Likewise of the joins, after the cuts from each threshold up."""


@dataclass(frozen=True)
class PersonScore:
    """Of a segmentation that someone finished in another tool."""

    name: str
    variation: Variation


@dataclass(frozen=True)
class Outcome:
    """Of one dataset that was proofread. Boxes of one volume differ only in their name, sources and assessments."""

    boxes: tuple[str, ...]
    """The datasets on its automatic volume."""
    volume: str
    """The key of that volume's files, and that of its segments."""
    fingerprint: str
    segments: int
    pairs: int
    held: str
    """Why the held-out figures do not count here. With a reason, nothing is applied before the check."""
    warnings: tuple[str, ...]
    voxel_nm: tuple[float, float, float]
    dataset: str = ""
    sources: dict[str, Any] = field(default_factory=dict)
    """By role, for a viewer."""
    assessment: Assessment | None = None
    """If the dataset has a truth, and no supervoxels."""
    cuts: CutOutcome | None = None
    volume_nm3: float = 1
    """Of all its segments."""
    neuron_nm3: float = 1
    """Of a typical neuron in it, by the training data."""
    people: tuple[PersonScore, ...] = ()


@dataclass(frozen=True)
class Forecast:
    """Of the next decisions on one volume, once its check is done."""

    decisions: int
    bits: float
    """By how much they should lower VI, if they are right."""
    worthwhile: int
    """How many open edits reach WORTHWHILE_SHARE."""
    unchecked: int
    reviewer: str
    pace_s: float | None
    obstacle: str
    """Why the scorer's probabilities give no forecast here."""

    def __str__(self) -> str:
        if not self.decisions:
            return "Beside any check, no edit is left to decide."
        ahead = f"{'After the check, the' if self.unchecked else 'The'} next {self.decisions} decisions"
        if self.obstacle:
            return f"No gain can be forecast, nor when to stop, since {self.obstacle}. {self._time(ahead)}"
        stop = f"Stop after about {self.worthwhile:,}, when" if self.worthwhile else "You can stop then, since"
        if not self.worthwhile and not self.unchecked:
            stop = "You can stop now, since"
        return (
            f"{ahead} should lower VI by about {self.bits:.2g} bits. {self._time('They')} "
            f"{stop} none is expected to put right {WORTHWHILE_SHARE:.1%} of a typical neuron."
        )

    def _time(self, subject: str) -> str:
        if not self.pace_s:
            return "There are too few decisions yet to tell a pace."
        minutes = max(1, round(self.decisions * self.pace_s / 60))
        return f"{subject} will take about {minutes} min, at {self.reviewer}'s pace of {self.pace_s:.1f} s each."


@dataclass(frozen=True)
class Applied:
    """What the scorer applies to a dataset, given the decisions so far."""

    threshold: float
    joins: int
    check: Check
    cuts: "Applied | None" = None
    """The same for its cuts, if it has supervoxels."""
    forecast: Forecast | None = None
    """For its whole volume, at the pace of whoever decided last."""


@dataclass(frozen=True)
class Trust:
    """How a model did on the sites whose truth is known, where it said yes or no."""

    known: int
    right: int
    scorer_right: int
    is_earned: bool

    def __str__(self) -> str:
        if not self.known:
            return "has no yes or no on a site of known truth yet, so its decisions only reorder the people's queue."
        record = (
            f"was right on {self.right} of {self.known} sites of known truth, and the scorer on {self.scorer_right}"
        )
        if self.is_earned:
            return f"{record}. It has earned trust, so its decisions are applied."
        return f"{record}. That earns no trust yet, so its decisions only reorder the people's queue."


@dataclass(frozen=True)
class ReviewPoint:
    """The error that is left after a reviewer's first decisions, and after a perfect one's on the same sites."""

    decisions: int
    dollars: float
    vi: float
    perfect_vi: float


@dataclass(frozen=True)
class ReviewerScore:
    """One reviewer's decisions in one box that has a truth."""

    dataset: str
    reviewer: str
    is_model: bool
    is_stand_in: bool
    unsure: int
    judged: int
    right: int
    scorer_right: int
    curve: tuple[ReviewPoint, ...]
    """From no decision to all."""

    @property
    def removed(self) -> tuple[float, float]:
        """The VI that it removes, and that the perfect reviewer does."""
        return self.curve[0].vi - self.curve[-1].vi, self.curve[0].vi - self.curve[-1].perfect_vi


@dataclass(frozen=True)
class Proofreading:
    key: str
    """Of all that shaped it, but for decisions."""
    learned: str
    """The key of the decisions that there were to learn from."""
    wanted: ProofreadSpec
    trained_on: str
    is_synthetic: bool
    greys: tuple[str, ...]
    held_out: Assessment
    threshold: float
    """The one that the held-out figures earn."""
    outcomes: tuple[Outcome, ...]
    held_out_cuts: Assessment | None = None
    """With supervoxels. `held_out` is then of the joins that follow the cuts from `cut_threshold` up."""
    cut_threshold: float = NEVER
    applied: dict[str, Applied] = field(default_factory=dict)
    """By dataset. It is filled in for the report, as the next two are."""
    trust: dict[str, dict[str, Trust]] = field(default_factory=dict)
    """By a volume's first dataset, and by model."""
    reviewers: tuple[ReviewerScore, ...] = ()
    format: int = FORMAT

    @property
    def run(self) -> str:
        return digest(self.key, self.learned)
