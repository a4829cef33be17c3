"""The steps of proofreading and review, and whether each has work to do."""

import re
from typing import TYPE_CHECKING

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.proofreading import Proofreading
from connectomebench.core.records import Item
from connectomebench.core.terminal import say
from connectomebench.pipeline.opinions import Consultation
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.decisions import Decisions
from connectomebench.proofread.doubts import stage_doubts, staged_doubts
from connectomebench.proofread.item_features import contacts_shown, measure_items
from connectomebench.proofread.job import Job, volumes_of
from connectomebench.solvers.base import Learner
from connectomebench.telemetry.watch import watching

if TYPE_CHECKING:
    from connectomebench.proofread.handover import Handover

MOST_NAME_CHARACTERS = 60


def has_ranking_to_do(pipeline: Pipeline) -> bool:
    job = Job(pipeline.workspace)
    return not job.finished() or bool(_unstaged(job))


def proofread(pipeline: Pipeline) -> None:
    from connectomebench.proofread.ranking import Ranking

    job, _ = Job(pipeline.workspace), Consultation.of(pipeline).cells  # Bad solvers are refused before the long work.
    with pipeline.stage("proofread") as tally, pipeline.workers:
        for recipe in job.recipes:
            recipe.provide_files()
        if job.finished():
            tally.reused = len(job.targets)
        else:
            Ranking(job, pipeline.workers, tally).run()
        for name in _unstaged(job):
            stage_doubts(job, name, pipeline.workers, tally)


def _unstaged(job: Job) -> list[str]:
    return [name for name in job.wanted.datasets if job.wanted.second_opinion and not staged_doubts(job, name)]


def unmeasured(pipeline: Pipeline) -> dict[str, list[Item]]:
    """The datasets in which a solver needs features that are not there, each with its items."""
    cells = [cell for cell in pipeline.selected_cells() if cell.solver.reads_features]
    names = {cell.dataset.name for cell in cells} | {c.solver.train_on for c in cells if isinstance(c.solver, Learner)}
    workspace, found = pipeline.workspace, {}
    for name, dataset in pipeline.datasets().items() if cells else ():
        if name in names and pipeline.study.dataset(name).volumes:
            recipe, stored = volumes_of(workspace, name), workspace.features.by_dataset.get(name)
            scenes = {scene.key for scene in contacts_shown(list(dataset.items))}
            if scenes and not (stored and stored.content == recipe.content and scenes <= stored.rows.keys()):
                found[name] = list(dataset.items)
    return found


def measure_features(pipeline: Pipeline) -> None:
    if todo := unmeasured(pipeline):
        with pipeline.stage("features") as tally, pipeline.workers:
            for name, items in todo.items():
                measure_items(pipeline.workspace, name, items, pipeline.workers, tally)


def hand_over(pipeline: Pipeline) -> None:
    with pipeline.stage("hand-over") as tally:
        for handover in _handovers(pipeline):
            _write(handover)
            tally.done += 1
        for name in sorted(Decisions(pipeline.workspace, "").datasets() - set(Job(pipeline.workspace).wanted.datasets)):
            say(f"  there are decisions on '{name}', which is not proofread now; they apply again under that name")


def relabel_volumes(pipeline: Pipeline) -> None:
    from connectomebench.proofread.relabel import relabel

    with pipeline.stage("relabel") as tally, pipeline.workers:
        for handover in _handovers(pipeline):
            layout, path = (
                volumes_of(pipeline.workspace, handover.outcome.dataset).survey.layout,
                handover.folder / "neurons.zarr",
            )
            relabel(layout, handover.neurons().mapping(), path, pipeline.workers, tally)
            say(f"  {path}")


def review(pipeline: Pipeline) -> None:
    """It takes no lock, so that several people can review at once, each on a port of their own."""
    if missing := machine.missing_extra("review", "neuroglancer"):
        raise UnavailableError(f"review {missing}")
    from connectomebench.proofread.page import Page, serving
    from connectomebench.proofread.review import Review
    from connectomebench.proofread.viewer import Viewer

    reviewer = _reviewer(pipeline.reviewer)
    chosen = [
        h for h in _handovers(pipeline) if pipeline.selection.has_dataset(pipeline.study.dataset(h.outcome.dataset))
    ]
    if len(chosen) != 1:
        names = ", ".join(Job(pipeline.workspace).wanted.datasets)
        raise BadInputError(
            f"{pipeline.study.path}: review takes one dataset; choose with DATASETS or --datasets: {names}"
        )
    (handover,) = chosen
    layout = volumes_of(pipeline.workspace, handover.outcome.dataset).survey.layout
    with naming_a_full_disk(pipeline.workspace.out), watching(pipeline.workspace.telemetry, "review"):
        handover.write()  # An earlier review may have been killed.
        with serving(pipeline.port):
            page = Page(pipeline.workspace, "review", handover.outcome.dataset, reviewer)
            viewer = Viewer(Review(handover, reviewer), layout, page, pipeline.workspace.out)
            say(f"Open {page.url} in a browser. Every decision is saved at once; Ctrl-C stops.", "bold")
            viewer.run(handover.write)
        _write(handover)


def _reviewer(name: str) -> str:
    if not re.fullmatch(rf".{{1,{MOST_NAME_CHARACTERS}}}", name := " ".join(name.split())):
        raise BadInputError(f"say who reviews, in up to {MOST_NAME_CHARACTERS} characters, with REVIEWER or --reviewer")
    return name


def _finished(job: Job) -> Proofreading:
    if not (done := job.finished()):
        raise BenchError(f"{job.workspace.study.name} has not been proofread from its present settings; run proofread")
    return done


def _handovers(pipeline: Pipeline) -> list["Handover"]:
    from connectomebench.proofread.handover import Handover

    job, consultation = Job(pipeline.workspace), Consultation.of(pipeline)
    return [Handover(job, outcome, consultation.opinions(outcome.dataset)) for outcome in _finished(job).outcomes]


def _write(handover: "Handover") -> None:
    outcome, neurons = handover.outcome, handover.write()
    joined = sum(segment != neuron for segment, neuron in neurons.mapping())
    reviewed = len(handover.decisions.standing())
    say(
        f"  {outcome.dataset}: {outcome.accepted:,} joins accepted and {reviewed:,} reviewed, "
        f"so {outcome.segments:,} segments become {outcome.segments - joined:,}: {handover.folder / 'mapping.csv'}"
    )
    for warning in handover.warnings(neurons):
        say(f"Warning: {outcome.dataset}: {warning}", "bold")
