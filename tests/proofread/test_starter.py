"""A lab with no proofread box, on real tissue."""

import numpy as np
import pytest
import tissues
from support import cli, shared

from connectomebench.core.workspace import Workspace
from connectomebench.proofread.job import volumes_of
from connectomebench.proofread.starter import public_tissue
from connectomebench.sources import load_study


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    monkeypatch.setenv("CONNECTOMEBENCH_MIRROR", str(shared("data")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("species", "voxel_nm", "name", "trained_nm", "shape"),
    [
        ("Mouse", (4, 4, 60), "tissue-mouse", (18, 18, 60), (333, 333, 44)),
        ("newt", (8, 8, 20), "tissue-fly", (10, 10, 20), (250, 250, 125)),
    ],
)
def test_the_public_volume_is_the_likest_and_no_finer_than_the_labs(
    tmp_path, species, voxel_nm, name, trained_nm, shape
):
    target = tissues.Tissue({"auto": np.arange(8).reshape(2, 2, 2)}, voxel_nm)
    workspace = Workspace(load_study(tissues.write_untrained_lab(tmp_path, target, species)), tmp_path)
    public = public_tissue(volumes_of(workspace, "target"), has_image=False)
    assert (public.spec.name, public.layout.voxel_nm, tuple(public.layout.region.shape)) == (name, trained_nm, shape)


@pytest.mark.slow
@pytest.mark.page
def test_nothing_is_cut_or_joined_before_the_check(tmp_path):
    """Its voxels are coarse, so that training is quick."""
    gala = tissues.gala("test")
    coarse = tissues.agglomerated(gala, gala["gala_1ch"]).each(lambda array: array[1::3, 1::3, 1::3])
    target = tissues.Tissue(coarse.arrays, (30, 30, 30))
    cli("proofread", tissues.write_untrained_lab(tmp_path, target, "fly", "image"), "--out", tmp_path)
    for kind in ("joins", "cuts"):
        assert {row["accepted"] for row in tissues.handed(tmp_path, kind)} == {"False"}
    assert not tissues.handed(tmp_path, "mapping")
    page = (tmp_path / "results/lab/report.html").read_text()
    assert "No gain can be forecast, nor when to stop, since the scorer learned from public tissue" in page
