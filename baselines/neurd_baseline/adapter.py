"""Runs NEURD on one segment. It runs inside NEURD's image, so it keeps to Python 3.8 and imports nothing of ours.

adapter.py check    says, as JSON, whether NEURD and its tools work
adapter.py JOB      runs the job that the JSON file describes, and writes result.json beside it
"""

from __future__ import annotations

import importlib
import json
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

PRODUCT = "split_locations_before_filter"
PRE, POST = "pre", "post"
OUTER_NM, INNER_NM = 1000, 500
# NEURD imports its CGAL modules inside try/except, so its own import proves nothing about them.
MODULES = (
    "neurd.neuron_pipeline_utils",
    "neurd.vdi_microns",
    "cgal_Segmentation_Module",
    "calcification_param_Module",
)


class NoSomaError(Exception):
    pass


def check() -> dict[str, Any]:
    """Does a little of what takes NEURD hours to reach."""
    trials: dict[str, Callable[[], object]] = {
        f"{name} cannot be imported": partial(importlib.import_module, name) for name in MODULES
    }
    trials["MeshLab cannot decimate a sphere"] = partial(filter_sphere, "Decimator", decimation_ratio=0.25)
    trials["MeshLab cannot rebuild a sphere by Poisson"] = partial(filter_sphere, "Poisson")
    trials["MeshLab cannot fill a hole in a sphere"] = partial(filter_sphere, "FillHoles")
    trials["MeshLab cannot find the inner of two nested spheres, as the search for somas does"] = find_interior
    trials["networkx cannot draw a graph, as high_degree_branching does"] = draw_graph
    problems = []
    for problem, trial in trials.items():
        try:
            trial()
        except Exception as error:
            problems.append(f"{problem} ({' '.join(str(error).split())[-200:]})")
    return {"problems": problems, "stand_in": getattr(sys.modules.get("neurd"), "STAND_IN", "")}


def filter_sphere(name: str, **settings: float) -> None:
    """The sphere lacks one face."""
    whole = sphere(OUTER_NM)
    faces = whole.faces[1:]
    if len(filtered(name, whole.vertices, faces, **settings)) == len(faces):
        raise ValueError(f"all {len(faces)} faces came out again")


def find_interior() -> None:
    import numpy as np

    nested = sphere(OUTER_NM) + sphere(INNER_NM)
    corners = filtered("Interior", nested.vertices, nested.faces, return_interior=True)
    if not np.allclose(np.linalg.norm(corners, axis=2), INNER_NM, rtol=0.01):
        raise ValueError("the faces that came out are not on that sphere")


def sphere(radius_nm: float) -> Any:
    import trimesh

    return trimesh.creation.icosphere(subdivisions=3, radius=radius_nm)


def filtered(name: str, vertices: Any, faces: Any, **settings: float) -> Any:
    """The corners of each face that comes out of NEURD's own wrapper, which starts meshlabserver under xvfb."""
    import numpy as np
    from mesh_tools import meshlab

    run = getattr(meshlab, name)(temp_folder=name, overwrite=True, **settings)
    mesh, _ = run(vertices=vertices, faces=faces, segment_id=1, return_mesh=True)
    if not len(mesh.faces) or not np.isin(mesh.faces, range(len(mesh.vertices))).all():
        raise ValueError("the mesh that came out is empty or corrupt")
    return mesh.vertices[mesh.faces]


def draw_graph() -> None:
    import networkx

    networkx.draw(networkx.path_graph(3))


def cut_points(filtering_info: dict[str, Any]) -> dict[str, list[list[float]]]:
    """By filter. Row 0 of a suggestion is the cut; row 1 is the far end of its branch, up to 90 um away."""
    found = {key: limbs for key, limbs in filtering_info.items() if key.endswith("_" + PRODUCT)}
    if not found:
        raise LookupError(f"filtering_info has no key that ends in _{PRODUCT}; it has {sorted(filtering_info)}")
    return {
        key[: -len(PRODUCT) - 1]: [[round(float(nm), 1) for nm in rows[0]] for limb in limbs.values() for rows in limb]
        for key, limbs in found.items()
    }


def has_named_product(neuron: Any) -> bool:
    """Whether what the paper says it read exists. Only the after-statistics pass makes it."""
    try:
        return neuron.pipeline_products["auto_proof"][PRODUCT] is not None
    except (LookupError, AttributeError):
        return False


