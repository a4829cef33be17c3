"""The files of `files_from = "fib25"` and `"snemi3d"`, from a stand-in for their public homes and from mirrors."""

import hashlib
import io
import shutil
from dataclasses import replace
from functools import partial
from threading import Barrier

import numpy as np
import pytest
from PIL import Image
from standins.files import Files
from standins.server import Response
from support import shared, write_study

from connectomebench import prep
from connectomebench.core import retries
from connectomebench.core.errors import BadInputError, UnavailableError
from connectomebench.core.workspace import Workspace
from connectomebench.sources import downloads, fib25, load_study, snemi3d, source_for
from connectomebench.sources.downloads import MIRROR, Download, Original, read_slice
from connectomebench.sources.source import DOWNLOADS

STACK = np.random.default_rng(0).integers(0, 256, (24, 8, 8), np.uint8)
SMALL = Download(
    "em.npz",
    STACK.shape,
    {"em": hashlib.sha256(STACK.tobytes()).hexdigest()},
    [Original("lab/slices", f"{z}.png") for z in range(len(STACK))],
    lambda paths: {"em": np.stack([read_slice(path, 8) for path in paths])},
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv(MIRROR, raising=False)
    monkeypatch.setattr(downloads, "persist", partial(retries.persist, sleep=lambda _: None))
    with Files(tmp_path / "home") as server:
        monkeypatch.setattr(downloads, "HOST", server.url)
        yield server


def place(home, original):
    (home.folder / original.place).mkdir(parents=True, exist_ok=True)
    return home.folder / original.place / original.name


def publish(home, download, slices):
    for original, grey in zip(download.originals, slices, strict=True):
        Image.fromarray(grey).save(place(home, original), compress_level=1)


def em_in(folder):
    return np.load(folder / "em.npz")["em"]


def png(grey):
    Image.fromarray(grey).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_several_files_come_at_a_time(home, tmp_path):
    publish(home, SMALL, STACK)
    together = Barrier(downloads.AT_ONCE, timeout=20)
    home.intercept = lambda request: together.wait() and None
    SMALL.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), STACK) and home.most_in_flight == downloads.AT_ONCE


def test_a_broken_download_continues_with_what_is_missing(home, tmp_path):
    publish(home, SMALL, STACK)
    home.intercept = lambda request: request.path.endswith("/23.png") and Response(png(STACK[23]), cut_short=True)
    with pytest.raises(UnavailableError, match=rf"23\.png.*0\.png to 23\.png.*{MIRROR}"):
        SMALL.provide(tmp_path / "out")
    assert not (tmp_path / "out/em.npz").exists()
    home.intercept = lambda request: None
    SMALL.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), STACK) and home.calls["file"] == len(STACK)


@pytest.mark.parametrize(
    ("sent", "said"), [(b"<html>Sign in", "no picture"), (png(STACK[0]), "checksum"), (png(STACK[0, :4]), "8 x 8")]
)
def test_a_wrong_slice_is_refused_and_not_kept(home, tmp_path, sent, said):
    publish(home, SMALL, STACK)
    home.intercept = lambda request: request.path.endswith("/5.png") and Response(sent)
    with pytest.raises(UnavailableError, match=said):
        SMALL.provide(tmp_path / "out")
    home.intercept = lambda request: None
    SMALL.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), STACK)


def test_a_mirror_gives_the_array_with_the_right_checksum_among_others_of_its_name(home, tmp_path, monkeypatch):
    others = (STACK[::-1], STACK.reshape(8, 24, 8), STACK.view(np.int8), np.array([{}]))
    for name, array in zip("abcde", (*others, STACK), strict=True):
        (tmp_path / "mirror" / name).mkdir(parents=True)
        np.savez(tmp_path / "mirror" / name / "em.npz", em=array)
    (tmp_path / "mirror/em.npz").write_text("no archive")
    monkeypatch.setenv(MIRROR, str(tmp_path / "mirror"))
    SMALL.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), STACK) and not home.calls


def test_only_what_a_mirror_lacks_is_downloaded(home, tmp_path, monkeypatch):
    publish(home, SMALL, STACK)
    mirror = shutil.copytree(home.folder, tmp_path / "mirror")
    (mirror / "lab/slices/7.png").unlink()
    monkeypatch.setenv(MIRROR, str(mirror))
    SMALL.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), STACK) and home.calls["file"] == 1
    place(home, SMALL.originals[7]).unlink()
    with pytest.raises(UnavailableError, match=r"lacks 7\.png.*HTTP 404"):
        SMALL.provide(tmp_path / "again")


