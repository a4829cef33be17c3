"""What a solver was given for an item, what it said, and how that was read."""

from collections import defaultdict
from dataclasses import dataclass
from textwrap import indent

from connectomebench.agents.log import say_actions
from connectomebench.core.errors import BadInputError, suggest
from connectomebench.core.records import Dataset, Item, Status
from connectomebench.core.terminal import say, with_note
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.cells import Cell
from connectomebench.evaluate.exam import Trial
from connectomebench.evaluate.jobs import Job, make_jobs
from connectomebench.evaluate.served import ServedExam
from connectomebench.evaluate.sheets import sheet_of
from connectomebench.scoring.votes import Ballot, ItemResult, decide, read_vote
from connectomebench.tasks.answers import answer_name
from connectomebench.tasks.splits import public_id

MARGIN = " " * 6


@dataclass(frozen=True)
class ShowOptions:
    item: str
    mistakes: bool
    limit: int


@dataclass(frozen=True)
class _Attempt:
    """One cell's work on one item."""

    job: Job
    trials: list[Trial]
    verdict: ItemResult | None
    """None while a vote is outstanding."""


def show(workspace: Workspace, datasets: dict[str, Dataset], cells: list[Cell], options: ShowOptions) -> None:
    every = [(name, item) for name, dataset in datasets.items() for item in dataset.items if item.answer]
    if not every:
        raise BadInputError(f"{workspace.work} has no items yet; run the study first, or check OUT or --out")
    named = [(name, item) for name, item in every if not options.item or _is_called(options.item, name, item)]
    if not named:
        mend = suggest(options.item, [item.id for _, item in every], most=5)
        raise BadInputError(f"the study {workspace.study.name} has no item '{options.item}'; {mend}")
    attempts = _attempts(
        make_jobs(workspace, datasets, cells), {(name, item.id) for name, item in named}, options.mistakes
    )
    found = [(name, item) for name, item in named if (name, item.id) in attempts]
    for name, item in found[: options.limit]:
        _show_item(name, item, datasets[name].stand_in)
        for attempt in attempts[name, item.id]:
            _show_attempt(attempt)
    more = "; for more, raise LIMIT or --limit" if len(found) > options.limit else ""
    say(f"\n{min(len(found), options.limit)} of {len(found)} items that have such a reply{more}")


def _is_called(wanted: str, dataset: str, item: Item) -> bool:
    return wanted.strip().lower() in (item.id.lower(), item.edit.lower(), public_id(dataset, item))


def _attempts(jobs: list[Job], wanted: set[tuple[str, str]], mistakes: bool) -> dict[tuple[str, str], list[_Attempt]]:
    found = defaultdict(list)
    for job in jobs:
        trials, ballots = defaultdict(list), defaultdict(list)
        for trial in job.exam.trials:
            if (job.cell.dataset.name, trial.item.id) in wanted and _was_asked(job, trial):
                trials[trial.item.id].append(trial)
        for vote in (vote for vote in sheet_of(job).votes if vote.item in trials):
            ballots[vote.item].append(read_vote(trials[vote.item][0].item, vote))
        for name, asked in trials.items():
            verdict = decide(asked[0].item, ballots[name], job.exam.study.rules) if name in ballots else None
            if not mistakes or (verdict and not verdict.credit):
                found[job.cell.dataset.name, name].append(_Attempt(job, asked, verdict))
    return found


def _was_asked(job: Job, trial: Trial) -> bool:
    return bool(job.exam.history(trial)) if isinstance(job.exam, ServedExam) else trial.request.key in job.replies


def _show_item(dataset: str, item: Item, mark: str) -> None:
    say(f"\n{with_note(dataset, mark)}, {item.task}: {item.id}, exported as {public_id(dataset, item)}", "bold")
    say(f"Right answer: {_in_words(item, item.answer)}. Segments: {', '.join(item.segments)}")
    if item.link:
        say(item.link)


def _show_attempt(attempt: _Attempt) -> None:
    job, verdict = attempt.job, attempt.verdict
    if verdict:
        outcome = {1.0: "right", 0.0: "wrong"}.get(verdict.credit, f"{verdict.credit:.0%} right")
        say(f"\n  {job.cell.name}: {answer_name(verdict.item.task, verdict.answer)}, {outcome}", "bold")
    else:
        say(f"\n  {job.cell.name}: no verdict, since a vote is outstanding", "bold")
    for swapped in dict.fromkeys(trial.swapped for trial in attempt.trials):
        trials = [trial for trial in attempt.trials if trial.swapped == swapped]
        if swapped:
            say("    With the options reversed:")
        if job.cell.solver.reads_prompts:
            _show_message(job, trials[0])
        if isinstance(job.exam, ServedExam):
            say("    It was asked whether what is coloured is one neuron:")
            say_actions(job.exam.history(trials[0]), job.workspace.work, MARGIN)
            continue
        for trial in trials:
            _show_vote(trial, read_vote(trial.item, trial.voted(job.replies[trial.request.key])))


def _show_message(job: Job, trial: Trial) -> None:
    question = trial.request.question
    scenes = (*(item.scenes[0] for item in job.exam.example_items), *trial.item.scenes[:: -1 if trial.swapped else 1])
    options = zip(scenes, (*(example.option for example in question.examples), *question.options), strict=True)
    paths = (job.workspace.picture_paths(scene)[picture.view] for scene, option in options for picture in option.shown)
    background = getattr(job.cell.solver, "background", "as-is")
    is_flattened = background != "as-is" and not scenes[0].scale_bar
    say(f"    It was given{f', on {background}' if is_flattened else ''}:")
    for part in question.parts():
        say(indent(part if isinstance(part, str) else f"[{next(paths)}]", MARGIN))


def _show_vote(trial: Trial, ballot: Ballot) -> None:
    reply, is_read = ballot.vote.reply, ballot.status in (Status.ANSWERED, Status.NEITHER)
    reading = f"read as {_in_words(trial.item, ballot.said)}" if is_read else f"{ballot.status}, so no answer"
    if is_read and ballot.meant != ballot.said:
        reading += f", which is option {ballot.meant} of the item"
    sureness = "" if reply.confidence is None else f", with probability {reply.confidence:.2f}"
    say(f"    Vote {trial.vote + 1}, {reading}{sureness}:")
    say(indent(reply.text, MARGIN))


def _in_words(item: Item, answer: str) -> str:
    return f"{answer} ({answer_name(item.task, answer)})"
