import numpy as np
import pytest
from geometry_baseline.features import features
from support import TINY, TISSUE, cli, items, scores, solver, write_study

from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study


@pytest.mark.parametrize("task", ["split-binary", "merge-binary", "segment-type"])
def test_features_do_not_depend_on_where_the_box_lies(drawn, task):
    store, changed = Workspace(load_study(drawn / "study.toml"), drawn).meshes, []
    for item in items(drawn / "study.toml", drawn, task)[:4]:
        meshes = store.in_view(item.scenes[0])
        here, there = (
            features(item.task.subject, [mesh.moved(shift) for mesh in meshes]) for shift in (0, (512, -1024, 256))
        )
        changed.append(~np.isclose(here, there, atol=0.05))
        assert len(set(here)) > 10
    assert np.sum(changed) <= 1, "rounding may tip one point over a threshold, but not in scene after scene"


def test_it_trains_on_one_dataset_and_is_tested_on_another(lab):
    entries = TISSUE.replace('"tissue"', '"other"') + solver(
        "geometry", train_on="tissue", datasets=["other"], tasks=["split-choice"]
    )
    cli("reproduce", write_study(lab, TINY + entries), "--out", lab, "--datasets", "other", "--tasks", "split-choice")
    (row,) = scores(lab).values()
    assert (row["value"], row["n"]) == ("1.0", "8"), "both hold the same tissue, so it has seen every answer"