def test_a_faulty_mirror_is_named_and_left_as_it_is(home, tmp_path, monkeypatch):
    publish(home, SMALL, STACK[::-1])
    monkeypatch.setenv(MIRROR, str(home.folder))
    with pytest.raises(BadInputError, match=r"checksum.*home"):
        SMALL.provide(tmp_path / "out")
    assert len(list(home.folder.rglob("*.png"))) == len(STACK)
    (home.folder / "groundtruth.h5.gz").write_text("not it")
    with pytest.raises(BadInputError, match=r"groundtruth\.h5\.gz.*checksum"):
        fib25.LABELS.provide(tmp_path / "out")
    monkeypatch.setenv(MIRROR, str(tmp_path / "typo"))
    with pytest.raises(BadInputError, match="typo, which is no folder"):
        SMALL.provide(tmp_path / "out")


def test_a_file_with_another_checksum_is_never_read(home, tmp_path):
    for original in snemi3d.LABELS.originals:
        place(home, original).write_text("not it")
    with pytest.raises(UnavailableError, match="published checksum"):
        snemi3d.LABELS.provide(tmp_path / "out")


def sources_of(folder, *datasets):
    entry = '[[datasets]]\nname = "d{}"\nsource = "volumes"\nspecies = "fly"\nfiles_from = "fib25"\n{}\n'
    entries = "".join(entry.format(number, keys) for number, keys in enumerate(datasets))
    workspace = Workspace(load_study(write_study(folder, f'name = "tiny"\n{entries}')), folder)
    return [source_for(workspace, spec) for spec in workspace.study.datasets]


def test_datasets_share_a_download_and_get_only_the_files_that_they_name(home, tmp_path, monkeypatch):
    publish(home, SMALL, STACK)
    labels = replace(SMALL, name="fib25.npz", originals=SMALL.originals[:1], convert=lambda _: {"em": STACK})
    monkeypatch.setitem(DOWNLOADS, "fib25", (labels, SMALL))
    plain = 'automatic = "fib25.npz:em"'
    older, one, other, wrong = sources_of(
        tmp_path, plain, *[f'{plain}\nimage = "em.npz:em"'] * 2, 'automatic = "x.npz"'
    )
    older.provide_files()
    assert home.calls["file"] == 1 and not (older.folder / "em.npz").exists()
    assert prep.current_dataset(one.workspace, one.spec, set()) is None
    one.provide_files()
    other.provide_files()
    assert home.calls["file"] == len(STACK) and np.array_equal(em_in(other.folder), STACK)
    with pytest.raises(BadInputError, match=r"x\.npz.*gives fib25\.npz and em\.npz"):
        wrong.provide_files()


def test_the_real_first_slices_give_the_first_planes():
    fly, mouse = shared("data/fib25"), shared("data/snemi3d")
    assert np.array_equal(read_slice(fly / fib25.EM.originals[0].name, fib25.SIDE), em_in(fly)[0])
    first = read_slice(mouse / "originals" / snemi3d.EM.originals[0].name, snemi3d.SLICE_PX)
    assert np.array_equal(snemi3d.binned(first), em_in(mouse)[0])


@pytest.mark.slow
def test_the_mouse_comes_from_its_home(home, tmp_path):
    mouse = shared("data/snemi3d")
    for original in snemi3d.LABELS.originals:
        shutil.copy(mouse / "originals" / original.name, place(home, original))
    publish(home, snemi3d.EM, (np.pad(grey.repeat(3, 0).repeat(3, 1), (12, 13)) for grey in em_in(mouse)))
    for download in (snemi3d.LABELS, snemi3d.EM):
        download.provide(tmp_path / "out")
    made, known = np.load(tmp_path / "out/snemi3d.npz"), np.load(mouse / "snemi3d_train.npz")
    assert np.array_equal(made["automatic"], known["auto"]) and np.array_equal(made["proofread"], known["truth"])
    assert np.array_equal(em_in(tmp_path / "out"), em_in(mouse))


@pytest.mark.slow
def test_the_flys_em_comes_from_its_home(home, tmp_path):
    publish(home, fib25.EM, em_in(shared("data/fib25")))
    fib25.EM.provide(tmp_path / "out")
    assert np.array_equal(em_in(tmp_path / "out"), em_in(shared("data/fib25")))


@pytest.mark.slow
def test_one_mirror_serves_both_tissues(home, tmp_path, monkeypatch):
    monkeypatch.setenv(MIRROR, str(shared("data/snemi3d").parent))
    for tissue, name in ((fib25, "fib25"), (snemi3d, "snemi3d")):
        tissue.LABELS.provide(tmp_path / name)
        tissue.EM.provide(tmp_path / name)
        assert np.array_equal(em_in(tmp_path / name), em_in(shared(f"data/{name}")))
    assert np.load(tmp_path / "fib25/fib25.npz")["watershed"].shape == (250, 250, 250) and not home.calls
