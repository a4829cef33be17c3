"""The threshold that the held-out figures earn."""

from scipy.stats import binomtest

from connectomebench.core.proofreading import ProofreadSpec
from connectomebench.scoring.proofreading import CONFIDENCE, NEVER, Assessment, Level


def earned(held_out: Assessment, wanted: ProofreadSpec) -> float:
    if wanted.threshold == "lowest-vi":
        return min([held_out.at(NEVER), *held_out.levels], key=lambda level: level.variation.total).threshold
    levels = (level for level in held_out.levels if level.judged and level.threshold >= wanted.floor)
    safe = (level for level in levels if _is_precise(level, wanted) and _is_harmless(level, held_out, wanted))
    return min((level.threshold for level in safe), default=NEVER)


def _is_precise(level: Level, wanted: ProofreadSpec) -> bool:
    trial = binomtest(level.judged - level.wrong, level.judged, alternative="greater")
    return bool(trial.proportion_ci(CONFIDENCE, "wilson").low >= wanted.precision)


def _is_harmless(level: Level, held_out: Assessment, wanted: ProofreadSpec) -> bool:
    """Joins lower the split part and raise the merge part, and cuts do the opposite."""
    changes = level.variation.split - held_out.before.split, level.variation.merge - held_out.before.merge
    gain, harm = -min(changes), max(changes)
    return harm <= wanted.most_harm * (gain + harm)
