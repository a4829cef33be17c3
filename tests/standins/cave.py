"""CAVE on loopback: the info, graph, meshing and table services, and the bucket."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta
from functools import cache

import DracoPy
import numpy as np
import pyarrow

from connectomebench.core.geometry import Mesh
from connectomebench.sources.cave.datastack import Datastack
from connectomebench.sources.cave.history import edits_of, logged_operations
from connectomebench.sources.cave.spec import CavePlace
from connectomebench.sources.source import Offer
from standins.cave_graph import LAYERS, SUPERVOXEL, Graph, replay
from standins.server import Response, Standin, route
from standins.whole_volumes import Surfaces

TOKEN, DATASTACK, VERSION = "5ec2e7abcdef0123", "toy", 7
VERSION_TIME = "2021-06-11T08:10:00.215114"
OFFSET, VOXEL_NM = (128, 128, 32), (32, 32, 40)
CHAIN = [SUPERVOXEL + n for n in range(1, 9)]
CLICKS = {"source_coords": [[150, 135, 36]], "sink_coords": [[170, 135, 36]]}
CHUNK, STORAGE_CHUNK = np.array([64, 64, 128]), (64, 64, 16)
STITCHED = 8
"""Whole meshes come in fragments this many chunks wide, as the upper layers' do."""
TABLE = r"/segmentation/api/v1/table/\w+"
TABLES = rf"/materialize/api/v[23]/datastack/{DATASTACK}"


def failure(message, status=500):
    fields = {"code": status, "duration": 0.1, "message": message, "timestamp": "2026-12-25 17:11:18.141517"}
    return Response(fields | ({"traceback": ["(omitted)"]} if status == 500 else {}), status)


def dataset(cave, name="cave", **keys):
    """A study's entry for this server."""
    keys = {"version": VERSION, "neuron_table": "proofread", "neurons": 10_000, "min_vertices": 1} | keys
    keys |= {"name": name, "source": "cave", "species": "mouse", "datastack": DATASTACK, "server": cave.url}
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
    return f"[[datasets]]\n{lines}"


