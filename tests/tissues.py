"""Real tissue as a lab would hand it to the proofreader, and what became of it. Tests and benchmarks share this."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from skimage.metrics import variation_of_information
from support import rows, shared, write_study

from connectomebench.proofread.edits.joining import groups_of
from connectomebench.proofread.learn import check
from connectomebench.sources.fib25 import LABELS

MOUSE_NM, FLY_NM = (18, 18, 30), (10, 10, 10)
ARRAYS = {"automatic": "auto", "proofread": "truth", "image": "em", "boundary": "boundary", "supervoxels": "parts"}


@dataclass(frozen=True, eq=False)
class Tissue:
    arrays: dict
    voxel_nm: tuple

    def __getitem__(self, name):
        return self.arrays[name]

    def replace(self, **arrays):
        return Tissue(self.arrays | arrays, self.voxel_nm)

    def each(self, change):
        return self.replace(**{name: change(array) for name, array in self.arrays.items()})

    @cached_property
    def key(self):
        return hashlib.sha256(b"".join(array.tobytes() for array in self.arrays.values())).hexdigest()[:12]

    @cached_property
    def bodies(self):
        """For each segment that has a truth, the body that holds most of it."""
        voxels = pd.DataFrame({"segment": self["auto"].ravel(), "body": self["truth"].ravel()})
        counts = voxels.query("segment > 0 and body > 0").value_counts().reset_index()
        return counts.drop_duplicates("segment").set_index("segment").body

    def entry(self, folder, name, grey=None, keys="", truth=True):
        """Its [[datasets]] entry. Each tissue has a file of its own, so no tracing reaches from one into another."""
        folder.mkdir(parents=True, exist_ok=True)
        if not (path := folder / f"{self.key}.npz").exists():
            np.savez(path, **self.arrays)
        roles = ["automatic", *["proofread"] * (truth and "truth" in self.arrays), *filter(None, [grey])]
        roles += ["supervoxels"] * ("parts" in self.arrays)
        volumes = "".join(f'{role} = "{path.name}:{ARRAYS[role]}"\n' for role in roles)
        head = f'[[datasets]]\nname = "{name}"\nsource = "volumes"\nspecies = "any"\naxes = "zyx"\nitems = false\n'
        return head + "voxel_nm = {{ x = {}, y = {}, z = {} }}\n".format(*self.voxel_nm) + f"{volumes}{keys}\n"


def snemi3d():
    labels, em = np.load(shared("data/snemi3d/snemi3d_train.npz")), np.load(shared("data/snemi3d/em.npz"))["em"]
    return Tissue({"auto": labels["auto"], "truth": labels["truth"], "em": em}, MOUSE_NM)


def fib25(folder, segments="watershed"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONNECTOMEBENCH_MIRROR", str(shared("data/fib25")))
        LABELS.provide(folder)
    labels, em = np.load(folder / "fib25.npz"), np.load(shared("data/fib25/em.npz"))["em"]
    return Tissue({"auto": labels[segments], "truth": labels["proofread"], "em": em}, FLY_NM)


def gala(part):
    arrays = np.load(shared(f"data/gala/{part}.npz"))
    return Tissue({name: array for name, array in arrays.items() if array.ndim == 3}, FLY_NM)


def neuroproof(segments):
    arrays = np.load(shared("data/neuroproof/sample.npz"))
    return Tissue({"auto": arrays[segments], "truth": arrays["truth"], "em": arrays["em"]}, FLY_NM)


def agglomerated(tissue, segments):
    """With these segments, and its own as their supervoxels."""
    return tissue.replace(auto=segments, parts=tissue["auto"])


def snemi3d_agglomerated():
    """In halves, each of which was agglomerated alone."""
    return halves(agglomerated(snemi3d(), np.load(shared("data/snemi3d/agglomerated.npz"))["agglomerated"]), "y")


def by_mean_boundary(tissue, highest):
    """Agglomerated: each two supervoxels are joined whose contact has a mean boundary value under `highest`."""
    labels, faces = tissue["auto"].astype(np.int64), []
    for axis in range(3):
        own, values = np.moveaxis(labels, axis, 0), np.moveaxis(tissue["boundary"], axis, 0)
        is_face = own[1:] != own[:-1]
        one, other = np.sort([own[1:][is_face], own[:-1][is_face]], axis=0)
        faces.append(pd.DataFrame({"one": one, "other": other, "value": np.maximum(values[1:], values[:-1])[is_face]}))
    means = pd.concat(faces).groupby(["one", "other"], as_index=False).value.mean()
    groups = groups_of(labels.max() + 1, means.query(f"one > 0 and value < {highest}")[["one", "other"]].to_numpy())
    return agglomerated(tissue, groups[labels])


def dojo():
    """At SNEMI3D's voxel size. It lies in that volume's first half in y."""
    arrays = np.load(shared("data/dojo/dojo.npz"))
    return Tissue({name: arrays[name][:, 1::3, 1::3] for name in ("auto", "truth", "em")}, MOUSE_NM)


def halves(tissue, axis):
    along = "zyx".index(axis)
    middle = tissue["auto"].shape[along] // 2
    return [tissue.each(lambda array, n=n: np.split(array, [middle], along)[n]) for n in range(2)]


def with_margin(tissue):
    return tissue.each(lambda array: np.pad(array, ((0, 0), (0, 0), (0, array.shape[2] * 13 // 100))))


def blackened(tissue):
    em = tissue["em"].copy()
    em[..., : em.shape[2] // 5] = 0
    return tissue.replace(em=em)


def slipped(tissue, part, axis):
    em = tissue["em"].copy()
    em[part] = np.roll(em[part], 8, axis)
    return tissue.replace(em=em)


def sparse(tissue, cells):
    """With only its largest cells traced, by merging whole segments."""
    bodies = tissue.bodies.reindex(tissue["auto"].ravel(), fill_value=0)
    largest = bodies[bodies > 0].value_counts().index[:cells]
    return tissue.replace(truth=bodies.where(bodies.isin(largest), 0).to_numpy().reshape(tissue["auto"].shape))


def write_lab(folder, train, target, grey=None, keys="", box=""):
    """Without `train`, it takes the folder's model.json. `box` is the part of `train` that is traced."""
    scorer = 'train_on = ["train"]' if train else 'model = "model.json"'
    traced = train.entry(folder, "train", grey, f"{keys}\n{box and f'box = {box}'}") if train else ""
    entries = traced + target.entry(folder, "target", grey, keys)
    return write_study(folder, f'name = "lab"\n{entries}[proofread]\ndatasets = ["target"]\n{scorer}\n')


