"""The names that other packages may rely on. docs/solvers.md shows them at work."""

from connectomebench import machine
from connectomebench.errors import BadInputError, BenchError, UnavailableError
from connectomebench.files import replacing
from connectomebench.geometry import Box, Mesh
from connectomebench.hub import model_folder
from connectomebench.protocol import Protocol
from connectomebench.records import Item, Reply, Status, Task
from connectomebench.solvers.base import (
    Answerer,
    Context,
    Estimate,
    Example,
    Learner,
    Request,
    Split,
    Training,
    Workload,
)
from connectomebench.tasks.questions import Option, Picture, Question
from connectomebench.tasks.subsets import folds
from connectomebench.terminal import say

__all__ = [
    "Answerer",
    "BadInputError",
    "BenchError",
    "Box",
    "Context",
    "Estimate",
    "Example",
    "Item",
    "Learner",
    "Mesh",
    "Option",
    "Picture",
    "Protocol",
    "Question",
    "Reply",
    "Request",
    "Split",
    "Status",
    "Task",
    "Training",
    "UnavailableError",
    "Workload",
    "folds",
    "machine",
    "model_folder",
    "replacing",
    "say",
]
