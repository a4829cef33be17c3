"""Finds solvers by their kind. Ours register through entry points, as anyone else's do."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from connectomebench.errors import BadInputError, suggest
from connectomebench.solvers.base import Learner, Solver
from connectomebench.study import SolverSpec, Study, validated

GROUP = "connectomebench.solvers"


@cache
def _kinds() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def make_solver(study: Study, spec: SolverSpec) -> Solver:
    where = f"{study.path}: solver '{spec.label}'"
    if spec.kind not in _kinds():
        raise BadInputError(f"{where}: the kind '{spec.kind}' is unknown; {suggest(spec.kind, sorted(_kinds()))}")
    solver: Solver = validated(_kinds()[spec.kind].load(), spec.options, where)
    names = [dataset.name for dataset in study.datasets]
    if isinstance(solver, Learner) and solver.train_on and solver.train_on not in names:
        raise BadInputError(f"{where}: train_on is '{solver.train_on}'; {suggest(solver.train_on, names)}")
    return solver