def write_untrained_lab(folder, target, species, grey=None):
    entry = target.entry(folder, "target", grey).replace('species = "any"', f'species = "{species}"')
    return write_study(folder, f'name = "lab"\n{entry}[proofread]\ndatasets = ["target"]\n')


def handed(out, name, dataset="target"):
    return rows(out / f"results/lab/proofread/{dataset}/{name}.csv")


def neurons(out, dataset="target"):
    return {int(row["segment_id"]): int(row["neuron_id"]) for row in handed(out, "mapping", dataset)}


def variation(truth, labels):
    """Its split part and its merge part."""
    known = (truth > 0) & (labels > 0)
    return variation_of_information(*(np.unique(a[known], return_inverse=True)[1] for a in (truth, labels)))


@dataclass(frozen=True)
class Run:
    before: np.ndarray
    after: np.ndarray
    judged: int
    wrong: int

    @property
    def lowered(self):
        return 1 - self.after.sum() / self.before.sum()

    @property
    def merged(self):
        return self.after[1] - self.before[1]

    @property
    def wrong_share(self):
        return self.wrong / max(1, self.judged)


def measured(out, target):
    mapping, (ids, numbers) = neurons(out), np.unique(target["auto"], return_inverse=True)
    joined = np.array([mapping.get(segment, segment) for segment in ids.tolist()])[numbers]
    accepted = [join for join in handed(out, "joins") if join["accepted"] == "True"]
    one, other = (target.bodies.reindex([int(join[f"segment_{end}"]) for join in accepted]).to_numpy() for end in "ab")
    is_judged = ~np.isnan(one + other)
    figures = (variation(target["truth"], labels) for labels in (target["auto"], joined))
    return Run(*figures, int(is_judged.sum()), int((one != other)[is_judged].sum()))


def after_cuts(out, target):
    """The target's voxels, each with the neuron that supervoxels.csv gives it."""
    neuron = {int(row["supervoxel_id"]): int(row["neuron_id"]) for row in handed(out, "supervoxels")}
    ids, numbers = np.unique(target["parts"], return_inverse=True)
    return np.array([neuron.get(supervoxel, 0) for supervoxel in ids.tolist()], np.uint64)[numbers]


def judged_cuts(out, target):
    """The rows of cuts.csv whose two sides have a truth, each with whether their main bodies differ."""
    voxels = pd.DataFrame({"part": target["parts"].ravel(), "body": target["truth"].ravel()})
    counts, found = voxels.query("body > 0").value_counts().reset_index(), []
    for cut in handed(out, "cuts"):
        sides = (counts[counts.part.isin(map(int, cut[f"{end}_supervoxels"].split()))] for end in "ab")
        one, other = (side.groupby("body")["count"].sum() for side in sides)
        if len(one) and len(other):
            found.append((cut, one.idxmax() != other.idxmax()))
    return found


def judged_proposals(out, target):
    """For the rows of cuts.csv with a truth at the points of both sides: whether the deepest lie in two bodies."""
    found = []
    for cut in handed(out, "cuts"):
        sides = (np.array(json.loads(cut[f"{end}_points_nm"])) // target.voxel_nm for end in "ab")
        one, other = (np.trim_zeros(target["truth"][tuple(side.astype(int).T[::-1])]) for side in sides)
        if len(one) and len(other):
            found.append(one[0] != other[0])
    return found


def simulated_check(result, bodies, seed):
    """Another draw of the check, answered by the truth, and the true precision of the joins that it speaks of."""
    joins = result.ranked.joins
    one, other = (bodies.reindex(joins[f"segment_{end}"]).to_numpy() for end in "ab")
    joins = joins.assign(
        is_right=one == other, is_unknown=np.isnan(one + other), segment_a=joins.segment_a + (seed << 32)
    )
    eligible = check.drawn(joins, joins.level > 0).query("draw >= 0")
    sample = check.sample(eligible, eligible.is_unknown)
    found = check.checked(eligible, len(sample), sample.is_right.to_dict(), result.done.wanted)
    meant = eligible[(eligible.level >= found.threshold) | (found.threshold > 1)]
    return found, meant.is_right[~meant.is_unknown].mean()
