"""All that the tables are made from, and the one file that it exports to."""

import gzip
import zlib
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ValidationError
from pydantic_core import from_json, to_json

from connectomebench.core.errors import BadInputError
from connectomebench.core.files import write
from connectomebench.core.records import Dataset, Detections, Sheet
from connectomebench.core.study import Study
from connectomebench.core.workspace.stores import parse_record, require_known_format
from connectomebench.scoring.fingerprints import fingerprint
from connectomebench.sources import SourcedStudy

EXPORT_FORMAT = 2
MAX_EXPORT_BYTES, PIECE_BYTES = 4 * 10**9, 10**6


@dataclass(frozen=True)
class Results:
    study: Annotated[Study, BeforeValidator(SourcedStudy.model_validate)]
    datasets: tuple[Dataset, ...]
    sheets: tuple[Sheet, ...]
    detections: Detections | None = None
    format: int = EXPORT_FORMAT

    def export(self, path: Path) -> None:
        write(path, gzip.compress(to_json(self), compresslevel=6, mtime=0))

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            with gzip.open(path) as file:
                # In pieces, since a single read would set the whole limit aside first.
                text = b"".join(islice(iter(lambda: file.read(PIECE_BYTES), b""), MAX_EXPORT_BYTES // PIECE_BYTES))
            require_known_format(path, from_json(text)["format"], EXPORT_FORMAT)
            return _with_fingerprints(_migrated(parse_record(text, cls)))
        except (OSError, EOFError, zlib.error, ValidationError, ValueError, KeyError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise BadInputError(f"{path}: not a whole export of replies ({cause}); copy or export it again") from None


def _with_fingerprints(results: Results) -> Results:
    """Earlier exports have none, and in any other they must fit the items."""
    datasets, protocol = {dataset.name: dataset for dataset in results.datasets}, results.study.protocol
    sheets = (replace(s, fingerprint=fingerprint(datasets.get(s.dataset), protocol, s.votes)) for s in results.sheets)
    return replace(results, sheets=tuple(sheets))


def _migrated(results: Results) -> Results:
    """Format 1 tells a retired model only by the first word of its obstacle."""
    if results.format > 1:
        return results
    sheets = tuple(replace(sheet, is_retired=sheet.obstacle.startswith("retired")) for sheet in results.sheets)
    return replace(results, sheets=sheets, format=EXPORT_FORMAT)
