"""Segmentations that people finished in other tools, scored beside the reviewers."""

import shutil

import h5py
import numpy as np
import pytest
import zarr
from support import cli, proofreading_study, rows, shared, write_study
from tissues import Tissue, sparse, variation

from connectomebench.core.errors import BadInputError
from connectomebench.core.workspace import Workspace
from connectomebench.proofread.decisions.votes import Decision, Decisions
from connectomebench.proofread.edits.pairs import pair_of
from connectomebench.proofread.job import ProofreadJob, volumes_of
from connectomebench.sources import load_study

TRUTH = 'proofread = "rest.npz:truth"\nitems = false\n'


def arrays(lab):
    with np.load(lab / "rest.npz") as found:
        return found["automatic"], found["truth"]


def run(lab, keys):
    cli("proofread", proofreading_study(lab, rest=keys), "--out", lab)
    return {row["person"]: float(row["vi"]) for row in rows(lab / "results/tiny/proofread/people.csv")}


def workspace(lab, keys):
    return Workspace(load_study(proofreading_study(lab, rest=keys)), lab)


@pytest.mark.slow
@pytest.mark.page
def test_people_are_scored_and_drawn_before_and_after_a_review(ranked, capsys):
    (automatic, truth), results = arrays(ranked), ranked / "results/tiny"
    numbers = np.unique(automatic, return_inverse=True)[1].astype(np.uint64)
    people = np.stack([truth, numbers.max() + 1 - numbers, np.ones_like(truth)])
    np.savez_compressed(ranked / "people.npz", all=people)
    found = run(ranked, keys := f'{TRUTH}people = "people.npz"\nchunk_voxels = 50')
    wanted = [variation(truth * (automatic > 0), person).sum() for person in people]
    assert list(found) == ["people.npz 1", "people.npz 2", "people.npz 3"]
    assert list(found.values()) == pytest.approx(wanted, abs=1e-4)
    said = f"from a VI of {wanted[1]:.3f}, 3 people reached a median of {wanted[1]:.3f}, and at best 0.000. 1 of them"
    assert said in " ".join(capsys.readouterr().out.split()) and said in (results / "report.html").read_text()
    assert (results / "figures/people-1.png").exists()

    own, join = workspace(ranked, keys), rows(results / "proofread/rest/joins.csv")[0]
    pair, volume = pair_of(join["segment_a"], join["segment_b"]), ProofreadJob(own).finished().outcomes[0].volume
    Decisions(own).add(Decision("rest", *pair, "no", "<Ana>", "2027-01-01", volume))
    assert run(ranked, keys) == found
    assert "<th>&lt;Ana&gt;</th><td>1</td>" in (results / "report.html").read_text()
    assert (results / "figures/review-1.png").exists() and not (results / "figures/people-1.png").exists()


@pytest.mark.slow
def test_a_sparse_tracing_scores_people_as_it_scores_the_start(ranked):
    automatic, truth = arrays(ranked)
    traced = sparse(Tissue({"auto": automatic, "truth": truth}, ()), cells=3)["truth"]
    np.savez(ranked / "more.npz", traced=traced, lumped=np.where(traced > 0, traced, traced.max()))
    keys = 'proofread = "more.npz:traced"\nitems = false\npeople = ["rest.npz:automatic", "more.npz:lumped"]'
    found, table = run(ranked, keys), rows(ranked / "results/tiny/proofread/vi.csv")
    start = next(float(row["vi"]) for row in table if (row["part"], row["state"]) == ("rest", "before"))
    assert found["rest.npz:automatic"] == pytest.approx(start)
    assert found["more.npz:lumped"] > 0.1  # It is right on every traced voxel, and joins all the rest to one cell.


@pytest.mark.slow
def test_a_changed_file_is_scored_again_and_an_empty_one_refused(ranked):
    (automatic, truth), keys = arrays(ranked), f'{TRUTH}people = "ana.npy"'
    np.save(ranked / "ana.npy", automatic)
    assert run(ranked, keys)["ana.npy"] > 0.1
    np.save(ranked / "ana.npy", truth.astype(np.uint16))
    assert run(ranked, keys) == {"ana.npy": 0}
    np.save(ranked / "ana.npy", np.zeros_like(truth))
    with pytest.raises(BadInputError, match="labels only 0% of the segments"):
        run(ranked, keys)
    cli("proofread", proofreading_study(ranked, rest=TRUTH), "--out", ranked)
    assert not (ranked / "results/tiny/proofread/people.csv").exists()


def test_a_stack_is_read_in_any_format_and_changes_no_key_of_its_dataset(ranked):
    stack = np.stack(arrays(ranked))
    with h5py.File(ranked / "stack.h5", "w") as file:
        file["all"] = stack
    zarr.create_array(ranked / "stack.zarr", data=stack.T.copy(), dimension_names=list("xyzc"))
    plain, recipe = (
        volumes_of(workspace(ranked, TRUTH + keys), "rest") for keys in ("", 'people = ["stack.h5", "stack.zarr"]')
    )
    read = [volume.read(recipe.layout.region) for volume in recipe.people.values()]
    assert np.array_equal(read, [*stack, *stack]) and recipe.content == plain.content
    assert ranked / "stack.h5" in recipe.paths()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f'{TRUTH}people = "small.npy"', r"people: .*small.npy has 6 x 5 x 4 voxels, and the automatic volume \d+ x"),
        (f'{TRUTH}people = "flat.npy"', "give a 3-D volume"),
        (f'{TRUTH}people = "absent.npy"', "does not exist"),
        (f'{TRUTH}people = ["flat.npy", "flat.npy"]', "names a volume twice"),
        ('people = "rest.npz:truth"', "needs a proofread volume"),
    ],
)
def test_bad_people_are_refused_before_any_work(ranked, keys, message):
    np.save(ranked / "small.npy", np.ones((3, 4, 5, 6), np.uint8))
    np.save(ranked / "flat.npy", np.ones((5, 6), np.uint8))
    with pytest.raises(BadInputError, match=message):
        volumes_of(workspace(ranked, keys), "rest").check()


@pytest.mark.slow
def test_the_people_of_the_dojo_study_get_their_known_figures(ranked, capsys):
    """The phantom's scorer saves a training. It wants its own voxel size, which changes no VI."""
    shutil.copy(ranked / "results/tiny/proofread/model.json", ranked)
    keys = {"automatic": "auto", "proofread": "truth", "people": "people"}
    volumes = "".join(f'{key} = "{shared("data/dojo/dojo.npz")}:{array}"\n' for key, array in keys.items())
    entry = f'name = "dojo"\nsource = "volumes"\nspecies = "mouse"\naxes = "zyx"\nitems = false\n{volumes}'
    rest = 'voxel_nm = { x = 32, y = 32, z = 40 }\n[proofread]\ndatasets = ["dojo"]\nmodel = "model.json"\n'
    cli("proofread", write_study(ranked, f'name = "lab"\n[[datasets]]\n{entry}{rest}'), "--out", ranked)
    assert (
        "dojo: from a VI of 1.408, 28 people reached a median of 1.485, and at best 1.086. 10 of them improved"
        in " ".join(capsys.readouterr().out.split())
    )
