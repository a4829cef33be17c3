from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import TINY, cli, scores, solver, write_study

from connectomebench.core.geometry import Box
from connectomebench.core.workspace import Workspace
from connectomebench.evaluate.identity import identity_of
from connectomebench.solvers.local.model import OpenModel
from connectomebench.solvers.registry import PROBES
from connectomebench.sources import load_study

AUDITED = TINY.replace("audit = false\n", "")


def test_the_probes_run_unasked_whichever_solvers_are_selected(lab):
    study = write_study(lab, AUDITED + solver("constant"))
    cli("reproduce", study, "--out", lab, "--solvers", "constant", "--tasks", "merge-binary")
    assert {name for (_, _, name, _), row in scores(lab).items() if row["n"] == "16"} == {"constant", *PROBES}


@pytest.mark.slow
def test_a_planted_leak_is_found_and_announced(lab, capsys):
    """Each wrong option's box is moved off its contact, as under the paper's protocol."""
    study = write_study(lab, AUDITED.replace("max_edits = 8", 'max_edits = 24\ntasks = ["split-binary"]'))
    write_study(lab, study.read_text().partition('[[datasets]]\nname = "objects"')[0])
    cli("prep", study, "--out", lab)
    workspace = Workspace(load_study(study), lab)
    dataset = workspace.load_dataset(workspace.study.datasets[0])

    def off_centre(item):
        x, y, z = item.scenes[0].box.center_nm
        return replace(item, scenes=(replace(item.scenes[0], box=Box.around((x + 300, y + 300, z + 300), 2048)),))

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
