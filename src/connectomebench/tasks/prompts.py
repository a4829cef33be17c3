"""Prompts, put together from template files that a study can replace."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from connectomebench.core.errors import BadInputError, first_unknown, suggest
from connectomebench.core.files import read_text
from connectomebench.core.records import ALL_VIEWS, Scene, Subject, Task, ViewKind
from connectomebench.core.study import Study

SHIPPED = Path(__file__).parent / "templates"
MAX_TEMPLATE_BYTES = 10**6
PLACEHOLDERS = ("species", "box", "views", "guidance")
NULL, DESCRIPTION = "null", "description"
UNSURE_ALLOWED = "If you cannot tell, write unsure as your answer, and a person will decide."
SUBJECTS = sorted({task.subject for task in Task})


@dataclass(frozen=True)
class ViewText:
    """A part of a prompt whose words depend on what the question shows."""

    plain: str = ""
    of_sites: Mapping[str, str] = field(default_factory=dict)
    """By the kind of view."""
    of_styles: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The same for sites that others have drawn, where the words differ."""

    def of_views(self, views: Sequence[ViewKind]) -> str:
        """For a site that we have drawn."""
        return "\n\n".join(self.of_sites[view] for view in views) if self.of_sites else self.plain

    def text(self, scene: Scene, views: Sequence[ViewKind]) -> str:
        if not scene.is_site or not self.of_sites:
            return self.plain
        passages = self.of_styles.get(scene.style, self.of_sites)
        return "\n\n".join(passages[view] for view in views if view is ViewKind.SHAPE or scene.slices)


@dataclass(frozen=True)
class Prompt:
    template: str
    shows: ViewText = ViewText()
    description: ViewText = ViewText()
    rules: str = ""
    """The guidance that follows the description."""

    def text(self, species: str, scene: Scene, views: Sequence[ViewKind] = ALL_VIEWS) -> str:
        lengths = " x ".join(f"{length:.0f}" for length in scene.box.size_nm)
        size = f"at least {lengths} nm" if scene.box_is_least else f"{lengths} nm"
        shows = Template(self.shows.text(scene, views)).substitute(box=size)
        guidance = "\n\n".join(filter(None, (self.description.text(scene, views), self.rules)))
        filled = Template(self.template).safe_substitute(species=species, box=size, views=shows, guidance=guidance)
        return re.sub(r"\n{3,}", "\n\n", filled).strip()

    def allowing_unsure(self) -> "Prompt":
        return replace(self, template=f"{self.template}\n\n{UNSURE_ALLOWED}")

    def with_rules(self, rules: str) -> "Prompt":
        return replace(self, rules=f"{self.rules}\n\n{rules}")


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
        description = ViewText() if name == NULL else self._description(task.subject)
        rules = "" if name in (NULL, DESCRIPTION) else self._read(f"{task.subject}.{name}")
        template = self._read(task)
        used = Template(template).get_identifiers()
        if unknown := first_unknown(used, PLACEHOLDERS):
            raise BadInputError(f"{self._paths[task]}: has the unknown placeholder {unknown}")
        if (description.plain or rules) and "guidance" not in used:
            raise BadInputError(f"{self._paths[task]}: add $guidance, or the prompt '{name}' would equal 'null'")
        styles = {style: by_subject.get(task.subject, {}) for style, by_subject in _passages()["styles"].items()}
        shows = ViewText(_passages()["plain"].get(task, ""), _passages()["shows"].get(task.subject, {}), styles)
        return Prompt(template, shows, description, rules)

    def _description(self, subject: Subject) -> ViewText:
        """A study's own stands for every view."""
        name = f"{subject}.{DESCRIPTION}"
        is_shipped = self._paths[name].parent == SHIPPED
        return ViewText(self._read(name), _passages()[DESCRIPTION].get(subject, {}) if is_shipped else {})

    def _read(self, name: str) -> str:
        return read_text(self._paths[name], MAX_TEMPLATE_BYTES).strip()


@cache
def _passages() -> dict[str, Any]:
    return tomllib.loads((SHIPPED / "views.toml").read_text())