class Cave(Standin):
    def __init__(self, graph, pieces, voxel_nm, sharded=True, **options):
        super().__init__(**options)
        self.graph, self.pieces, self.voxel_nm, self.sharded = graph, pieces, np.array(voxel_nm), sharded
        self.surfaces = Surfaces(pieces, voxel_nm)
        self._blobs, self._shard, self._fragments = {}, bytearray(), cache(self._fragments)

    @classmethod
    def replaying(cls, automatic, proofread, voxel_nm, min_piece_um3, grow_voxels=1, **options):
        graph, pieces, joined = replay(
            automatic, proofread, min_piece_um3 * 1e9 / np.prod(voxel_nm), OFFSET, grow_voxels
        )
        cave = cls(graph, pieces, voxel_nm, **options)
        cave.joined = joined
        return cave

    def dispatch(self, request):
        if not request.path.startswith("/bucket") and request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Response({"error": "invalid_token", "message": "Unauthorized - Token is Invalid or Expired"}, 401)
        return super().dispatch(request)

    @route("GET", "/(info|materialize|segmentation/api)/version")
    def version(self, request, service):
        return {"info": "4.0.0", "materialize": "5.13.0"}.get(service, "2.21.1" if self.sharded else "1.27.0")

    @route("GET", "/(segmentation|materialize)/api/versions")
    def api_versions(self, request, service):
        return [0, 1] if service == "segmentation" else [2, 3]

    @route("GET", f"/info/api/v2/datastack/full/{DATASTACK}")
    def datastack(self, request):
        return {
            "aligned_volume": {"id": 1, "name": "toy", "image_source": f"precomputed://{self.url}/image"},
            "local_server": self.url,
            "segmentation_source": f"graphene://{self.url}/segmentation/{'table' if self.sharded else '1.0'}/toy",
            "synapse_table": "synapses",
        }

    @route("GET", r"/segmentation/(?:table|1\.0)/toy/info")
    def info(self, request):
        scale = {"chunk_sizes": [STORAGE_CHUNK], "encoding": "raw", "key": "scale", "voxel_offset": OFFSET}
        return {
            "app": {"supported_api_versions": [0, 1]},
            "chunks_start_at_voxel_offset": True,
            "data_dir": f"{self.url}/bucket",
            "data_type": "uint64",
            "graph": {
                "bounding_box": [2048, 2048, 512],
                "chunk_size": CHUNK.tolist(),
                "cv_mip": 0,
                "n_bits_for_layer_id": 8,
                "n_layers": LAYERS,
                "spatial_bit_masks": {str(layer): min(10, LAYERS + 1 - layer) for layer in range(1, LAYERS + 1)},
            },
            "mesh": "meshes",
            "mesh_dir": "meshes",
            "mesh_metadata": {"uniform_draco_grid_size": 1, "unsharded_mesh_dir": "dynamic"},
            "num_channels": 1,
            "scales": [scale | {"resolution": self.voxel_nm.tolist(), "size": self.pieces.shape[::-1]}],
            "sharded_mesh": self.sharded,
            "type": "segmentation",
            "verify_mesh": False,
        }

    @route("GET", f"{TABLE}/tabular_change_log_many")
    def change_logs(self, request):
        roots = [self._known(root) for root in request.json["root_ids"]]
        lineage = self.graph.ancestors(roots)
        return {str(root): json.dumps(self._log(root, lineage, request.query["filtered"] == "True")) for root in roots}

    @route("GET", f"{TABLE}/operation_details")
    def details(self, request):
        try:
            numbers = json.loads(request.query["operation_ids"])
        except ValueError as error:
            return failure(str(error))
        return {str(n): self._details(self.graph.operations[n]) for n in numbers if n in self.graph.operations}

    @route("POST", f"{TABLE}/roots_binary")
    def roots(self, request):
        time_ms = round(float(request.query.get("timestamp", "inf")) * 1000, 3)
        found = [self.graph.root_at(node, time_ms) for node in np.frombuffer(request.body, np.uint64).tolist()]
        return np.array(found, np.uint64).tobytes()

    @route("POST", f"{TABLE}/merge")
    def merge(self, request):
        ends = [self._clicked(*click) for click in request.json]
        if len({self.graph.root_at(end) for end in ends}) != 2:
            return failure("Supervoxels must belong to different objects.", 400)
        return self._made(self.graph.edit(True, [ends]))

    @route("POST", f"{TABLE}/split")
    def split(self, request):
        sources, sinks = ({self._clicked(*click) for click in request.json[side]} for side in ("sources", "sinks"))
        if sources & sinks or len({self.graph.root_at(end) for end in sources | sinks}) != 1:
            return failure("All supervoxels must belong to the same object, each on one side.", 400)
        return self._made(self.graph.edit(False, self.graph.least_cut(sources, sinks)))

    @route("POST", f"{TABLE}/root_timestamps")
    def root_times(self, request):
        return {"timestamp": [self.graph.roots[self._known(root)].born_ms / 1000 for root in request.json["node_ids"]]}

    @route("POST", f"{TABLE}/lineage_graph_multiple")
    def lineage(self, request):
        past, future = (1000 * float(request.query.get(f"timestamp_{end}", 0)) for end in ("past", "future"))
        roots, links = self.graph.roots, set()
        forward = [self._known(root) for root in request.json["root_ids"]]
        backward, seen = list(forward), set(forward)
        for root in forward:
            new = [
                (root, child)
                for child in roots[root].children
                if roots[root].born_ms < future and (root, child) not in links
            ]
            links.update(new)
            forward += [child for _, child in new]
        for root in backward:
            new = [
                (parent, root)
                for parent in roots[root].parents
                if roots[root].born_ms > past and (parent, root) not in links
            ]
            links.update(new)
            backward += [parent for parent, _ in new]
        nodes = [roots[root] for root in sorted(seen.union(*links))]
        return {
            "directed": True,
            "graph": {},
            "multigraph": False,
            "links": [{"source": source, "target": target} for source, target in sorted(links)],
            "nodes": [
                {"id": n.id, "timestamp": n.born_ms / 1000} | ({"operation_id": n.ended_by} if n.ended_by else {})
                for n in nodes
            ],
        }

    @route("GET", r"/meshing/(?:api/v1/table|1\.0)/toy/manifest/(\d+):0")
    def manifest(self, request, root):
        members, bounds = sorted(self.graph.roots[self._known(int(root))].members), request.query.get("bounds")
        if bounds and not re.fullmatch(r"\d+-\d+_\d+-\d+_\d+-\d+", bounds):
            return failure(f"invalid literal for int(): {bounds}")
        with self.lock:
            found = [entry for member in members for entry in self._fragments(member, 1 if bounds else STITCHED)]
        if bounds and self.sharded:  # The 1.x server ignores them.
            low, high = np.array(re.split("[-_]", bounds), int).reshape(3, 2).T - OFFSET
            found = [
                entry for entry in found if (entry[0] >= low // CHUNK).all() and (entry[0] <= (high - 1) // CHUNK).all()
            ]
        ids = {"seg_ids": [entry[2] for entry in found]} if self.sharded and "return_seg_ids" in request.query else {}
        return {"fragments": [entry[1] for entry in found]} | ids

    @route("GET", "/bucket/meshes/info")
    def mesh_info(self, request):
        spec = {"@type": "neuroglancer_uint64_sharded_v1", "preshift_bits": 0, "hash": "identity", "minishard_bits": 0}
        spec |= {"shard_bits": 0, "minishard_index_encoding": "raw", "data_encoding": "raw"}
        return (
            {"mip": 0, "sharding": dict.fromkeys(range(2, LAYERS + 1), spec)} if self.sharded else Response(status=404)
        )

    @route("GET", r"/bucket/meshes/(?:dynamic/)?(\d+:0:.+)")
    def fragment(self, request, name):
        in_place = ("/dynamic/" in request.path) == self.sharded
        return self._blobs[name] if in_place and name in self._blobs else Response(status=404)

    @route("GET", r"/bucket/meshes/initial/2/0-0\.shard")
    def shard(self, request):
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        with self.lock:
            return Response(bytes(self._shard[first : last + 1]), 206)

    @route("GET", r"/bucket/scale/([\d_-]+)")
    def chunk(self, request, bounds):
        low, high = np.array(re.split("[-_]", bounds), int).reshape(3, 2).T - OFFSET
        block = self.pieces[tuple(map(slice, low[::-1], high[::-1]))].astype(np.uint64)
        block[block > 0] += SUPERVOXEL
        return Response(gzip.compress(block.tobytes(), 5), headers={"Content-Encoding": "gzip"})

    @route("GET", f"{TABLES}/versions")
    def table_versions(self, request):
        return [VERSION, 3]

    @route("GET", rf"{TABLES}/version/(\d+)")
    def table_version(self, request, version):
        return {
            "version": int(version),
            "valid": True,
            "time_stamp": VERSION_TIME,
            "expires_on": "2125-03-27T19:17:09.199182",
        }

    @route("GET", rf"{TABLES}/version/\d+/table/(\w+)/metadata")
    def table_metadata(self, request, table):
        return {"reference_table": None} | {
            f"voxel_resolution_{a}": nm for a, nm in zip("xyz", (4.0, 4.0, 40.0), strict=True)
        }

    @route("POST", rf"{TABLES}/version/\d+/table/(proofread\w*|nucleus_detection_v0|synapses)/query")
    def query(self, request, table):
        unit_nm = request.json.get("desired_resolution", [4, 4, 40])
        rows = self._rows(table, unit_nm)
        frame = pyarrow.Table.from_pylist(rows)
        for column, allowed in request.json.get("filter_in_dict", {}).get(table, {}).items():
            frame = frame.filter([value in allowed for value in frame[column].to_pylist()])
        sink = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(sink, frame.schema) as writer:
            writer.write_table(frame)
        resolution = ", ".join(f"{nm:.1f}" for nm in unit_nm)
        return Response(
            sink.getvalue().to_pybytes(), headers={"Content-Type": "data.arrow", "dataframe_resolution": resolution}
        )

    def mesh(self, supervoxel):
        return self.surfaces.mesh(supervoxel - SUPERVOXEL).moved(OFFSET * self.voxel_nm)

    def _rows(self, table, unit_nm):
        """Every root is proofread. The first piece of every other cut has a nucleus; each cut piece has a synapse."""
        graph = self.graph
        cuts = [operation.edges[0] for operation in graph.operations.values() if not operation.is_merge]
        if table == "proofreading_status_and_strategy":
            return [{"valid_id": root.id} for root in graph.roots.values() if root.parents and not root.children]
        if table == "proofread":
            return [{"pt_root_id": root.id, "score": 0.5} for root in graph.roots.values() if not root.children]
        if table == "nucleus_detection_v0":
            return [{"pt_supervoxel_id": edge[0], "pt_root_id": graph.root_at(edge[0])} for edge in cuts[::2]]
        return [
            {"id": number, "size": 1000}
            | {
                f"ctr_pt_position_{a}": float(nm)
                for a, nm in zip("xyz", self.mesh(pre).vertices_nm[0] / unit_nm, strict=True)
            }
            | {"pre_pt_supervoxel_id": pre, "pre_pt_root_id": graph.root_at(pre)}
            | {"post_pt_supervoxel_id": post, "post_pt_root_id": graph.root_at(post)}
            for number, (pre, post) in enumerate(cuts)
        ]

    def _clicked(self, node, *point_nm):
        """The supervoxel at a point, which must be the node, or lie in it."""
        x, y, z = (point_nm // self.voxel_nm - OFFSET).astype(int)
        supervoxel = SUPERVOXEL + int(self.pieces[z, y, x])
        if node not in (supervoxel, self.graph.root_at(supervoxel)):
            raise failure(f"Could not determine supervoxel ID for coordinates {point_nm}", 400)
        return supervoxel

    def _made(self, edit):
        return {"operation_id": edit.id, "new_root_ids": edit.after}

    def _known(self, root):
        if root not in self.graph.roots:
            raise failure(f"{root} is no root" if root >> 56 == 1 else str(root))
        return root

    def _log(self, root, lineage, filtered):
        graph = self.graph
        numbers = sorted({graph.roots[old].ended_by for old in graph.ancestors(graph.roots[root].parents)})
        columns = ["operation_id", "timestamp", "user_id", "before_root_ids", "after_root_ids", "is_merge"]
        columns += ["in_neuron", "is_relevant"] * (not filtered) + ["user_name", "user_affiliation"] * bool(numbers)
        table = {column: {} for column in columns}
        for index, edit in enumerate(map(graph.operations.get, numbers)):
            flags, after = graph.flags(edit, root), [made for made in edit.after if made in lineage]
            if all(flags) or not filtered:
                values = [
                    edit.id,
                    edit.time_ms,
                    "1",
                    edit.before,
                    after,
                    edit.is_merge,
                    *flags * (not filtered),
                    "Person A",
                    "Lab A",
                ]
                for column, value in zip(columns, values, strict=True):
                    table[column][str(index)] = value
        return table

    def _details(self, edit):
        time = str(datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=edit.time_ms))
        newer = {"operation_ts": time, "operation_status": 0, "operation_exception": ""} if self.sharded else {}
        edges = {"added_edges" if edit.is_merge else "removed_edges": edit.edges}
        return {"user": "1", "roots": edit.after, "timestamp": time} | newer | edges | edit.fields

    def _fragments(self, supervoxel, width):
        """The chunk, name and id of each. Every other supervoxel lies in a shard, where there are shards."""
        mesh, found = self.mesh(supervoxel), []
        chunks = ((mesh.vertices_nm[mesh.faces[:, 0]] / self.voxel_nm - OFFSET).clip(0) // (CHUNK * width)).astype(int)
        for chunk in np.unique(chunks, axis=0):
            part = Mesh.of(mesh.vertices_nm, mesh.faces[(chunks == chunk).all(axis=1)])
            # One fine grid for all fragments, so that touching meshes keep their shared vertices.
            reach_nm = float((np.add(OFFSET, self.pieces.shape[::-1]) * self.voxel_nm).max()) + 100
            grid = {"quantization_bits": 23, "quantization_range": reach_nm, "quantization_origin": [0, 0, 0]}
            blob, node = DracoPy.encode(part.vertices_nm, part.faces, **grid), 2 << 56 | len(self._blobs) + 1
            name = f"{node}:0:" + "_".join(
                f"{low}-{low + size}" for low, size in zip(chunk * CHUNK, CHUNK, strict=True)
            )
            self._blobs[name] = blob
            if self.sharded and supervoxel % 2:
                name = f"~2/0-0.shard:{len(self._shard)}:{len(blob)}"
                self._shard += blob
            found.append((chunk, name, node))
        return found


def toy(supervoxels=CHAIN, root_ids=None, times=(None,) * 7, fields=(CLICKS,) * 7, **options):
    """The history of the captured replies: join, cut, undo, redo, a cut that parts nothing, undo, a cut in three."""
    s = supervoxels
    graph = Graph(
        s, [(s[0], s[1]), (s[1], s[2]), (s[0], s[2]), (s[2], s[3]), (s[4], s[5]), (s[5], s[6]), (s[6], s[7])], root_ids
    )
    cut, ring = [[s[5], s[6]]], [[s[0], s[1]]]
    history = [
        (True, [[s[3], s[4]]], {}),
        (False, cut, {}),
        (True, cut, {"undo_operation_id": 2}),
        (False, cut, {"redo_operation_id": 2}),
        (False, ring, {}),
        (True, ring, {"undo_operation_id": 5}),
        (False, [[s[2], s[3]], [s[4], s[5]]], {}),
    ]
    for (is_merge, edges, marks), time_ms, clicks in zip(history, times, fields, strict=True):
        graph.edit(is_merge, edges, time_ms, **marks or clicks)
    pieces = np.zeros((8, 16, 320), np.int32)
    pieces[2:6, 4:12] = np.repeat(np.arange(1, 9), 40)
    return Cave(graph, pieces, VOXEL_NM, **options)


def stack_of(cave, folder, **keys):
    return Datastack(CavePlace(**{"server": cave.url, "datastack": DATASTACK, "version": VERSION} | keys), folder)


def current(cave):
    return sorted({cave.graph.root_at(supervoxel) for supervoxel in CHAIN})


def edits(stack, roots, subject):
    return Offer(*edits_of(stack, logged_operations(stack.logs(roots), subject), subject))
