from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import TINY, cli, scores, solver, write_study
from trimesh.creation import icosphere

from connectomebench.core.geometry import Box, Mesh
from connectomebench.core.records import Task
from connectomebench.core.workspace import Workspace
from connectomebench.core.workspace.stores import Cache
from connectomebench.evaluate.identity import identity_of
from connectomebench.solvers.local.model import OpenModel
from connectomebench.solvers.probes import BlueOnly, OrangeOnly, RepeatsOnly
from connectomebench.solvers.registry import PROBES
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Option, Picture, Question

AUDITED = TINY.replace("audit = false\n", "")


def test_the_probes_run_unasked_whichever_solvers_are_selected(lab):
    study = write_study(lab, AUDITED + solver("constant"))
    cli("reproduce", study, "--out", lab, "--solvers", "constant", "--tasks", "merge-binary")
    ran = {name for (_, _, name, _), row in scores(lab).items() if row["n"] == "16"}
    assert ran == {"constant", *PROBES} - {"blue-only", "orange-only"}, "one piece of a merge item is all of it"


def planted(probe, folder, pieces):
    """The probe's features of 8 questions, each with the two balls that `pieces` gives as radius and place."""

    def question(number):
        centre_nm, spheres = (100.0 * number, 0.0, 0.0), [(icosphere(2, radius), y) for radius, y in pieces(number)]
        meshes = tuple(Mesh.of(s.vertices + np.subtract((0, y, 0), centre_nm), s.faces) for s, y in spheres)
        return Question(
            Task.SPLIT_BINARY, "", (Option((Picture("top", str(number), bytes),), lambda: meshes, centre_nm),)
        )

    return probe.features(list(map(question, range(8))), SimpleNamespace(cache=Cache(folder / "cache.sqlite")))


def test_a_probe_of_one_piece_is_blind_to_the_other(tmp_path):
    for probe, is_blind in ((BlueOnly(), True), (OrangeOnly(), False)):
        folders = (tmp_path / f"{probe.colour}{radius}" for radius in (100, 900))
        small, large = (planted(probe, next(folders), lambda _, r=r: [(500, 0), (r, 600)]) for r in (100, 900))
        assert np.array_equal(small, large) == is_blind


def test_a_segment_is_known_again_under_another_centre_and_colour(tmp_path):
    def pieces(number):
        return [(300, 0) if number == 7 else (500 + number, 0), (300, 0) if number < 3 else (100 + number, 0)]

    as_blue, as_orange = np.expm1(planted(RepeatsOnly(), tmp_path, pieces)).round()[:, -2:].T
    assert (as_blue.tolist(), as_orange.tolist()) == ([1, 1, 1, 0, 0, 0, 0, 0], [3, 3, 3, 1, 1, 1, 1, 1])


@pytest.mark.slow
def test_a_planted_leak_is_found_and_announced(lab, capsys):
    """Each wrong option's box is moved off its contact, as under the paper's protocol."""
    study = write_study(lab, AUDITED.replace("max_edits = 8", 'max_edits = 24\ntasks = ["split-binary"]'))
    write_study(lab, study.read_text().partition('[[datasets]]\nname = "objects"')[0])
    cli("prep", study, "--out", lab)
    workspace = Workspace(load_study(study), lab)
    dataset = workspace.load_dataset(workspace.study.datasets[0])

    def off_centre(item):
        (scene,) = item.scenes
        box = Box.around(tuple(at + 150 for at in scene.box.center_nm), scene.box.size_nm[0] / 2)
        return replace(item, scenes=(replace(scene, box=box),))

    leaky = tuple(item if item.answer == "1" else off_centre(item) for item in dataset.items)
    workspace.save_dataset(replace(dataset, items=leaky))
    cli("reproduce", study, "--out", lab)
    found = {name: float(row["value"]) for (_, _, name, _), row in scores(lab).items()}
    assert found["staging-only"] > 0.9 and found["text-only"] == 0.5
    assert "split-binary: staging-only scores" in capsys.readouterr().out


def test_a_local_model_is_known_by_its_content_and_not_its_path(lab):
    workspace = Workspace(load_study(lab / "study.toml"), lab)
    for name, weights in (("one", "trained"), ("moved", "trained"), ("other", "trained on")):
        write_study(lab / name, weights, "model.safetensors")

    def identity(name):
        return identity_of(SimpleNamespace(solver=OpenModel(model=str(lab / name))), workspace)

    first = identity("one")
    assert first == identity("moved") != identity("other")
    write_study(lab / "one", "trained on", "model.safetensors")
    assert identity("one") == identity("other") != first
