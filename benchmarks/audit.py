"""What `strict` gives away on real tissue and the large phantom, and how much its pictures show."""

from collections import Counter

import numpy as np
from PIL import Image
from support import command, datasets, scores, shared, write_study

from connectomebench.core.records import SLICES, VIEWS, YES
from connectomebench.core.workspace import Workspace
from connectomebench.scoring.intervals import Interval, bootstrap
from connectomebench.sites.slices import GREYS, OUTSIDE, STACK_PX, TITLE_PX
from connectomebench.solvers.probes import PositionOnly
from connectomebench.sources import load_study
from connectomebench.tasks.colours import tints
from connectomebench.tasks.splits import Separation

EDITS = 150
LEAST_PIXELS = 1000
VEILED_BLUE = 25
"""Orange has more than this in its blue channel only where it shows through the blue piece."""
FLY = """files_from = "fib25"
proofread = "fib25.npz:proofread"
voxel_nm = { x = 10, y = 10, z = 10 }
min_piece_um3 = 0.001"""


def audit_study(folder, edits=EDITS):
    mouse, fly = shared("data/snemi3d"), f'{FLY}\nimage = "{shared("data/fib25/em.npz")}:em"'
    entries = {
        ("snemi3d", "mouse"): f'automatic = "{mouse}/snemi3d_train.npz:auto"\nimage = "{mouse}/em.npz:em"\n'
        f'proofread = "{mouse}/snemi3d_train.npz:truth"\nvoxel_nm = {{ x = 18, y = 18, z = 30 }}',
        ("watershed", "fly"): f'{fly}\nautomatic = "fib25.npz:watershed"',
        ("flood-filling", "fly"): f'{fly}\nautomatic = "fib25.npz:flood_filling"\ngrow_voxels = 2',
        ("phantom", "mouse"): 'synthetic = true\nfiles_from = "phantom"\nautomatic = "tissue.npz:automatic"\n'
        'proofread = "tissue.npz:proofread"\nimage = "em.npy"\nvoxel_nm = { x = 32, y = 32, z = 40 }\n'
        "min_piece_um3 = 0.01",
    }
    text = f'name = "audit"\nmax_edits = {edits}\n'
    for (name, species), keys in entries.items():
        text += f'[[datasets]]\nname = "{name}"\nspecies = "{species}"\nsource = "volumes"\naxes = "zyx"\n{keys}\n'
    return write_study(folder, text + '[[solvers]]\nkind = "constant"\n', "audit.toml")


def audit(folder):
    """Every probe, then cues that no probe sees, then the pictures' content."""
    study = audit_study(folder)
    command("reproduce", study, "--out", folder, CONNECTOMEBENCH_MIRROR=shared("data/fib25"))
    for (dataset, task, name, _), row in scores(folder, "audit").items():
        if row["ci_low"]:
            found = Interval(*(float(row[key]) for key in ("value", "ci_low", "ci_high")))
            yield f"{dataset}, {task}, {name}", _figure(found, row["n"])
    for dataset in datasets(study, folder):
        yield from other_cues(Workspace(load_study(study), folder), dataset)


def other_cues(workspace, dataset):
    edits_showing = Counter(segment for _, segment in {(i.edit, s) for i in dataset.items for s in i.segments})
    for task in ("split-binary", "merge-binary"):
        items = [item for item in dataset.items if item.task == task]
        measured = {item.id: _measured(workspace, item, edits_showing) for item in items}
        pixels = np.array([cues.pop("pixels") for cues in measured.values()])
        for cue in measured[items[0].id]:
            found = _learned(items, {name: cues[cue] for name, cues in measured.items()})
            yield f"{dataset.name}, {task}, {cue}", _figure(found, len(items))
        yield f"{dataset.name}, {task}, median share drawn", f"{np.median(pixels.sum(axis=2)) / 1024**2:.1%}"
        if task == "split-binary":
            least = np.sort(pixels, axis=1)[:, 1].min(axis=1)
            figure = f"{least.min()} at least; {np.sum(least < LEAST_PIXELS)} items under {LEAST_PIXELS}"
            yield f"{dataset.name}, {task}, each piece's pixels in two views", figure


def _measured(workspace, item, edits_showing):
    (scene,), paths = item.scenes, workspace.picture_paths(item.scenes[0])
    pixels, veiled = [], []
    for picture in (Image.open(paths[view]).convert("RGBA") for view in VIEWS):
        blue, orange = tints(picture)
        pixels.append([np.count_nonzero(blue), np.count_nonzero(orange)])
        veiled.append(np.count_nonzero(orange & (np.asarray(picture)[..., 2] > VEILED_BLUE)) / (pixels[-1][1] + 1))
    planes, stack = (np.asarray(Image.open(paths[view])) for view in SLICES)
    panels = [*np.array_split(planes[TITLE_PX:], 3, axis=1), *np.array_split(stack[TITLE_PX:], 5, axis=1)]
    shares = np.array([np.bincount(panel.ravel() // GREYS, minlength=4) / panel.size for panel in panels])
    greys = planes[TITLE_PX:][planes[TITLE_PX:] < OUTSIDE * GREYS] % GREYS
    return {
        "pixels": pixels,
        "frame": [scene.frame_nm],
        "axis of the stack": stack[:TITLE_PX, : STACK_PX // 10].mean(axis=0),
        "share outside the volume": shares[:, OUTSIDE],
        "contrast": [greys.mean(), greys.std(), np.mean(greys == 0), np.mean(greys == GREYS - 1)],
        "size of the files": np.log([path.stat().st_size for path in paths.values()]),
        "tinted areas": np.log(shares[:, 1:OUTSIDE].ravel() + 1e-3),
        "orange that shows through": veiled,
        "edits that show its segments": [edits_showing[segment] for segment in item.segments],
        "blue's surface at the centre": list(_near_centre(workspace.meshes.in_view(scene)[0], scene.frame_nm)),
    }


def _near_centre(mesh, frame_nm):
    """How much of it lies there, and how much to one side, which tells a stump or a socket from a flank."""
    for radius_nm in (frame_nm / 8, frame_nm / 4):
        areas_nm2 = mesh.vertex_areas_nm2 * (mesh.distances_nm((0, 0, 0)) <= radius_nm)
        area_nm2 = areas_nm2.sum() + radius_nm**2 / 10
        yield np.log(area_nm2 / radius_nm**2)
        yield np.linalg.norm(areas_nm2 @ mesh.vertices_nm) / area_nm2 / radius_nm


def _learned(items, features):
    """The accuracy of the probes' own learner, on the same folds."""
    right, neurons = [], []
    for split in Separation(items).splits(seed=0):
        model = PositionOnly().classifier(seed=0)
        model.fit([features[item.id] for item in split.train], [item.answer == YES for item in split.train])
        guesses = model.predict([features[item.id] for item in split.test])
        right += [[guess == (item.answer == YES), 1] for guess, item in zip(guesses, split.test, strict=True)]
        neurons += [item.neuron for item in split.test]
    return bootstrap(np.array(right, float), neurons, lambda sums: {"right": sums[:, 0] / sums[:, 1]}, 0)["right"]


def _figure(found, count):
    return f"{found}, n = {count}" + (", over chance" if found.is_clearly_over(0.5) else "")
