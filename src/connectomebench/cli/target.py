"""Turns what `score` or `serve` is told into a [[solvers]] entry."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from connectomebench.cli.common import ScoreTarget
from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, near_names
from connectomebench.core.files import digest
from connectomebench.core.records import Task
from connectomebench.core.settings import validated
from connectomebench.core.study import PORTION, SolverSpec, Study
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.cells import study_cells
from connectomebench.pipeline.proofread import reviewer_name
from connectomebench.pipeline.selection import Selection
from connectomebench.solvers.hosted.prices import catalogue
from connectomebench.solvers.local.adapters import base_of, is_adapter
from connectomebench.solvers.local.sizes import MAX_CPU_BILLIONS, billions_at_hand, billions_on_hub

EDITS, EDITS_ON_A_CPU = 25, 5
"""Of each kind of error and dataset. An edit gives two binary items and a choice."""
OPENAI_NAME = re.compile(r"(ft:|chat)?gpt|o\d", re.IGNORECASE)
TEXT_KEYS = ("name", "model", "base_model", "revision", "train_on")
"""Their values are text, even where they look like numbers."""
NO_MODEL = "name a model with MODEL or --model, or a file of answers with ANSWERS or --answers, but not both"


def target_spec(target: ScoreTarget, workspace: Workspace, selection: Selection) -> SolverSpec:
    """The workspace's study has only its own solvers."""
    model = target.model.strip()
    if bool(model) == bool(target.answers):
        raise BadInputError(NO_MODEL)
    chosen = _settings(target.settings or ())
    keys = _file_keys(target.answers) if target.answers else _model_keys(model, target.base_url, chosen, workspace)
    spec = validated(SolverSpec, keys | chosen, "score")
    if spec.shots and "name" not in chosen:  # Or it would take the place of the row without examples.
        spec = spec.model_copy(update={"name": f"{spec.label} ({spec.shots}-shot)"})
    return _as_added(spec, target.all_items, workspace, selection)


def agent_spec(reviewer: str, all_items: bool, workspace: Workspace, selection: Selection) -> SolverSpec:
    """It gets the questions that `score` would ask. Its label marks it in every table."""
    study, name = workspace.study, reviewer_name(reviewer)
    if "," in name:
        raise BadInputError(f"--reviewer is '{name}'; give a name without a comma")
    if selection.solvers or selection.prompts:
        raise BadInputError("an agent has a prompt of its own, and --reviewer names it; select no solver or prompt")
    selection.check(study, [])
    _require_servable(study, selection)
    keys = {"kind": "agent", "name": f"{name} (agent)", "agent": name.lower()} | _portion(_usual_edits(study))
    spec = validated(SolverSpec, keys | {"tasks": [task for task in study.tasks if task.is_binary]}, "serve")
    return _as_added(spec, all_items, workspace, selection)


def _require_servable(study: Study, selection: Selection) -> None:
    if not study.rules.matched_negatives:
        raise BadInputError(f"{study.path}: its questions are served only under the strict protocol")
    if others := [task for task in selection.tasks if not Task(task).is_binary]:
        raise BadInputError(f"{others[0]} is not served; an agent answers split-binary and merge-binary")
    chosen = list(filter(selection.has_dataset, study.datasets))
    if selection.datasets and (flat := [spec.name for spec in chosen if not spec.has_meshes]):
        raise BadInputError(f"'{flat[0]}' is not served: it comes as finished pictures, with nothing more to look at")
    tasks = [task for spec in chosen if spec.has_meshes for task in study.tasks_of(spec) if selection.has_task(task)]
    if not any(task.is_binary for task in tasks):
        raise BadInputError(
            f"{study.path}: has no question to serve. That takes split-binary or merge-binary, "
            "of a dataset that gives items and does not come as finished pictures"
        )


def _as_added(spec: SolverSpec, all_items: bool, workspace: Workspace, selection: Selection) -> SolverSpec:
    if spec.label.lower() in (solver.label.lower() for solver in workspace.study.solvers):
        spec = spec.model_copy(update={"name": f"{spec.label} (scored)"})
    if all_items:
        spec = spec.model_copy(update={"max_edits": None, "max_items": None})
    before = next((old for old in workspace.added.all() if old.label.lower() == spec.label.lower()), None)
    return _narrowed(spec, workspace.study, selection, before)


