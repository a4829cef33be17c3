"""The steps of proofreading and review, and whether each has work to do."""

import re
import signal
from contextlib import closing
from dataclasses import replace
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.records import Item
from connectomebench.core.terminal import counted, say
from connectomebench.pipeline.solver_review import for_review, record_decisions
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.decisions.votes import Decisions
from connectomebench.proofread.item_features import features_key, measure_items
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.proofread.learn.trees import missing_openmp
from connectomebench.proofread.solver_sites import SiteRequest, stage_sites, staged_sites
from connectomebench.scoring.proofreading import Outcome, Proofreading
from connectomebench.telemetry.watch import watching

if TYPE_CHECKING:
    from connectomebench.proofread.decisions.result import Result
    from connectomebench.proofread.export.handover import Handover
    from connectomebench.volumes.layout import Layout

MOST_NAME_CHARACTERS = 60


def proofreading_obstacle(pipeline: Pipeline) -> str:
    """What keeps this machine from ranking the study's joins, unless that has been done."""
    is_stuck = pipeline.study.proofread and missing_openmp() and not ProofreadJob(pipeline.workspace).finished()
    return missing_openmp() if is_stuck else ""


def has_ranking_to_do(pipeline: Pipeline) -> bool:
    job = ProofreadJob(pipeline.workspace)
    return job.is_due() or bool(_unstaged(job, for_review(pipeline)))


def proofread(pipeline: Pipeline) -> None:
    from connectomebench.proofread.ranking import Ranking

    asking = for_review(pipeline)  # Bad solvers are refused before the long work.
    job = ProofreadJob(pipeline.workspace)
    if not has_ranking_to_do(pipeline):
        say(f"{pipeline.study.name}: the joins are ranked already")
        return
    # It waits, since two reviewers may start together.
    with pipeline.stage("proofread", wait=True) as tally, pipeline.workers:
        for recipe in job.recipes:
            recipe.provide_files()
        if job.is_due():
            Ranking(job, pipeline.workers, tally).run()
        for sites, name in _unstaged(job, asking):
            stage_sites(job, sites, name, pipeline.workers, tally)


def _unstaged(job: ProofreadJob, asking: Pipeline) -> list[tuple[SiteRequest, str]]:
    sites = asking.sites if asking.cells else None
    return [(sites, name) for name in sites.datasets if not staged_sites(job, sites, name)] if sites else []


def unmeasured(pipeline: Pipeline) -> dict[str, list[Item]]:
    """The datasets in which a solver needs features that are not there, each with the items that lack them."""
    cells = [cell for cell in pipeline.selected_cells() if cell.solver.reads_features]
    wanted = {(name, cell.task.subject) for cell in cells for name in (cell.dataset.name, *cell.training_datasets)}
    workspace, found = pipeline.workspace, {}
    for name, dataset in pipeline.datasets().items() if cells else ():
        items = [item for item in dataset.items if (name, item.task.subject) in wanted]
        if items and pipeline.study.dataset(name).volumes:
            stored = workspace.features.by_dataset.get(name)
            rows = stored.rows if stored and stored.content == features_key(volumes_of(workspace, name)) else {}
            if lacking := [item for item in items if any(scene.key not in rows for scene in item.scenes)]:
                found[name] = lacking
    return found


def measure_features(pipeline: Pipeline) -> None:
    if todo := unmeasured(pipeline):
        with pipeline.stage("features") as tally, pipeline.workers:
            for name, items in todo.items():
                measure_items(pipeline.workspace, name, items, pipeline.workers, tally)


def hand_over(pipeline: Pipeline) -> None:
    with pipeline.stage("hand-over") as tally:
        others = {made.number: made.dataset for made in Decisions(pipeline.workspace).all()}
        record_decisions(pipeline)
        for handover in _handovers(pipeline):
            tell_result(handover, result := handover.write())
            _write_for_tools(handover)
            for made in result.decisions:
                others.pop(made.number, None)
            tally.done += 1
        for name in sorted(set(others.values()) - set(ProofreadJob(pipeline.workspace).wanted.datasets)):
            say(f"  there are decisions on '{name}', whose volume is not proofread now; they apply again with it")


def relabel_volumes(pipeline: Pipeline) -> None:
    from connectomebench.proofread.export.relabel import relabel

    workspace = pipeline.workspace
    with pipeline.stage("relabel") as tally, pipeline.workers:
        for handover in _handovers(pipeline):
            result = handover.result()
            for name in handover.outcome.boxes:
                layout, path = volumes_of(workspace, name).survey.layout, workspace.neuron_volume(name)
                relabel(layout, result.mapping, path, pipeline.workers, tally, result.supervoxels)
                say(f"  {path}")


