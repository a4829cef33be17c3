"""The `agent` solver. Its answers come through `serve`, so the run stage never asks it."""

from typing import ClassVar

from connectomebench.core.records import Category, Task
from connectomebench.core.study import DatasetSpec
from connectomebench.solvers.base import Answerer


class Agent(Answerer):
    described_as: ClassVar[str] = "an agent, given the pictures and tools to look further"
    category: ClassVar[Category] = Category.AGENT
    service: ClassVar[str] = "serve"
    reads_prompts: ClassVar[bool] = False

    agent: str
    """The name that it answers under."""

    def takes(self, dataset: DatasetSpec, task: Task) -> bool:
        return task.is_binary and dataset.has_meshes

    def obstacle(self) -> str:
        return "it has questions left: connect it to `serve` again, in a new conversation"
