"""Synthetic shards in the layout that is described for ConnectomeBench2, and Hugging Face serving them."""

import hashlib
import io
import json
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageFilter

from standins.server import Response, Standin, route

REPOSITORY, REVISION, SECRET = "jeffbbrown2/ConnectomeBench2", "2" * 40, "864691135000000042"
KINDS = ("merge_edit", "adjacent_control", "synapse_control", "split_edit", "junction_control")
EM = [f"em_{plane}_before" for plane in ("xy", "xz", "yz", "best")]
ROWS, COLUMNS = np.mgrid[:224, :224]


def geometry(is_pair, radius):
    """Two balls that overlap."""
    array = np.zeros((3, 7, 224, 224), np.float16)
    for piece, centre in enumerate((75, 150)):
        x, y = (COLUMNS - centre) / radius, (ROWS - 112) / radius
        inside = x**2 + y**2 < 1
        array[:, 0, inside] = array[:, 5 + piece * is_pair, inside] = 1
        array[:, 2:5, inside] = np.stack([x, y, np.sqrt(np.abs(1 - x**2 - y**2))])[:, inside]
    np.savez_compressed(file := io.BytesIO(), array)
    return file.getvalue()


def em(is_parted, grey):
    """One band, which is two pieces with blurred masks if it is parted."""
    band, left = abs(ROWS - 112) < 40, (112 if is_parted else 224) > COLUMNS
    channels = np.dstack([np.full_like(ROWS, grey), 255 * (band & left), 255 * (band & ~left)])
    Image.fromarray(channels.astype(np.uint8)).filter(ImageFilter.BoxBlur(1)).save(file := io.BytesIO(), "png")
    return {"bytes": file.getvalue(), "path": None}


def row(name, kind, species, shapes, grey):
    """The EM of a yes is lighter than 128, so that a stand-in model can read the answer."""
    is_pair, is_yes = kind in KINDS[:3], kind.endswith("edit")
    plane = em(kind != "junction_control", grey + 128 * is_yes)
    return {
        "combined_sample_hash": hashlib.md5(name.encode()).hexdigest(),
        "sample_type": kind,
        "false_split_correction_label": float(is_yes) if is_pair else None,
        "false_merge_identification_label": None if is_pair else float(is_yes),
        "species": species,
        "has_em": True,
        "metadata": json.dumps({"root_ids": [SECRET]}),
        "geometry": shapes[is_pair],
        **dict.fromkeys(EM, plane),
    }


def write_copy(folder):
    shapes, noise = [geometry(is_pair, 50) for is_pair in (False, True)], random.Random(0)
    (folder / "metadata").mkdir(parents=True)
    for split, shards, first_grey in (("test", 2, 0), ("train", 1, 60), ("val", 1, 90)):
        (folder / split).mkdir()
        index = []
        for shard in range(shards):
            kinds = noise.sample([(kind, species) for kind in KINDS for species in ("mouse", "mouse", "fly")] * 2, 30)
            greys = range(first_grey + 30 * shard, 256)
            rows = [row(f"{split} {grey}", *kind, shapes, grey) for kind, grey in zip(kinds, greys, strict=False)]
            name = f"{split}/{split}-{shard:05}.parquet"
            pq.write_table(pa.Table.from_pylist(rows), folder / name, row_group_size=2)
            index += [{key: own[key] for key in own if key not in ("geometry", *EM)} | {"shard": name} for own in rows]
        pq.write_table(pa.Table.from_pylist(index), folder / f"metadata/{split}.parquet")
    return folder


class Hub(Standin):
    """As the real one, it sends a download on to another address."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.sent = folder, []

    @route("GET", f"/api/datasets/{REPOSITORY}/revision/(?:v2|{REVISION})")
    def info(self, request):
        return {"id": REPOSITORY, "sha": REVISION}

    @route("GET", f"/datasets/{REPOSITORY}/resolve/{REVISION}/(.+)")
    def resolve(self, request, name):
        if not (self.folder / name).is_file():
            return Response({}, 404, {"X-Error-Code": "EntryNotFound"})
        return Response(b"", 302, {"Location": f"{self.url}/store/{name}"})

    @route("GET", "/store/(.+)")
    def store(self, request, name):
        data = (self.folder / name).read_bytes()
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        part = data[int(span[1]) : int(span[2]) + 1] if span else data
        self.sent.append((name, len(part)))
        return Response(part, 206, {"Content-Range": f"bytes {span[1]}-{span[2]}/{len(data)}"}) if span else data
