"""The names that other packages may rely on. docs/solvers.md shows them at work."""

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError, BenchError, UnavailableError
from connectomebench.core.files import replacing
from connectomebench.core.geometry import Box, Mesh
from connectomebench.core.hub import model_folder
from connectomebench.core.protocol import Protocol
from connectomebench.core.records import Item, Reply, Status, Subject, Task, ViewKind
from connectomebench.core.terminal import say
from connectomebench.sites.slices import slice_panels
from connectomebench.solvers.base import (
    Answerer,
    Context,
    Estimate,
    Example,
    Learner,
    Request,
    Training,
    Workload,
)
from connectomebench.solvers.options import labelled_options, replies_from
from connectomebench.tasks.colours import tints
from connectomebench.tasks.parser import parse_answer
from connectomebench.tasks.questions import Option, Picture, Question
from connectomebench.tasks.splits import Split, folds, held_out_in_turn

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
    "Subject",
    "Task",
    "Training",
    "UnavailableError",
    "ViewKind",
    "Workload",
    "folds",
    "held_out_in_turn",
    "labelled_options",
    "machine",
    "model_folder",
    "parse_answer",
    "replacing",
    "replies_from",
    "say",
    "slice_panels",
    "tints",
]
