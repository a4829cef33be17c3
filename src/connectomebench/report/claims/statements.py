"""Each claim in plain words, and the one command that would settle it."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from connectomebench.report.claims.contrasts import Topic
from connectomebench.report.waiting import command_for
from connectomebench.solvers.hosted.prices import listing_of

PAPERS_MODEL = "gpt-4o"
"""The last of the paper's models that was asked every task."""
SPLIT_TASKS, MERGE_TASKS = "split-binary,split-choice", "merge-binary,merge-choice"
DATA_AND_KEY = "its data and OPENAI_API_KEY"


@dataclass(frozen=True)
class Statement:
    topic: Topic
    text: str
    figures: str
    """The words for a contrast's two figures."""
    target: str
    study: str = "paper"
    needs: str = ""
    tasks: str = ""
    """If the command asks the paper's model: about what, with which prompts, and for how much at most."""
    prompts: str = ""
    budget_usd: int = 0

    def command(self, out: Path) -> str:
        paid = {"SOLVERS": model_to_ask(), "BUDGET_USD": str(self.budget_usd)} if self.budget_usd else {}
        return command_for(self.study, out, self.target, TASKS=self.tasks, PROMPTS=self.prompts, **paid)


def model_to_ask() -> str:
    listing = listing_of(PAPERS_MODEL)
    return listing.successor if listing.ends and listing.ends < date.today() else PAPERS_MODEL


def _asking(topic: Topic, text: str, figures: str, tasks: str, prompts: str, budget_usd: int) -> Statement:
    return Statement(topic, text, figures, "reproduce", "paper", DATA_AND_KEY, tasks, prompts, budget_usd)


OVER_CHANCE = "{first:.0%} right, where chance is {second:.0%}"
PAPERS = (
    _asking(Topic.SEGMENTS, "Models tell segment types apart", OVER_CHANCE, "segment-type", "description", 40),
    _asking(Topic.SPLITS, "Models mend split errors better than chance", OVER_CHANCE, SPLIT_TASKS, "description", 80),
    _asking(
        Topic.CHOOSING,
        "Choosing between two joins is easier than saying yes or no to one",
        "{first:.0%} when choosing, {second:.0%} for yes or no",
        SPLIT_TASKS,
        "description",
        80,
    ),
    _asking(
        Topic.MERGES,
        "Merge errors are harder than split errors",
        "{first:.0%} on split errors, {second:.0%} on merge errors",
        f"{SPLIT_TASKS},{MERGE_TASKS}",
        "description",
        180,
    ),
    _asking(
        Topic.HEURISTICS,
        "Heuristics in the prompt help",
        "{first:.0%} with them, {second:.0%} without",
        SPLIT_TASKS,
        "description,heuristics",
        160,
    ),
    Statement(
        Topic.PEOPLE,
        "People still do better than the best model",
        "{first:.0%} for people, {second:.0%} for the best",
        "rate",
        needs="its data, a person, and a model's rows; then report",
    ),
    Statement(
        Topic.NEURD,
        "NEURD, a rule-based tool, finds none of the merge errors",
        "{first:.0%} found",
        "baseline-neurd",
        needs="Docker and CAVE_TOKEN",
    ),
)
OURS = (
    Statement(
        Topic.PAPER_STAGING,
        "The paper's staging, how it centres and colours a picture, gives the answer away",
        OVER_CHANCE,
        "report",
        "staging",
    ),
    Statement(
        Topic.STRICT_STAGING,
        "Our strict staging does not: by it alone, under two thirds are right",
        "{second:.0%} right",
        "report",
        "fib25",
    ),
    Statement(
        Topic.EM,
        "The microscope's images (EM) add to what the shapes show",
        "{first:.0%} with EM, {second:.0%} with shapes alone",
        "table",
        "",
    ),
)
