"""The source for label volumes. What loads pandas or a format's library is imported late: only prep needs it."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from connectomebench.core import machine
from connectomebench.core.errors import BadInputError
from connectomebench.core.files import digest, write
from connectomebench.core.geometry import Box
from connectomebench.core.parallel import Workers
from connectomebench.core.records import AGGLOMERATED, Item, Subject
from connectomebench.core.study import SAMPLING
from connectomebench.core.terminal import Tally, detail, say
from connectomebench.sources.segmentation import Omissions
from connectomebench.sources.source import Offer, Source
from connectomebench.volumes.references import ASSIGNMENT, Format, Reference
from connectomebench.volumes.spec import VolumesSpec

if TYPE_CHECKING:
    from connectomebench.volumes.layout import Layout, Opened
    from connectomebench.volumes.survey import Survey
    from connectomebench.volumes.volume import Volume


TABLES = 2
"""Raise this when a survey's tables change."""
READING = 2
"""Raise this, and study.SAMPLING, when the same files would be read differently."""
GROUP_NOTES = (".zattrs", "zarr.json", "attributes.json")
"""Where a group may state the voxel size and offset of an array within it."""


class FromVolumes(Source[VolumesSpec]):
    OPENING_S, EDIT_S = 10, 0.1

    @cached_property
    def references(self) -> dict[str, Reference]:
        named = self.spec.volumes.items()
        return {role: Reference.parse(text, self.folder, f"{self.where}, {role}") for role, text in named}

    @cached_property
    def layout(self) -> "Layout":
        """From the files' headers alone."""
        from connectomebench.volumes.layout import lay_out

        return lay_out(self.spec, {role: self._opened(file) for role, file in self.references.items()}, self.where)

    @cached_property
    def people(self) -> dict[str, "Volume"]:
        """By name: what the study calls it, and its number if it is one of a stack."""
        from connectomebench.volumes.layout import laid_over

        found: dict[str, Volume] = {}
        for text, reference in self._people_files.items():
            stack = laid_over(self.spec, self.layout, self._opened(reference))
            found |= {f"{text} {volume.layer + 1}" if len(stack) > 1 else text: volume for volume in stack}
        return found

    @property
    def people_content(self) -> str:
        return digest([(text, self._fingerprint(reference)) for text, reference in self._people_files.items()])

    @cached_property
    def survey(self) -> "Survey":
        """Its tables are there once `read` has run."""
        from connectomebench.volumes.survey import Survey

        volumes: dict[str, Any] = {role: self.readable(one) for role, one in self.layout.volumes.items()}
        layout = replace(self.layout, **volumes)
        return Survey(layout, self.workspace.scratch("volumes", f"sampling-{SAMPLING}-{TABLES}", self.content))

    @cached_property
    def content(self) -> str:
        return digest(super().content, READING)

    def readable(self, volume: "Volume") -> "Volume":
        return volume.readable(self.workspace.scratch("unpacked", f"reading-{READING}") / f"{volume.content}.npy")

    def inputs(self) -> dict[str, str]:
        return {role: self._fingerprint(reference) for role, reference in self.references.items()}

    def paths(self) -> list[Path]:
        return [file.location for file in self._files if isinstance(file.location, Path)]

    def extras(self) -> list[str]:
        is_at_hand = all(map(Path.exists, self.paths()))  # Or prep has yet to fetch them, or will say what is missing.
        return ["cave"] if is_at_hand and Format.PRECOMPUTED in [file.format for file in self._files] else []

    def check(self) -> None:
        if self.spec.agglomerated_merges and not self.workspace.study.rules.matched_negatives:
            raise BadInputError(f"{self.where}: agglomerated_merges needs the strict protocol")
        wanted = self.workspace.study.proofread
        if self.spec.people and self.spec.name not in (wanted.datasets if wanted else ()):
            raise BadInputError(f"{self.where}: its people are scored only if it is among proofread.datasets")
        _ = self.layout, self.people

    def read(self, workers: Workers, tally: Tally) -> None:
        name, contacts = self.spec.name, self.workspace.contacts(self.spec.name)
        self.describe(workers, tally)
        self._require_errors()
        self.survey.write_contacts(contacts)
        machine.release_memory()
        if not self.spec.gives_items:
            detail(f"    {name} gives no items, and can be proofread. Its contacts: {contacts}")

    def make_survey(self, workers: Workers, tally: Tally) -> None:
        from connectomebench.volumes.scan import Scanner

        self.survey.make(self.spec, Scanner(self.survey.folder / "chunks", workers, tally, f"{self.spec.name}, chunks"))

    def describe(self, workers: Workers, tally: Tally) -> None:
        """Makes the survey, and says what it found."""
        from connectomebench.volumes.overview import overview_png
        from connectomebench.volumes.summary import is_picture, understood

        name, survey = self.spec.name, self.survey
        self.make_survey(workers, tally)
        for line in understood(survey):
            detail(f"    {line}")
        for warning in self.warnings():
            say(f"Warning: {name}: {warning}", "bold")
        write(self.workspace.overview(name), overview_png(survey))
        detail(f"    One slice of each: {self.workspace.overview(name)}")
        for volume, table in ((self.layout.automatic, "segments"), (self.layout.proofread, "bodies")):
            if volume and len(survey.table(table)) == 1:
                raise volume.reference.error(f"holds no label in {self.layout.region}; check mip, box and unlabelled")
        if is_picture(survey):
            raise self.layout.automatic.reference.error(
                "changes its value at nearly every voxel, as a picture does; give a segmentation, and name EM as image"
            )

    def offer(self, subject: Subject) -> Offer:
        from connectomebench.sources.volumes.segmentation import Volumes

        volumes = Volumes(self.survey)
        left_out = Omissions()
        if self.spec.is_for_training and subject == Subject.SPLIT:
            return Offer(list(volumes.touching_pairs()), left_out, volumes, is_for_training=True)
        if self.spec.agglomerated_merges and subject == Subject.MERGE:
            from connectomebench.sources.volumes.agglomeration import Agglomerated

            joined = Agglomerated(self.survey, self.spec.min_piece_um3, self.spec.grow_voxels)
            if self.spec.is_for_training:
                return Offer(list(joined.training_joins()), left_out, joined, is_for_training=True)
            return Offer([*joined.cuts(), *joined.wrong_joins(left_out)], left_out, joined)
        return Offer(list(volumes.joins(left_out) if subject == Subject.SPLIT else volumes.cuts()), left_out, volumes)

    def warnings(self) -> Iterator[str]:
        from connectomebench.volumes.summary import doubts

        return doubts(self.survey)

    def notes(self, items: list[Item]) -> Iterator[str]:
        from connectomebench.volumes.summary import understood

        yield from understood(self.survey)
        if any(item.is_agglomerated for item in items):
            yield (
                f"Merge items whose ids begin with '{AGGLOMERATED}' show joins that we made by the grey value of "
                "contacts, and no error of the automatic volume. Their answers come from the proofread one."
            )
        boxes: set[Box] = {scene.box for item in items for scene in item.scenes}
        if cut := sum(not self.layout.extent.encloses(box) for box in boxes):
            yield f"The volume's edge cuts {cut} of {len(boxes)} crops, which so show less context than the paper's."

    @cached_property
    def _people_files(self) -> dict[str, Reference]:
        return {text: Reference.parse(text, self.folder, f"{self.where}, people") for text in self.spec.people}

    @property
    def _files(self) -> list[Reference]:
        return [*self.references.values(), *self._people_files.values()]

    def _opened(self, reference: Reference) -> "Opened":
        from connectomebench.volumes.formats import open_scales
        from connectomebench.volumes.layout import Opened

        scales = open_scales(reference)
        self.workspace.cache.put([(_links_key(reference), json.dumps(list(map(str, scales[0].linked))))])
        return Opened(reference, digest(self._fingerprint(reference), reference.key), scales)

    def _require_errors(self) -> None:
        table = self.survey.table
        if self.spec.agglomerated_merges:
            return
        if self.spec.gives_items and table("joins").empty and not table("segments").merged.any():
            raise BadInputError(
                f"{self.where}: no errors found against the proofread volume. Check that the two differ, "
                f"that voxel_nm is in nm, and that min_piece_um3 ({self.spec.min_piece_um3}) is not too large"
            )

    def _fingerprint(self, reference: Reference) -> str:
        """A file counts by its content. A folder may hold terabytes, and counts by its files' sizes and dates."""
        if isinstance(reference.location, str):
            return f"{reference.location}/{reference.key}".removesuffix("/")
        if reference.format in (Format.SLICES, Format.ZARR, Format.N5, Format.PRECOMPUTED):
            groups = (reference.location / parent for parent in Path(reference.key).parents)
            notes = [_listing(group / name) for group in groups for name in GROUP_NOTES]
            array = reference.location / reference.key
            merges = [_listing(group / ASSIGNMENT) for group in array.parents[:2] if (group / ASSIGNMENT).exists()]
            return digest(_listing(array), notes, *merges)
        linked = json.loads(self.workspace.cache.get(_links_key(reference)) or "[]")
        own = self.workspace.file_hash(reference.location)
        return digest(own, [_listing(Path(path)) for path in linked]) if linked else own


def _links_key(reference: Reference) -> str:
    """Which other files an array lies in is noted by prep, since no other stage can open it."""
    return digest("links", str(reference))


def _listing(path: Path) -> str:
    files = (Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    states = {os.path.relpath(file, path): file.stat() for file in [path, *files] if file.is_file()}
    return digest({name: (state.st_size, state.st_mtime_ns) for name, state in states.items()})
