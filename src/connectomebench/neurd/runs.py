"""Runs NEURD on each prepared segment that has no result yet, and measures its suggestions against the events."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

from connectomebench.core.errors import BenchError
from connectomebench.core.files import digest, write_json
from connectomebench.core.records import Detection, Detections
from connectomebench.core.terminal import clauses, duration, marked, progress, say, with_note
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import read_record
from connectomebench.neurd.engine import ContainerRun, DockerEngine
from connectomebench.neurd.inputs import MESH, SYNAPSES, Inputs, Segment, folder_of
from connectomebench.neurd.settings import Neurd

SWITCHES = {"geometry_only", "after_statistics", "require_pre_cache", "soma"}
TUTORIAL_SEGMENT = "864691135510518224"
TUTORIAL = f"/NEURD/Applications/Tutorials/Auto_Proof_Pipeline/Double_Soma/{TUTORIAL_SEGMENT}"


def run_cohort(workspace: Workspace, settings: Neurd) -> None:
    if not (inputs := read_record(workspace.neurd_inputs, Inputs)):
        raise BenchError("NEURD's inputs have not been prepared; run make baseline-neurd")
    engine = DockerEngine(workspace, settings)
    stand_in = clauses(engine.check(), inputs.stand_in)
    engine.make_room(len(inputs.segments))

    def outcome_of(segment: Segment) -> ContainerRun:
        if segment.problem:
            return ContainerRun("no input", segment.problem)
        key = digest(segment.key, engine.layers, *sorted(settings.soma.items()))
        folder = workspace.neurd_run(f"{segment.id}-{key[:8]}")
        kept = folder / ("outcome-with-statistics.json" if settings.after_statistics else "outcome.json")
        if not (outcome := read_record(kept, ContainerRun)):
            job = {"segment": segment.id, "mesh": f"/inputs/{MESH}", "synapses": f"/inputs/{SYNAPSES}"}
            outcome = engine.run(job | settings.model_dump(include=SWITCHES), folder, folder_of(workspace, segment.key))
        if outcome.status == "ok":  # A failure is tried again by the next run.
            write_json(kept, outcome)
        else:
            say(f"  {segment.id}: see {folder / 'output.txt'}")
        return outcome

    with ThreadPoolExecutor(settings.parallel) as threads, progress("segments", len(inputs.segments)) as advance:
        running = {threads.submit(outcome_of, segment): segment for segment in inputs.segments}
        try:
            for future in as_completed(running):
                say(f"  {running[future].id}: {marked(_in_words(future.result()), stand_in)}")
                advance(1)
        finally:
            engine.stopping.set()
            threads.shutdown(cancel_futures=True)
    events = tuple(found for future, segment in running.items() for found in detections(segment, future.result()))
    used = settings.model_dump(include=SWITCHES | {"faces"}) | {"release": inputs.release, "image": engine.image.labels}
    write_json(workspace.detections, Detections(inputs.cohort, inputs.is_papers_cohort, events, used, stand_in))


def run_control(workspace: Workspace, settings: Neurd) -> None:
    """NEURD's own tutorial neuron, which is known to have merge errors. It is never taken from a cache."""
    engine, folder = DockerEngine(workspace, settings), workspace.neurd_control
    stand_in = engine.check()
    engine.make_room(1)
    shutil.rmtree(folder, ignore_errors=True)
    job = {"segment": TUTORIAL_SEGMENT, "mesh": f"{TUTORIAL}.off", "synapses": f"{TUTORIAL}_synapses.csv"}
    outcome = engine.run(job | settings.model_dump(include=SWITCHES) | {"require_pre_cache": False}, folder, None)
    found = with_note(_in_words(outcome), stand_in)
    if not outcome.points_nm:
        raise BenchError(f"the positive control failed: {found}; see {folder}")
    named = "exists" if outcome.had_named_product else "does not exist"
    say(f"The positive control passed: {found}. The product that the paper names {named} in this run.", "bold")


def detections(segment: Segment, outcome: ContainerRun) -> Iterator[Detection]:
    def least_nm(places: Sequence[Sequence[float]]) -> tuple[float, ...]:
        if not outcome.points_nm or not places:
            return ()
        return tuple(np.linalg.norm(np.array(places)[:, None] - outcome.points_nm, axis=2).min(axis=1).tolist())

    for event in segment.events:
        yield Detection(
            event=event.id,
            segment=segment.id,
            status=outcome.status,
            detail=outcome.detail,
            seconds=outcome.timings.get("total", 0),
            suggestions=len(outcome.points_nm) if outcome.status == "ok" else None,
            least_nm=next(iter(least_nm([event.point_nm])), None),
            random_nm=least_nm(segment.random_points_nm),
            had_named_product=outcome.had_named_product,
        )


def _in_words(outcome: ContainerRun) -> str:
    if outcome.status != "ok":
        return f"{outcome.status} ({outcome.detail})"
    return f"{len(outcome.points_nm)} suggestions in {duration(outcome.timings['total'])}"