def check_target(study: Study, spec: SolverSpec, selection: Selection) -> None:
    """Its mistakes would be told as the study file's, but it comes from the command line."""
    try:
        study_cells(study.model_copy(update={"solvers": (spec,)}))
    except BadInputError as error:
        raise BadInputError(str(error).replace(f"{study.path}: solver", "score: solver", 1)) from None
    if spec.kind == "answers":
        selection.require_whole_study()


def _file_keys(answers: str) -> dict[str, Any]:
    path = Path(answers).expanduser().absolute()
    return {"kind": "answers", "name": path.stem.replace(",", " "), "file": str(path)}


def _model_keys(model: str, base_url: str, chosen: dict[str, Any], workspace: Workspace) -> dict[str, Any]:
    keys: dict[str, Any] = {"kind": chosen.get("kind") or _kind(model, base_url), "model": model}
    edits = _usual_edits(workspace.study)
    if base_url:
        keys["base_url"] = base_url
    if keys["kind"] == "transformers":
        if (folder := Path(model).expanduser()).is_dir():
            keys |= {"model": str(folder.resolve()), "name": folder.resolve().name}
        if base := str(chosen.pop("base_model", "")) or (base_of(folder) if is_adapter(folder) else ""):
            keys["base_model"] = str(path.resolve()) if (path := Path(base).expanduser()).is_dir() else base
        whole, revision = (keys["base_model"], None) if base else (keys["model"], chosen.get("revision"))
        billions = chosen.get("billions") or billions_at_hand(whole)
        if not billions and (billions := _hub_size(whole, revision, workspace)):
            keys["billions"] = billions
        if isinstance(billions, int | float) and billions <= MAX_CPU_BILLIONS:
            keys |= {"mode": "likelihood", "tiling": False}  # Small models ignore answer tags.
        edits = edits if machine.torch_has_gpu() else EDITS_ON_A_CPU
    return keys if {"max_items", "max_edits"} & set(chosen) else keys | _portion(edits)


def _usual_edits(study: Study) -> int:
    return PORTION // 2 if study.is_standard else EDITS


def _portion(edits: int) -> dict[str, Any]:
    return {"max_edits": edits, "max_items": 2 * edits}


def _kind(model: str, base_url: str) -> str:
    is_claude = model.lower().startswith("claude")
    if base_url:  # Anthropic's SDK adds /v1 itself.
        return "anthropic" if is_claude and "/v1" not in base_url else "openai"
    if "/" in model or Path(model).is_dir():
        return "transformers"
    if is_claude or OPENAI_NAME.match(model):
        return "anthropic" if is_claude else "openai"
    raise BadInputError(
        f"cannot tell where the model '{model}' runs. Give a name of OpenAI's or Anthropic's, a Hugging Face "
        f"name such as owner/model, or its server with BASE_URL or --base-url{near_names(model, catalogue())}"
    )


def _settings(settings: Sequence[str]) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(map(_as_toml, settings)))
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"SET or --set takes each key once, as in max_items=100 ({error})") from None


def _hub_size(model: str, revision: str | None, workspace: Workspace) -> float | None:
    """It is remembered, since all steps must choose the same mode, and some have no network."""
    key = digest("billions", model, revision)
    if not workspace.cache.get(key) and (billions := billions_on_hub(model, revision)):
        workspace.cache.put([(key, str(billions))])
    return float(workspace.cache.get(key) or 0) or None


def _as_toml(setting: str) -> str:
    """A word needs no quotes on a command line."""
    key, _, value = (part.strip() for part in setting.partition("="))
    is_plain_value = key not in TEXT_KEYS and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", value)
    is_typed = is_plain_value or re.fullmatch(r"[\[{\"'].*|", value)
    line = f"{key} = {value if is_typed else json.dumps(value, ensure_ascii=False)}"
    try:
        tomllib.loads(line)
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(
            f'SET or --set cannot read {setting!r} ({error}); write it as in votes=5 or prompts=["null"]'
        ) from None
    return line


def _narrowed(spec: SolverSpec, study: Study, selection: Selection, before: SolverSpec | None) -> SolverSpec:
    """To what is selected now, and what it was scored on before."""
    selected: dict[str, Sequence[str]] = {
        "tasks": [task for task in study.tasks if selection.tasks and selection.has_task(task)],
        "datasets": [each.name for each in study.datasets if selection.datasets and selection.has_dataset(each)],
        "prompts": selection.prompts,
    }
    changes = {}
    for key, names in selected.items():
        earlier = getattr(before, key) if before else ()
        if names and earlier is not None:
            changes[key] = tuple(dict.fromkeys([*earlier, *names]))
    return spec.model_copy(update=changes)
