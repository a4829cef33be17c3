"""A dataset's merge errors as places and times in CAVE, for tools that work on whole segments."""

from dataclasses import dataclass, replace

from connectomebench.errors import BadInputError, suggest
from connectomebench.geometry import Point
from connectomebench.parallel import Workers
from connectomebench.prep import prepare
from connectomebench.prep.recipes.cave import FromCave
from connectomebench.prep.recipes.published import FromPublished
from connectomebench.records import YES, Task
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.history import operation_ms
from connectomebench.sources.published.rows import edit_records
from connectomebench.terminal import Tally
from connectomebench.workspace import Workspace


@dataclass(frozen=True)
class MergeEvent:
    id: str
    segment: int
    point_nm: Point
    before_ms: int
    """A time at which the segment still had the error."""


def exactly_timed(stack: Datastack, events: list[MergeEvent]) -> list[MergeEvent]:
    """For events named after their operations, whose recorded times may lie some seconds after the cut."""
    details = stack.details(int(event.id) for event in events)
    times = {str(operation): operation_ms(record) - 1 for operation, record in details.items()}
    return [replace(event, before_ms=min(event.before_ms, times.get(event.id, event.before_ms))) for event in events]


def merge_events(workspace: Workspace, name: str, default: Datastack) -> tuple[Datastack, list[MergeEvent]]:
    """The published dataset names no datastack, so its events are looked up in the default one."""
    study, specs = workspace.study, {spec.name: spec for spec in workspace.study.datasets}
    if name not in specs:
        raise BadInputError(f"{study.path}: has no dataset '{name}'; {suggest(name, specs)}")
    spec = specs[name]
    if spec.source == "published":
        records = {
            edit.operation_id: edit
            for edit in edit_records(FromPublished(workspace, spec).files, spec.species, "merge")
        }
        events = [
            MergeEvent(operation, int(edit.before_root_ids[0]), edit.interface_point, 1000 * edit.timestamp - 1)
            for operation, edit in records.items()
            if edit.interface_point
        ]
        return default, exactly_timed(default, events)
    if spec.source != "cave" or not spec.version or Task.MERGE_BINARY not in study.tasks:
        raise BadInputError(
            f"{study.path}: '{name}' must be published data, or from CAVE with a version and merge-binary"
        )
    with Workers() as workers:
        prepare(workspace, [(spec, {"merge"})], workers, Tally())
    recipe, dataset = FromCave(workspace, spec), workspace.load_dataset(spec)
    edits = {edit.id: edit for edit in recipe.edits("merge").usable}
    return recipe.stack, [
        MergeEvent(item.edit, edits[item.edit].whole, item.scenes[0].box.center_nm, edits[item.edit].time_ms - 1)
        for item in (dataset.items if dataset else ())
        if item.task is Task.MERGE_BINARY and item.answer == YES
    ]
