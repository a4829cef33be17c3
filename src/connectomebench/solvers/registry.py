"""Finds solvers by their kind. The baselines register through entry points, as anyone else's do."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from connectomebench.core.errors import BadInputError, suggest
from connectomebench.core.records import Category
from connectomebench.core.settings import validated
from connectomebench.core.study import SolverSpec, Study
from connectomebench.solvers.base import Solver

GROUP = "connectomebench.solvers"
BUILT_IN = {
    "agent": "solvers.agent:Agent",
    "answers": "solvers.answers:Answers",
    "anthropic": "solvers.hosted.solvers:Anthropic",
    "constant": "solvers.constant:Constant",
    "human": "solvers.human:Human",
    "openai": "solvers.hosted.solvers:OpenAI",
    "proofreader": "proofread.solver:Proofreader",
    "size-only": "solvers.probes:SizeOnly",
    "staging-only": "solvers.probes:StagingOnly",
    "blue-only": "solvers.probes:BlueOnly",
    "orange-only": "solvers.probes:OrangeOnly",
    "repeats-only": "solvers.probes:RepeatsOnly",
    "position-only": "solvers.probes:PositionOnly",
    "text-only": "solvers.probes:TextOnly",
    "transformers": "solvers.local.model:OpenModel",
    "vllm": "solvers.hosted.solvers:Vllm",
}
PROBES = tuple(kind for kind, place in BUILT_IN.items() if place.startswith("solvers.probes:"))


@cache
def _kinds() -> dict[str, EntryPoint]:
    built_in = {kind: EntryPoint(kind, f"connectomebench.{place}", GROUP) for kind, place in BUILT_IN.items()}
    return {entry.name: entry for entry in entry_points(group=GROUP)} | built_in


def solver_class(kind: str) -> type[Solver]:
    """For a kind that is not installed, the base class, whose attributes are the defaults."""
    found: type[Solver] = _kinds()[kind].load() if kind in _kinds() else Solver
    return found


def is_person(spec: SolverSpec) -> bool:
    return solver_class(spec.kind).category is Category.PERSON


def make_solver(study: Study, spec: SolverSpec) -> Solver:
    where = f"{study.path}: solver '{spec.label}'"
    if spec.kind not in _kinds():
        raise BadInputError(f"{where}: the kind '{spec.kind}' is unknown; {suggest(spec.kind, sorted(_kinds()))}")
    solver = validated(solver_class(spec.kind), spec.options, where, SolverSpec.model_fields)
    names = [dataset.name for dataset in study.datasets]
    if solver.training_dataset and solver.training_dataset not in names:
        raise BadInputError(
            f"{where}: train_on is '{solver.training_dataset}'; {suggest(solver.training_dataset, names)}"
        )
    return solver