def review(pipeline: Pipeline, port: int, reviewer: str, segment: str = "") -> None:
    """It takes no lock, so that several people can review at once, each on a port of their own."""
    if missing := machine.missing_extra("review", "neuroglancer"):
        raise UnavailableError(f"review {missing}")
    from connectomebench.proofread.export.handover import Handover
    from connectomebench.proofread.review.page import Page, serving
    from connectomebench.proofread.review.queue import Review
    from connectomebench.proofread.review.viewer import Viewer
    from connectomebench.report.proofreading import trust
    from connectomebench.report.waiting import Commands

    workspace, reviewer = pipeline.workspace, reviewer_name(reviewer)
    chosen, layout = boxes_to_review(pipeline)
    handover, names = Handover(workspace, chosen[0]), [outcome.dataset for outcome in chosen]
    with naming_a_full_disk(workspace.out), watching(workspace.telemetry, "review"):
        handover.write()  # An earlier review may have been killed.
        with serving(port), closing(Review(handover, reviewer, names, layout.region, segment)) as queue:
            page = Page(workspace, "review", names[0], reviewer)
            viewer = Viewer(queue, layout, page, workspace.out)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, _interrupt)
            say(f"Open {page.url} in a browser. Every decision is saved at once; Ctrl-C stops.", "bold")
            viewer.run(handover.write)
        tell_result(handover, result := handover.write())
        _write_for_tools(handover)
        say(f"  {trust(result.done, result.outcome, result.applied(names[0]), Commands(workspace))}")
        say(f"  {queue.outlook}")
        say(f"  To bring the report up to date: {Commands(workspace).make('proofread')}")


def _interrupt(*_: object) -> None:
    """A container gets the signal, and then that of `docker stop`, which must not cut the hand-over short."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def boxes_to_review(pipeline: Pipeline) -> tuple[list[Outcome], "Layout"]:
    """The chosen boxes of one volume, and a layout that shows as much of it as the first one's files can."""
    job, study = ProofreadJob(pipeline.workspace), pipeline.study
    chosen = [one for one in _finished(job).outcomes if pipeline.selection.has_dataset(study.dataset(one.dataset))]
    if len({outcome.boxes for outcome in chosen}) == 1:
        layouts = {name: volumes_of(pipeline.workspace, name).survey.layout for name in chosen[0].boxes}
        first, whole = layouts[chosen[0].dataset], reduce(or_, (layout.region for layout in layouts.values()))
        region = reduce(and_, (grey.block for grey in first.greys.values()), whole)
        if all(layouts[one.dataset].region | region == region for one in chosen):
            return chosen, replace(first.by_supervoxels, region=region)
    names = ", ".join(job.wanted.datasets)
    raise BadInputError(f"{study.path}: review takes one volume; choose with DATASETS or --datasets: {names}")


def reviewer_name(name: str) -> str:
    if not re.fullmatch(rf".{{1,{MOST_NAME_CHARACTERS}}}", name := " ".join(name.split())):
        raise BadInputError(f"say who reviews, in up to {MOST_NAME_CHARACTERS} characters, with REVIEWER or --reviewer")
    return name


def _finished(job: ProofreadJob) -> Proofreading:
    if not (done := job.finished()):
        raise BenchError(f"{job.workspace.study.name} has not been proofread from its present settings; run proofread")
    return done


def _handovers(pipeline: Pipeline) -> list["Handover"]:
    from connectomebench.proofread.export.handover import handovers

    return handovers(pipeline.workspace, _finished(ProofreadJob(pipeline.workspace)))


def _write_for_tools(handover: "Handover") -> None:
    from connectomebench.proofread.export.tools import cautions, write_for_tools

    record, folder = write_for_tools(handover), handover.workspace.for_tools(handover.outcome.dataset)
    edits = f"{len(record.cuts):,} cuts and {len(record.joins):,} joins"
    say(f"  {edits} for webKnossos, Paintera, CAVE and DVID, any traced or reviewed ones included: {folder}")
    for caution in cautions(record):
        say(f"    {caution}")


def tell_result(handover: "Handover", result: "Result") -> None:
    from connectomebench.proofread.export.handover import warnings

    name, segments = ", ".join(result.outcome.boxes), result.outcome.segments
    if (table := result.supervoxels) is None:
        fewer = sum(segment != neuron for segment, neuron in result.mapping)
        cuts, pieces, file = "", "segments", "mapping.csv"
    else:
        fewer = table.segment.nunique() - table.neuron.nunique()
        cuts, pieces, file = f"{result.cuts.accepted.sum():,} cuts and ", "supervoxels", "supervoxels.csv"
    traced = f", {count:,} {pieces} traced" if (count := sum(row.is_joined for row in result.ranked.tracing)) else ""
    decided = counted(len(result.votes), "edit")
    say(
        f"  {name}: {cuts}{result.joins.accepted.sum():,} joins accepted{traced} and {decided} reviewed, "
        f"so {segments:,} segments become {segments - fewer:,}: {handover.folder / file}"
    )
    if result.ranked.proposals is not None:
        say(f"  {name}: likely merge errors are listed, and not cut, in {handover.folder / 'cuts.csv'}")
    for warning in warnings(result):
        say(f"Warning: {name}: {warning}", "bold")
