"""`make baseline-neurd` in real containers, with a stand-in for the vendor's image and for NEURD."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from standins.cave import TOKEN, Cave, dataset
from standins.neurd_checkout import SEGMENT, SOURCE, recorded, write_checkout
from support import ROOT, make, need, rows, shared, wait_until, write_study

from connectomebench.core.geometry import Mesh
from connectomebench.sources.mesh_files import read_mesh, write_mesh

BASE = "neurd-standin"
CUT, FAR_END = "1450584,621890,1099385", "1508590,581024,1043101"
HEADER = "event_id,segment_id,x_nm,y_nm,z_nm,file,synapses\n"


@pytest.fixture
def environment(engine, build, tmp_path):
    if not engine.images.list(BASE):
        need(shutil.which("micromamba"), "micromamba is needed to fetch Python 3.8")
        context = shutil.copytree(SOURCE, tmp_path / "base")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", context / "python", "-c", "conda-forge", "python=3.8", "pip"],
            check=True,
        )
        build(BASE, context)
    failing = {"1": "crash", "2": "hang", "3": "greed"}
    return {"NEURD_BASE": BASE, "NEURD_CHECKOUT": str(write_checkout(tmp_path / "NEURD", **failing)), "NETWORK": "host"}


def run(folder, settings, environment, more="", **options):
    study = write_study(folder, f'name = "tiny"\n{more}\n[neurd]\n{settings}')
    said = make("baseline-neurd", f"STUDY={study}", f"OUT={folder}", **environment, **options)
    return said if options.get("code") else json.loads((folder / "results/tiny/neurd.json").read_text())


def toy_events(folder, segments):
    write_mesh(folder / "toy.off", Mesh.of(np.eye(3) * 100, [(0, 1, 2)]))
    (folder / "events.csv").write_text(HEADER + "".join(f"e{n},{n},0,0,0,toy.off,\n" for n in segments))
    return 'events = "events.csv"\ngeometry_only = true\nmemory_gb = 0.3\n'


def test_the_real_mesh_with_its_real_synapses_from_a_linked_folder(environment, tmp_path):
    (tmp_path / "linked").symlink_to(shared("data"))
    files = f"linked/meshes/{SEGMENT}.off,linked/neurd/{SEGMENT}_synapses.csv"
    (tmp_path / "events.csv").write_text(f"{HEADER}cut,{SEGMENT},{CUT},{files}\nend,{SEGMENT},{FAR_END},{files}\n")
    found = run(tmp_path, 'events = "events.csv"\nmemory_gb = 2', environment)
    assert [(e["suggestions"], e["detected"], e["had_named_product"]) for e in found["events"]] == [
        (23, True, False),
        (23, False, False),
    ]
    assert found["hit_rate"]["value"] == 0.5 and 0 < found["hit_rate"]["chance"] < 0.2
    assert all("fake NEURD" in row["stand_in"] for row in rows(tmp_path / "results/tiny/neurd.csv"))
    assert "Not real results" in (tmp_path / "results/tiny/report.html").read_text()
    assert f"neurd-{SEGMENT}" in {row["stage"] for row in rows(tmp_path / "telemetry/tiny/stages.csv")}


def test_nucleus_backed_merge_errors_from_cave(environment, phantom, tmp_path):
    with (
        np.load(phantom / "tissue.npz") as arrays,
        Cave.replaying(arrays["automatic"], arrays["proofread"], (32, 32, 40), 0.01) as cave,
    ):
        entry = f'tasks = ["merge-binary"]\nmax_edits = 5\n{dataset(cave)}'
        found = run(tmp_path, 'dataset = "cave"\nmemory_gb = 1\nparallel = 2', environment, entry, CAVE_TOKEN=TOKEN)
    assert 0 < len(found["events"]) < 5 and "stand-in for CAVE" in found["stand_in"]
    assert all(event["status"] == "ok" and int(event["event"].removeprefix("cut-")) % 2 for event in found["events"])
    for table in tmp_path.glob("work/tiny/neurd/inputs/*/synapses.csv"):
        assert [row["prepost"] for row in rows(table)] == ["presyn", "postsyn"], (
            "both lay on the segment before its cut"
        )


def test_a_crash_a_time_out_and_an_out_of_memory_kill_cost_one_segment_each(environment, tmp_path):
    found = run(tmp_path, toy_events(tmp_path, "1234") + "hours = 0.005\nparallel = 2", environment)
    assert [(e["status"], e["detected"]) for e in found["events"]] == [
        ("crashed", None),
        ("timed out", None),
        ("out of memory", None),
        ("ok", False),
    ]
    assert found["finished"] == 1 and any(
        row["stage"] == "neurd-2" for row in rows(tmp_path / "telemetry/tiny/samples.csv")
    )


def test_a_killed_run_resumes_and_removes_what_it_left(engine, environment, tmp_path):
    settings = toy_events(tmp_path, "42")
    study = write_study(tmp_path, f'name = "tiny"\n[neurd]\n{settings}')
    arguments = ["make", "baseline-neurd", f"STUDY={study}", f"OUT={tmp_path}"]
    process = subprocess.Popen(arguments, cwd=ROOT, env=os.environ | environment, start_new_session=True)
    wait_until(lambda: any(tmp_path.glob("work/tiny/neurd/runs/2-*/cache/pre.count")), process)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    (left,) = engine.containers.list(filters={"label": "connectomebench.neurd"})
    assert left.attrs["HostConfig"]["NetworkMode"] == "none"
    found = run(tmp_path, settings + "hours = 0.005", environment)
    assert [event["status"] for event in found["events"]] == ["ok", "timed out"]
    done, hung = (next(tmp_path.glob(f"work/tiny/neurd/runs/{n}-*/log.jsonl")).read_text() for n in "42")
    assert done.count('"start", "stage": "total"') == 1 and '"tier": "pre", "used": true' in hung
    assert not engine.containers.list(all=True, filters={"label": "connectomebench.neurd"})


def test_the_positive_control_passes_and_can_fail(environment, tmp_path):
    assert "passed: 23 suggestions" in make("baseline-neurd", "CONTROL=1", f"OUT={tmp_path}", **environment)
    write_checkout(tmp_path / "NEURD", default=[dict.fromkeys(recorded(), {})])  # noqa: RUF024
    assert "control failed: 0 suggestions" in make(
        "baseline-neurd", "CONTROL=1", f"OUT={tmp_path}", code=2, **environment
    )


def test_a_missing_or_broken_image_is_named_before_any_mesh_is_read(environment, tmp_path):
    settings = toy_events(tmp_path, "4")
    assert "docker pull absent" in run(tmp_path, settings, environment | {"NEURD_BASE": "absent"}, code=2)
    (tmp_path / "NEURD/cgal_Segmentation_Module.py").write_text("raise ImportError('no libCGAL')")
    assert "no libCGAL" in run(tmp_path, settings, environment, code=2) and not list(tmp_path.rglob("mesh.off"))


def test_pymeshlab_meets_the_face_target_in_its_container(environment, tmp_path):
    with np.load(shared("data/meshes/dense_648518346349539862.npz")) as arrays:
        write_mesh(tmp_path / "dense.ply", mesh := Mesh.of(arrays["vertices_nm_xyz"], arrays["faces"]))
    (tmp_path / "events.csv").write_text(f"{HEADER}e,4,{','.join(map(str, mesh.vertices_nm[0]))},dense.ply,\n")
    run(
        tmp_path,
        'events = "events.csv"\ngeometry_only = true\nmemory_gb = 1\nfaces = 500000',
        environment,
        RUNNER="docker",
    )
    assert len(read_mesh(next(tmp_path.rglob("mesh.off"))).faces) == pytest.approx(500_000, rel=0.02)