class Run:
    def __init__(self, job: dict[str, Any], folder: Path) -> None:
        self.job, self.folder, self.cache = job, folder, folder / "cache"
        self.segment = int(job["segment"])
        self.timings: dict[str, float] = dict.fromkeys(("initialisation", "mesh", "neuron_build", "auto_proof"), 0.0)

    def log(self, event: str, **fields: Any) -> None:
        with (self.folder / "log.jsonl").open("a") as file:
            print(
                json.dumps({"time": time.time(), "segment": str(self.segment), "event": event, **fields}, default=str),
                file=file,
            )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        self.log("start", stage=name)
        try:
            yield
        finally:
            self.timings[name] = round(time.monotonic() - started, 2)
        self.log("finish", stage=name, seconds=self.timings[name])

    def result(self) -> dict[str, Any]:
        try:
            with self.stage("total"):
                outcome = self.suggest()
        except NoSomaError as error:
            outcome = {"status": "no soma", "detail": str(error)}
        except Exception as error:
            self.log("error", traceback=traceback.format_exc())
            status = "out of memory" if isinstance(error, MemoryError) else "crashed"
            outcome = {"status": status, "detail": f"{type(error).__name__}: {error}"[:500]}
        return {**outcome, "timings": self.timings}

    def suggest(self) -> dict[str, Any]:
        if self.job["require_pre_cache"] and not self.marker(PRE).exists():
            return {"status": "skipped", "detail": "it has no cache from before auto-proof"}
        with self.stage("initialisation"):
            from neurd import neuron_pipeline_utils, synapse_utils, vdi_microns

            self.pipeline, self.vdi = neuron_pipeline_utils, vdi_microns.volume_data_interface
            self.vdi.set_parameters_for_directory_modules()  # The imports may have installed another interface.
            self.vdi.set_synapse_filepath(self.job["synapses"])
            if self.job["geometry_only"]:  # It runs after the filters, and fails on a neuron without synapses.
                synapse_utils.calculate_neuron_soma_distance = lambda *_, **__: None
        with self.stage("mesh"):
            self.mesh = self.vdi.fetch_segment_id_mesh(self.segment, mesh_filepath=self.job["mesh"])
        proofread = self.load(POST) or self.save(POST, self.proofread(self.load(PRE) or self.save(PRE, self.build())))
        points = set()
        for number, piece in enumerate(proofread):
            by_filter = cut_points(piece.pipeline_products["auto_proof"].filtering_info)
            self.log("suggestions", piece=number, counts={name: len(found) for name, found in by_filter.items()})
            points |= {tuple(point) for found in by_filter.values() for point in found}
            if self.job["after_statistics"]:
                self.add_statistics(piece)
        return {
            "status": "ok",
            "points_nm": sorted(points),
            "had_named_product": any(map(has_named_product, proofread)),
        }

    def build(self) -> list[Any]:
        """One neuron for each soma. The cuts between somas are not scored (H.3)."""
        from datasci_tools.pipeline import PipelineProducts
        from neurd import neuron, soma_extraction_utils

        if self.job["require_pre_cache"]:
            raise FileNotFoundError("the cache from before auto-proof is required, and cannot be read")
        with self.stage("neuron_build"):
            products = PipelineProducts()
            somas = soma_extraction_utils.soma_indentification(self.mesh, verbose=False, **self.job["soma"])
            if not len(somas.soma_meshes):
                raise NoSomaError(
                    f"NEURD found none in these {len(self.mesh.faces):,} faces. This run's output.txt says why. "
                    "If a MeshLab filter failed there, mend the image. If a piece was too small, in [neurd] raise "
                    "faces, or set it to 0, or lower the thresholds in soma"
                )
            products.set_stage_attrs(stage="soma_identification", attr_dict=somas)
            whole = neuron.Neuron(
                mesh=self.mesh,
                segment_id=self.segment,
                pipeline_products=products,
                suppress_preprocessing_print=True,
                suppress_output=False,
            )
            whole.calculate_decomposition_products(store_in_obj=True)
            whole.calculate_multi_soma_split_suggestions(plot=False, store_in_obj=True)
            pieces = list(whole.multi_soma_split_execution(verbose=False))
            if not pieces:
                raise LookupError("NEURD made no neuron of this mesh")
            if not self.job["geometry_only"]:
                pieces = [self.pipeline.cell_type_ax_dendr_stage(piece, mesh_decimated=self.mesh) for piece in pieces]
            for number, piece in enumerate(pieces):
                facts = {name: getattr(piece, name, None) for name in ("cell_type", "axon_limb_name", "n_synapses")}
                self.log("piece", piece=number, of=len(pieces), **facts)
        return pieces

    def proofread(self, pieces: list[Any]) -> list[Any]:
        with self.stage("auto_proof"):
            return [
                self.pipeline.auto_proof_stage(piece, mesh_decimated=self.mesh, calculate_after_proof_stats=False)
                for piece in pieces
            ]

    def add_statistics(self, piece: Any) -> None:
        """The paper saw this pass fail (H.7). The suggestions do not depend on it."""
        try:
            self.pipeline.after_auto_proof_stats(piece, store_in_obj=True)
        except Exception:
            self.log("after_statistics_failed", traceback=traceback.format_exc())

    def marker(self, tier: str) -> Path:
        """Holds the number of pieces, and is written last."""
        return self.cache / f"{tier}.count"

    def load(self, tier: str) -> list[Any]:
        """These are NEURD's pickles, which only `save` has written."""
        try:
            pieces = [
                self.vdi.load_neuron_obj(
                    segment_id=self.segment, mesh_decimated=self.mesh, directory=str(self.cache), suffix=f"_{tier}_{n}"
                )
                for n in range(int(self.marker(tier).read_text()))
            ]
        except Exception as error:
            self.log("cache", tier=tier, used=False, reason=type(error).__name__)
            return []
        self.log("cache", tier=tier, used=True)
        return pieces

    def save(self, tier: str, pieces: list[Any]) -> list[Any]:
        try:
            self.cache.mkdir(exist_ok=True)
            for number, piece in enumerate(pieces):
                self.vdi.save_neuron_obj(piece, directory=str(self.cache), suffix=f"_{tier}_{number}")
            self.marker(tier).write_text(str(len(pieces)))
        except Exception:  # Hours of work must not be lost for want of a cache.
            self.log("cache_not_saved", tier=tier, traceback=traceback.format_exc())
        return pieces


def main(argument: str) -> None:
    if argument == "check":
        print("\n" + json.dumps(check()))
        return
    path = Path(argument)
    job = json.loads(path.read_text())
    # The host stops it first, unless the host has been killed.
    signal.alarm(int(job["seconds"]) + 60)
    path.with_name("result.json").write_text(json.dumps(Run(job, path.parent).result()))


if __name__ == "__main__":
    main(sys.argv[1])
