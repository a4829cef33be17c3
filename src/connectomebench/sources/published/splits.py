"""The dataset's split errors: a folder of pictures for each, and an edit record that tells the true partner."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from connectomebench.core.geometry import Point
from connectomebench.core.records import VIEWS, Subject
from connectomebench.sources.published.entries import Drawn
from connectomebench.sources.published.files import AbsentError, Files
from connectomebench.sources.published.rows import FolderNote, PublishedEdit, edit_records, lines, record
from connectomebench.sources.segmentation import DamagedError, LeftOutError, Omissions

OUTPUT = "output"
FOLDER = re.compile(r"merge_(\d+)_(-?\d+)_(-?\d+)_(-?\d+)")
PICTURE = re.compile(rf'({OUTPUT}/[^"]*?)/option_(\d+)_with_base_zoomed_(?:{"|".join(VIEWS)})\.png')
SPECIES_NAMES = {"fly": "fly", "mouse": "mouse|microns"}

Options = dict[str, tuple[str, ...]]
"""Each candidate's three pictures."""


@dataclass(frozen=True)
class SplitError:
    id: str
    neuron: str
    folder: str
    base: str
    center_nm: Point
    records: tuple[PublishedEdit, ...]
    """Those that fit its folder's name."""
    options: Options
    """Empty unless the authors' list names them."""

    def drawn(self, files: Files) -> tuple[Drawn, ...]:
        """The true partner first. It may take a download, so it is left to the workers."""
        options = self.options or self._noted_options(files)
        joined = {root for edit in self.records for root in edit.before_root_ids} - {self.base}
        if len(options) > 2 or len(joined & set(options)) != 1:
            raise DamagedError(
                f"{files.where(self.folder)}: expected up to two options, one in {sorted(joined)}, "
                f"found {list(options)}"
            )
        ordered = sorted(options, key=lambda option: option not in joined)
        return tuple(Drawn((self.base, option), options[option]) for option in ordered)

    def _noted_options(self, files: Files) -> Options:
        note = record(files, f"{self.folder}/generation_metadata.json", FolderNote)
        return {
            option: tuple(getattr(paths.zoomed, view) for view in VIEWS)
            for option, paths in note.image_paths.options.items()
        }


def split_errors(files: Files, species: str, omissions: Omissions) -> Iterator[SplitError]:
    """Those of the authors' list, or without one, those of every folder."""
    records = list(edit_records(files, species, Subject.SPLIT))
    by_place = defaultdict(list)
    for edit in records:
        for root in edit.before_root_ids if edit.interface_point else ():
            by_place[root, *(str(int(nm)) for nm in edit.interface_point or ())].append(edit)
    drawn = set()
    for folder, options in (_listed(files, species, omissions) or _found(files, species)).items():
        name = folder.rpartition("/")[2]
        with omissions.excusing():
            if not (match := FOLDER.fullmatch(name)):
                raise DamagedError(f"{files.where(folder)}: expected a folder named merge_<base>_<x>_<y>_<z>")
            if not (fitting := by_place.get(match.groups())):
                raise DamagedError(f"{files.where(folder)}: expected an edit record of this segment and place")
            drawn |= set(map(id, fitting))
            x, y, z = map(float, match.groups()[1:])
            edit_id = f"join-{name.removeprefix('merge_')}"
            yield SplitError(edit_id, fitting[0].neuron_id, folder, match[1], (x, y, z), tuple(fitting), options)
    omissions.counts["no pictures were published"] += len(records) - len(drawn)


def _listed(files: Files, species: str, omissions: Omissions) -> dict[str, Options]:
    """The list's columns are not documented, so a row is read by the paths of its pictures, under whatever name."""
    rows: dict[str, list[tuple[str, str]]] = {}
    with suppress(AbsentError):
        rows = {where: _pictures(line) for where, line in lines(files, f"{species}_split_error_annotations.jsonl")}
    folders: dict[str, Options] = {}
    for where, pictures in rows.items() if any(rows.values()) else ():
        with omissions.excusing():
            if len({folder for folder, _ in pictures}) != 1:
                raise DamagedError(f"{where}: expected the pictures of one split error")
            if (folder := pictures[0][0]) in folders:
                raise LeftOutError("a duplicate")
            folders[folder] = {
                option: tuple(f"{folder}/option_{option}_with_base_zoomed_{view}.png" for view in VIEWS)
                for _, option in pictures
            }
    return folders


def _pictures(line: bytes) -> list[tuple[str, str]]:
    try:
        return PICTURE.findall(json.dumps(json.loads(line)))
    except ValueError:
        return []


def _found(files: Files, species: str) -> dict[str, Options]:
    """In whichever of the species' folders holds split errors. The mouse's is known, and the fly's is not."""
    parents = [name for name in files.folders(OUTPUT) if re.search(SPECIES_NAMES[species], name.lower())]
    for parent in sorted(parents, key=lambda name: ("2048nm" not in name, "merge" not in name, name)):
        names = files.folders(f"{OUTPUT}/{parent}")
        if any(map(FOLDER.fullmatch, names)):
            return {f"{OUTPUT}/{parent}/{name}": {} for name in names}
    raise AbsentError(f"{files.where(OUTPUT)}: expected folders of the {species}'s split errors, found none")
