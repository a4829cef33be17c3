"""All that the tables are made from, and the one file that it exports to."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from connectomebench.errors import BadInputError
from connectomebench.files import write
from connectomebench.records import FORMAT, Dataset, Detections, Sheet
from connectomebench.study import Study
from connectomebench.workspace.stores import parse_record, require_known_format

SUFFIX = ".json.gz"
MAX_EXPORT_BYTES = 4 * 10**9


@dataclass(frozen=True)
class Results:
    study: Study
    datasets: tuple[Dataset, ...]
    sheets: tuple[Sheet, ...]
    detections: Detections | None = None
    format: int = FORMAT

    def export(self, path: Path) -> None:
        write(path, gzip.compress(to_json(self), compresslevel=6, mtime=0))

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            with gzip.open(path) as file:
                text = file.read(MAX_EXPORT_BYTES)
            require_known_format(path, from_json(text)["format"])
            return parse_record(text, cls)
        except (OSError, EOFError, zlib.error, ValidationError, ValueError, KeyError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise BadInputError(f"{path}: not a whole export of replies ({cause}); copy or export it again") from None
