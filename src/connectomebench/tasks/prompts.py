"""Prompts, put together from template files that a study can replace."""

import re
from dataclasses import dataclass
from pathlib import Path
from string import Template

from connectomebench.core.errors import BadInputError, first_unknown, suggest
from connectomebench.core.files import read_text
from connectomebench.core.records import Scene, Task
from connectomebench.core.study import Study

SHIPPED = Path(__file__).parent / "templates"
MAX_TEMPLATE_BYTES = 10**6
PLACEHOLDERS = ("species", "box", "guidance")
NULL, DESCRIPTION = "null", "description"
SUBJECTS = sorted({task.subject for task in Task})


@dataclass(frozen=True)
class Prompt:
    template: str
    guidance: str = ""

    def text(self, species: str, scene: Scene) -> str:
        lengths = " x ".join(f"{length:.0f}" for length in scene.box.size_nm)
        size = f"at least {lengths} nm" if scene.box_is_least else f"{lengths} nm"
        filled = Template(self.template).safe_substitute(species=species, box=size, guidance=self.guidance)
        return re.sub(r"\n{3,}", "\n\n", filled).strip()


class Templates:
    """`<task>.txt` is a task's text. `<subject>.<prompt>.txt` is the guidance that a prompt adds to it."""

    def __init__(self, study: Study) -> None:
        self._paths = {path.stem: path for path in SHIPPED.glob("*.txt")}
        if study.templates is None:
            return
        folder = study.resolve(study.templates)
        if not folder.is_dir():
            raise BadInputError(f"{study.path}: templates names {folder}, which is no folder")
        for path in folder.glob("[!.]*.[tT][xX][tT]"):
            name = path.stem.lower()
            if name not in list(Task) and not re.fullmatch(rf"({'|'.join(SUBJECTS)})\..+", name):
                raise BadInputError(f"{path}: no prompt would use a file of this name; {suggest(name, self._paths)}")
            self._paths[name] = path

    @property
    def names(self) -> list[str]:
        return sorted({NULL} | {name.partition(".")[2] for name in self._paths if "." in name})

    def prompt(self, task: Task, name: str) -> Prompt | None:
        """None where the prompt has nothing to say about the task, as Heuristics on merge errors."""
        if name != NULL and f"{task.subject}.{name}" not in self._paths:
            return None
        layers = [] if name == NULL else dict.fromkeys([DESCRIPTION, name])
        guidance = "\n\n".join(self._read(f"{task.subject}.{layer}") for layer in layers)
        template = self._read(task)
        used = Template(template).get_identifiers()
        if unknown := first_unknown(used, PLACEHOLDERS):
            raise BadInputError(f"{self._paths[task]}: has the unknown placeholder {unknown}")
        if guidance and "guidance" not in used:
            raise BadInputError(f"{self._paths[task]}: add $guidance, or the prompt '{name}' would equal 'null'")
        return Prompt(template, guidance)

    def _read(self, name: str) -> str:
        return read_text(self._paths[name], MAX_TEMPLATE_BYTES).strip()
