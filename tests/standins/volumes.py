"""Volumes of z, y, x arrays, each written by its format's own library. A writer returns what a study calls it."""

import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

import h5py
import hdf5plugin
import numpy as np
import tensorstore
import tifffile
import zarr
from PIL import Image
from support import write_study

from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study, source_for

VOXEL_ZYX = (40, 30, 20)
LABELS = np.random.default_rng(0).integers(1, 999, (10, 12, 14)).astype(np.uint32)
LABELS[:4] = 0
AXES, SIZE = 'axes = "zyx"\n', "voxel_nm = { x = 20, y = 30, z = 40 }\n"


def recipe(folder, keys="", **files):
    named = "".join(f'{role} = "{text}"\n' for role, text in files.items())
    entry = f'[[datasets]]\nname = "v"\nsource = "volumes"\nspecies = "fly"\n{named}{keys}'
    study = load_study(write_study(folder, f'name = "tiny"\n{entry}'))
    return source_for(Workspace(study, folder), study.datasets[0])


def laid_out(folder, keys="", **files):
    return recipe(folder, keys, **files).survey.layout


def read(layout, role="automatic"):
    numbers, ids = layout.volumes[role].labels(layout.region)
    return ids[numbers]


def amend(path, **notes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | notes))


@contextmanager
def served(folder, refuses=lambda path: False, token=None):
    """Yields the folder's URL. The server gives parts of files, as shards need. With a token, it is a Google bucket."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if token:
                self.path = "/" + unquote(urlsplit(self.path).path.partition("/o/")[2])
            if refuses(self.path) or (token and self.headers["Authorization"] != f"Bearer {token}"):
                return self.send_error(403)
            if "Range" not in self.headers or not (path := Path(self.translate_path(self.path))).is_file():
                return super().do_GET()
            data, (first, last) = path.read_bytes(), self.headers["Range"].removeprefix("bytes=").split("-")
            part = range(len(data))[slice(int(first), int(last or len(data)) + 1) if first else slice(-int(last), None)]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {part[0]}-{part[-1]}/{len(data)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            return self.wfile.write(data[part.start : part.stop])

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def npy(path, labels, **_):
    np.save(path.with_suffix(".npy"), labels.astype(labels.dtype.newbyteorder(">")))
    return f"{path}.npy"


def npz(path, labels, **_):
    np.savez_compressed(path.with_suffix(".npz"), other=labels[:1], labels=np.asfortranarray(labels))
    return f"{path}.npz:labels"


def cremi(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0)):
    with h5py.File(f"{path}.h5", "w") as file:
        array = file.create_dataset("volumes/labels", data=labels, **hdf5plugin.Blosc())
        array.attrs.update(resolution=voxel, offset=np.multiply(offset, voxel))
    return f"{path}.h5:/volumes/labels"


def ilastik(path, labels, **_):
    with h5py.File(f"{path}.H5", "w") as file:
        array = file.create_dataset("exported_data", data=labels.T[None, ..., None], **hdf5plugin.Zstd())
        array.attrs["axistags"] = '{"axes": [{"key": "t"}, {"key": "x"}, {"key": "y"}, {"key": "z"}, {"key": "c"}]}'
    return f"{path}.H5"


def linked(path, labels, **_):
    with h5py.File(f"{path}-data.h5", "w") as data, h5py.File(f"{path}.hdf5", "w") as file:
        data["main"] = labels
        file["outside"] = h5py.ExternalLink(f"{path.name}-data.h5", "main")
        file["latest"] = h5py.SoftLink("/outside")
    return f"{path}.hdf5:latest"


def ome_tiff(path, labels, voxel=VOXEL_ZYX, **_):
    sizes = {f"PhysicalSize{axis}": nm / 1000 for axis, nm in zip("ZYX", voxel, strict=True)}
    tifffile.imwrite(f"{path}.ome.tif", labels.astype(np.uint32), metadata={"axes": "ZYX", **sizes}, compression="lzw")
    return f"{path}.ome.tif"


def imagej(path, labels, voxel=VOXEL_ZYX, **_):
    notes = {"axes": "ZYX", "spacing": voxel[0] / 1000, "unit": "um"}
    per_um = (1000 / voxel[2], 1000 / voxel[1])
    tifffile.imwrite(f"{path}.TIF", labels.astype(np.float32), imagej=True, resolution=per_um, metadata=notes)
    return f"{path}.TIF"


def pages(path, labels, **_):
    with tifffile.TiffWriter(f"{path}.tiff") as file:
        for plane in labels:
            file.write(plane)
    return f"{path}.tiff"


def slices(path, labels, **_):
    path.mkdir()
    (path / "._z1.png").write_text("from a Mac")
    for number, plane in enumerate(labels, 1):
        Image.fromarray(plane.astype(np.uint16)).save(path / f"z{number}.png")
    return f"{path}/"


def zarr_2(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0)):
    group = zarr.open_group(f"{path}.zarr", mode="w", zarr_format=2)
    notes = {"voxel_size": voxel, "offset": np.multiply(offset, voxel).tolist(), "axis_names": ["z", "y", "x"]}
    group.create_array("volumes/labels", data=labels, chunks=(32, 64, 64), attributes=notes)
    return f"{path}.zarr"


def ome_zarr(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0), version=3):
    """Its first scale is twice as fine in x and y, so the labels are its mip 1."""
    group, scales = zarr.open_group(f"{path}.ome.zarr", mode="w", zarr_format=version), []
    for name, times in (("fine", 2), ("coarse", 1)):
        data = labels.repeat(times, 1).repeat(times, 2)[None, None]
        group.create_array(
            name, data=data, chunks=(1, 1, 32, 64, 64), shards=(1, 1, 64, 128, 128) if version == 3 else None
        )
        size_um = np.divide(voxel, (1000, 1000 * times, 1000 * times))
        first_um = np.multiply(offset, voxel) / 1000 + (size_um - np.divide(voxel, (1000, 2000, 2000))) / 2
        steps = [
            {"type": "scale", "scale": [1, 1, *size_um]},
            {"type": "translation", "translation": [0, 0, *first_um]},
        ]
        scales.append({"path": name, "coordinateTransformations": steps})
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "type": "space", "unit": "micrometer"} for name in "zyx")]
    notes = {"multiscales": [{"axes": axes, "datasets": scales}]}
    group.attrs.update({"ome": notes} if version == 3 else notes)
    return f"{path}.ome.zarr"


def n5(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0)):
    notes = {
        "pixelResolution": {"dimensions": voxel[::-1], "unit": "nm"},
        "offset": np.multiply(offset, voxel)[::-1].tolist(),
    }
    n5_array(f"{path}.n5/labels/s0", labels, **notes)
    return f"{path}.n5/labels"


def n5_array(path, labels, **notes):
    spec = {"driver": "n5", "kvstore": f"file://{path}", "metadata": {"compression": {"type": "gzip"}, **notes}}
    tensorstore.open(spec, create=True, dtype=labels.dtype, shape=labels.T.shape).result().write(labels.T).result()


def precomputed(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0), compress=True):
    """Without its empty chunks."""
    from cloudvolume import CloudVolume

    info = CloudVolume.create_new_info(
        1, "segmentation", labels.dtype.name, "raw", voxel[::-1], offset[::-1], labels.T.shape, chunk_size=(64, 64, 4)
    )
    volume = CloudVolume(f"file://{path}", info=info, compress=compress, delete_black_uploads=True, progress=False)
    volume.commit_info()
    volume[volume.bounds] = labels.T
    return f"precomputed://file://{path}"


def sharded(path, labels, voxel=VOXEL_ZYX, offset=(0, 0, 0)):
    bits = {"preshift_bits": 1, "minishard_bits": 1, "shard_bits": 1}
    scale = {
        "resolution": voxel[::-1],
        "voxel_offset": offset[::-1],
        "size": labels.T.shape,
        "chunk_size": (32, 32, 32),
        "encoding": "compressed_segmentation",
        "sharding": {"@type": "neuroglancer_uint64_sharded_v1", "hash": "identity", "data_encoding": "gzip", **bits},
    }
    whole = {"type": "segmentation", "data_type": "uint64", "num_channels": 1}
    spec = {"driver": "neuroglancer_precomputed", "kvstore": f"file://{path}"}
    store = tensorstore.open(spec | {"multiscale_metadata": whole, "scale_metadata": scale}, create=True).result()
    store.write(labels.T[..., None].astype(np.uint64)).result()
    return str(path)


WRITERS = (
    npy,
    npz,
    cremi,
    ilastik,
    linked,
    ome_tiff,
    imagej,
    pages,
    slices,
    zarr_2,
    ome_zarr,
    n5,
    precomputed,
    sharded,
)
