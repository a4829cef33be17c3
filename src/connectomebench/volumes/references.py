"""What a study calls a volume: a path or URL, perhaps with the name of an array in it. Nothing is opened here."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from urllib.parse import unquote

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import whole_path


class Format(StrEnum):
    NPY = "npy"
    NPZ = "npz"
    HDF5 = "HDF5"
    TIFF = "TIFF"
    SLICES = "folder of slices"
    ZARR = "zarr"
    N5 = "N5"
    PRECOMPUTED = "precomputed"


SUFFIXES = {
    "npy": Format.NPY,
    "npz": Format.NPZ,
    **dict.fromkeys(("h5", "hdf5", "hdf", "mat"), Format.HDF5),
    **dict.fromkeys(("tif", "tiff"), Format.TIFF),
    "zarr": Format.ZARR,
    "n5": Format.N5,
}
PREFIXES = {
    **dict.fromkeys(("zarr", "zarr2", "zarr3"), Format.ZARR),
    "n5": Format.N5,
    **dict.fromkeys(("precomputed", "neuroglancer-precomputed"), Format.PRECOMPUTED),
}
MARKS = {
    "info": Format.PRECOMPUTED,
    **dict.fromkeys(("zarr.json", ".zarray", ".zgroup"), Format.ZARR),
    "attributes.json": Format.N5,
}
"""The file that tells what a folder holds."""
SCHEMES = ("http", "https", "gs", "s3")
ASSIGNMENT = "fragment-segment-assignment"
"""Paintera's table of merges, which lies beside its voxels."""
GRAPHENE = (
    'is a graphene layer, whose voxels hold supervoxels and not segments; use source = "cave", or name a flat export'
)


@dataclass(frozen=True)
class Reference:
    where: str
    """The study file and its field, for messages."""
    location: Path | str
    """A text only if it is on a server."""
    key: str = ""
    url: str = ""
    """For a viewer, if the study gave one."""
    named_format: Format | None = None

    @classmethod
    def parse(cls, text: str, folder: Path, where: str) -> "Reference":
        text = text.strip()
        if piped := re.fullmatch(rf"(.+?)/?\|({'|'.join(PREFIXES)})(?::(.*))?", text):  # As Neuroglancer writes it.
            text = f"{piped[2]}://{piped[1]}/{piped[3] or ''}".rstrip("/")
        prefix, _, rest = text.partition("://")
        named_format = PREFIXES.get(prefix.lower())
        place, key = rest if named_format else text, ""
        if "://" not in place and ".." in Path(place).parts:
            place = str(whole_path(folder / Path(place).expanduser()))
        if inner := re.fullmatch(rf"(.+\.({'|'.join(SUFFIXES)}))/?(?:[:/](.*))?", place, re.IGNORECASE):
            place, key = inner[1], (inner[3] or "").strip("/")
            named_format = named_format or SUFFIXES[inner[2].lower()]
        if "://" not in place:
            return cls(where, folder / Path(place).expanduser(), key, "", named_format)
        location = whole_path(Path(unquote(place.removeprefix("file://")))) if place.startswith("file://") else place
        return cls(where, location, key, f"{place.rstrip('/')}/{key}".rstrip("/"), named_format)

    @property
    def format(self) -> Format:
        if isinstance(self.location, str):
            if "graphene" in (scheme := self.location.partition("://")[0].lower()):
                raise self.error(GRAPHENE)
            if scheme not in SCHEMES or "|" in str(self):
                raise self.error(f"is no plain {', '.join(SCHEMES)} or file URL; download it, and name the copy")
            if self.named_format not in (None, *PREFIXES.values()):
                raise self.error(f"is a {self.named_format} file on a server; download it, and name the copy")
            return self.named_format or Format.PRECOMPUTED
        if not self.location.exists():
            raise self.error("does not exist; paths start at the study file's folder")
        if self.location.is_dir():
            marked = (kind for name, kind in MARKS.items() if (self.location / self.key / name).exists())
            if found := next(marked, self.named_format if self.named_format in PREFIXES.values() else None):
                return found
            info = self.location.parent / "info"
            is_scale = info.is_file() and f'"{self.location.name}"' in info.read_text(errors="replace")
            return Format.PRECOMPUTED if is_scale else Format.SLICES
        if not self.named_format:
            raise self.error(f"must be a folder or a URL, or end in .{', .'.join(SUFFIXES)}")
        return self.named_format

    def error(self, problem: str) -> BadInputError:
        return BadInputError(f"{self.where}: {self} {problem}")

    def __str__(self) -> str:
        return f"{self.location}:{self.key}".removesuffix(":")
