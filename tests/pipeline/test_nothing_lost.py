import random
import shutil
import subprocess
import sys
import time

import pytest
from support import (
    COMMAND,
    cli,
    command,
    datasets,
    kill_when,
    rows,
    scores,
    small_study,
    solver,
    start,
    wait_until,
)

from connectomebench.core.errors import BadInputError, BenchError
from connectomebench.core.workspace import Workspace
from connectomebench.sources import load_study

pytestmark = pytest.mark.slow

SOLVERS = solver("constant") + solver("size-only")


def everything(study, out):
    pictures = {path.name: path.read_bytes() for path in (out / "work/tiny/pictures").rglob("[!.]*.png")}
    return (
        datasets(study, out),
        pictures,
        (out / "results/tiny/scores.csv").exists() and rows(out / "results/tiny/scores.csv"),
    )


@pytest.fixture(scope="module")
def finished(scrap, tmp_path_factory):
    study = small_study(scrap, tmp_path_factory.mktemp("finished"), SOLVERS)
    cli("reproduce", study, "--out", study.parent)
    return study.parent


@pytest.fixture
def lab(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "lab")


def test_twenty_kills_give_the_results_of_a_clean_run(scrap, tmp_path):
    solvers = SOLVERS + solver("geometry", tasks=["split-binary"])
    study = small_study(scrap, tmp_path, solvers)
    clean, rough, moments, kills = tmp_path / "clean", tmp_path / "rough", random.Random(0), 0
    rough.mkdir()
    for stage in (["prep"], ["render", "--alone"], ["run", "--alone"], ["report", "--alone"]):
        command(*stage, study, "--out", clean)
        seconds = float(rows(clean / "telemetry/tiny/stages.csv")[-1]["wall_s"])
        before = shutil.copytree(rough, tmp_path / stage[0])
        for goal in range(kills + 1, kills + 6):
            while kills < goal:
                process = start(*stage, study, "--out", rough)
                process.stdout.read(1)  # The stage has begun.
                time.sleep(moments.uniform(0, 0.7) * seconds)
                process.kill()
                process.communicate()
                kills += process.returncode != 0
                if process.returncode == 0:  # It had finished, so the stage starts over.
                    shutil.rmtree(rough)
                    shutil.copytree(before, rough)
        command(*stage, study, "--out", rough)
    assert kills == 20 and everything(study, rough) == everything(study, clean)


@pytest.mark.parametrize(
    "pattern",
    [
        "pictures/*/*.png",
        "pictures/*/*.json",
        "cache.sqlite",
        "items/tissue.json",
        "stages/prep.json",
        "../../results/tiny/scores.csv",
    ],
)
def test_a_file_cut_short_mends_itself(finished, lab, pattern):
    path = min((lab / "work/tiny").glob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cli("reproduce", lab / "study.toml", "--out", lab)
    assert everything(lab / "study.toml", lab) == everything(lab / "study.toml", finished)


def test_a_damaged_mesh_is_named_and_then_made_anew(lab):
    before = everything(lab / "study.toml", lab)
    shutil.rmtree(lab / "work/tiny/pictures")
    min((lab / "work/tiny/meshes").glob("*/*")).write_bytes(b"rot")
    with pytest.raises(BenchError, match="run the same command again"):
        cli("render", lab / "study.toml", "--out", lab)
    cli("render", lab / "study.toml", "--out", lab)
    assert everything(lab / "study.toml", lab) == before


def test_damaged_replies_are_never_thrown_away(lab):
    (path := lab / "work/tiny/replies.sqlite").write_bytes(b"paid for" * 1000)
    with pytest.raises(BenchError, match="left as it is"):
        cli("run", lab / "study.toml", "--out", lab)
    assert path.read_bytes() == b"paid for" * 1000


def test_a_later_format_is_refused_by_name(lab):
    path = lab / "work/tiny/items/tissue.json"
    path.write_text(path.read_text().replace('"format":1', '"format":2').replace('"species"', '"renamed"'))
    with pytest.raises(BadInputError, match="from a later release"):
        cli("prep", lab / "study.toml", "--out", lab)


def test_a_full_disk_gives_a_message_and_the_run_resumes(finished, tmp_path):
    """A limit on file size fails writes as a full disk does."""
    arguments = ["reproduce", finished / "study.toml", "--out", tmp_path]
    done = subprocess.run(
        ["bash", "-c", 'ulimit -f 300; exec "$@"', "-", COMMAND, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 1 and "Finished work is kept" in done.stderr and "Traceback" not in done.stderr
    cli(*arguments)
    assert scores(tmp_path) == scores(finished)


def test_a_second_run_on_the_same_folder_is_turned_away(lab):
    with Workspace(load_study(lab / "study.toml"), lab).locked():
        assert "another run is using" in command("render", lab / "study.toml", "--out", lab, code=1)


def test_a_dask_cluster_gives_a_local_runs_output_even_when_a_worker_is_killed(finished, tmp_path):
    from distributed import Client, LocalCluster

    study = finished / "study.toml"
    with LocalCluster(0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--host=127.0.0.1"]
        workers = [subprocess.Popen([*worker, "--nthreads=1", "--no-nanny", "--no-dashboard"]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            process = start("render", study, "--out", tmp_path, "--cluster", cluster.scheduler_address)
            wait_until(lambda: any(tmp_path.glob("**/pictures/*/*.png")), process)
            assert all(client.processing().values()), "both workers have work"
            kill_when(lambda: True, workers[0])
            said = process.communicate()[0]
        finally:
            for one in workers:
                one.kill()
    assert process.returncode == 0, said
    assert everything(study, tmp_path)[:2] == everything(study, finished)[:2]
