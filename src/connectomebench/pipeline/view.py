"""The step that shows a study's volumes in Neuroglancer."""

import json
from contextlib import suppress
from threading import Event

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.files import naming_a_full_disk
from connectomebench.core.terminal import say
from connectomebench.core.workspace import Workspace
from connectomebench.pipeline.stages import Pipeline
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.volumes.states import Json


def view(pipeline: Pipeline, port: int) -> None:
    """It takes no lock, so that it can stay open beside other runs."""
    if missing := machine.missing_extra("review", "neuroglancer"):
        raise UnavailableError(f"view {missing}")
    from connectomebench.proofread.review.page import serving

    study = pipeline.study
    if not (names := [spec.name for spec in study.datasets if spec.volumes and pipeline.selection.has_dataset(spec)]):
        raise BadInputError(f'{study.path}: view shows datasets with source = "volumes", and none is chosen')
    with naming_a_full_disk(pipeline.workspace.out), serving(port), suppress(KeyboardInterrupt):
        for name in names:
            _show(pipeline.workspace, name)
        say("Ctrl-C stops.")
        Event().wait()


def _show(workspace: Workspace, name: str) -> None:
    from connectomebench.proofread.review.page import Page
    from connectomebench.proofread.review.voxels import whole_state

    recipe, page = volumes_of(workspace, name), Page(workspace, "view", name)
    recipe.provide_files()
    result = _result(workspace, name)
    layout = recipe.survey.layout.by_supervoxels if result else recipe.survey.layout
    page.show(whole_state(layout, result, lambda cause: page.tell([f"{cause}. Then reload this page."])))
    say(f"Open {page.url} in a browser for {name}{', with its neurons and joins' if result else ''}.", "bold")


def _result(workspace: Workspace, name: str) -> Json | None:
    """Its neuroglancer.json, unless that was made from other files, whose ids may mean other segments."""
    wanted, path = workspace.study.proofread, workspace.viewer_state(name)
    is_current = wanted and name in wanted.datasets and path.exists() and ProofreadJob(workspace).finished()
    return json.loads(path.read_bytes()) if is_current else None
