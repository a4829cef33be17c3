import os
import shutil
import time

import numpy as np
from support import command, shared, write_study

from benchmarks.common import seconds, snemi_pairs, stages
from connectomebench.core.geometry import Box, Mesh
from connectomebench.core.parallel import ONE_THREAD
from connectomebench.core.records import Subject
from connectomebench.core.study import SHIPPED
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.pictures import PictureStore
from connectomebench.render.backend import choose_backend
from connectomebench.render.drawing import draw_shard
from connectomebench.render.views import CAMERAS, joint_bounds, zoomed_frame_nm
from connectomebench.sites import Shot
from connectomebench.sites.slices import draw_slices
from connectomebench.sources import load_study, source_for


def scenes(folder):
    """CPU time from stored meshes to three PNG files, each side on one thread and after one scene of warming up.

    PyVista gets our loading and cropping for free, and takes as many samples a pixel as we do: four, or one in a
    close-up. There it lets orange show through by making blue translucent.
    """
    os.environ.update(ONE_THREAD)
    choose_backend()
    for protocol in ("paper", "strict"):
        store, chosen = snemi_pairs(folder, protocol, 20)
        pictures, cropped = PictureStore(folder / "drawn"), [store.in_view(scene) for scene in chosen]
        draw_shard(store, pictures, chosen[:1])
        ours = seconds(lambda: draw_shard(store, pictures, chosen), time.process_time) / len(chosen)  # noqa: B023
        yield f"{protocol} framing, ours", f"{ours:.3f} CPU-s a scene"
        _pyvista(cropped[0], chosen[0], folder)
        theirs = np.mean([_pyvista(meshes, scene, folder) for meshes, scene in zip(cropped, chosen, strict=True)])
        yield f"{protocol} framing, PyVista", f"{theirs:.3f} CPU-s, {theirs / ours:.1f}x ours"


def _pyvista(meshes, scene, folder):
    import pyvista

    from connectomebench.render.window import SAMPLES

    started = time.process_time()
    plotter = pyvista.Plotter(off_screen=True, window_size=(1024, 1024))
    if scene.is_site:
        plotter.disable_anti_aliasing()
    else:
        plotter.enable_anti_aliasing("msaa", multi_samples=SAMPLES**2)
    for mesh, colour, opacity in zip(meshes, ("#1f77b4", "#ff7f0e"), (0.7 if scene.is_site else 1, 1), strict=True):
        surface = pyvista.PolyData.from_regular_faces(mesh.vertices_nm, mesh.faces)
        plotter.add_mesh(surface, color=colour, opacity=opacity, smooth_shading=True)
    plotter.enable_parallel_projection()
    for name, view in CAMERAS.items():
        plotter.camera_position = [np.multiply(view.looks_along, -10_000), (0, 0, 0), np.negative(view.down)]
        plotter.camera.parallel_scale = (scene.frame_nm or zoomed_frame_nm(joint_bounds(meshes), view)) / 2
        plotter.render()
        plotter.screenshot(folder / f"{name}.png", transparent_background=not scene.scale_bar)
    plotter.close()
    return time.process_time() - started


def slices(folder):
    """CPU time from the volumes to an item's two EM pictures, on the first 40 test items of each tissue of `tissue`."""
    os.environ.update(ONE_THREAD, CONNECTOMEBENCH_MIRROR=str(shared("data")))
    text = (
        (SHIPPED / "tissue.toml").read_text().split("[[solvers]]")[0].replace(', "merge-binary"]', "]\nmax_edits = 20")
    )
    command("prep", study := write_study(folder, text), "--out", folder)
    workspace = Workspace(load_study(study), folder)
    for spec in workspace.study.datasets:
        volumes = source_for(workspace, spec).offer(Subject.SPLIT).segmentation
        ids = volumes.survey.table("segments").id.to_numpy()
        shots = [
            Shot(tuple(ids.searchsorted(np.uint64(item.segments))), item.scenes[0].box, item.scenes[0].frame_nm)
            for item in workspace.load_dataset(spec).items
        ]
        taken = seconds(lambda: [draw_slices(shot, volumes.cutout(shot)) for shot in shots], time.process_time)  # noqa: B023
        yield f"an item's EM, {spec.name}", f"{taken / len(shots):.3f} CPU-s"


def crops(folder):
    """CPU time for 100 cubes of 4096 nm at seeded vertices of a neuron with 1.37 million faces.

    PyVista clips with six planes in turn, which is several times faster than its own `clip_box`.
    """
    import pyvista

    with np.load(shared("data/meshes/dense_648518346349539862.npz")) as arrays:
        mesh = Mesh.of(arrays["vertices_nm_xyz"], arrays["faces"])
    boxes = [Box.around(center, 2048) for center in np.random.default_rng(0).choice(mesh.vertices_nm, 100)]
    whole = pyvista.PolyData.from_regular_faces(mesh.vertices_nm, mesh.faces)

    def clip(box):
        part = whole
        for axis in np.eye(3):
            part = part.clip(normal=axis, origin=box.high_nm).clip(normal=-axis, origin=box.low_nm)

    ours = seconds(lambda: [mesh.crop(box) for box in boxes], time.process_time)
    theirs = seconds(lambda: [clip(box) for box in boxes], time.process_time)
    yield "100 crops", f"{ours:.2f} CPU-s, PyVista {theirs:.1f}, {theirs / ours:.0f}x ours"


def cores(folder):
    """Wall time of the whole render stage on 600 scenes, held to one core and then to two."""
    snemi_pairs(folder, "strict", 300)
    allowed, times = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        shutil.rmtree(folder / "work/snemi3d/pictures", ignore_errors=True)
        os.sched_setaffinity(0, allowed[:count])
        command("render", folder / "study.toml", "--out", folder, "--alone")
        times.append(stages(folder)["render"]["wall_s"])
    os.sched_setaffinity(0, allowed)
    yield "1 core and 2", f"{times[0]:.1f} s and {times[1]:.1f} s, {times[0] / times[1]:.2f}x"
    size = sum(path.stat().st_size for path in (folder / "work/snemi3d/pictures").rglob("*.png"))
    yield "pictures on disk", f"{size / 600 / 1e3:.0f} kB a scene"
