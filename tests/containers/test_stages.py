import json
import os
import re
import shutil
import signal
import subprocess
import time
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from standins import volumes
from standins.cave import TOKEN, Cave, dataset
from standins.models import Models
from support import (
    ROOT,
    SMALL,
    TINY,
    cli,
    datasets,
    make,
    proofreading_study,
    rows,
    scores,
    small_study,
    solver,
    tiny,
    wait_until,
    write_study,
)

from connectomebench.telemetry.probes import container_usage
from connectomebench.telemetry.watch import watching

KEY = "sk-a-key-that-must-not-leak"


def in_docker(target, study, out, *more, **options):
    return make(target, f"STUDY={study}", f"OUT={out}", "RUNNER=docker", *more, **options)


def ours(engine):
    return [
        container
        for container in engine.containers.list(all=True, ignore_removed=True)
        if container.name.startswith("connectomebench-")
    ]


def test_containers_give_the_local_results_and_keep_keys_to_the_one_that_needs_them(engine, scrap, tmp_path):
    data = shutil.copytree(scrap, tmp_path / "my data")
    out, seen = tmp_path / "my results", {}
    with Models(key=KEY) as server:
        solvers = solver("size-only") + solver("geometry") + solver("openai", model="m", base_url=f"{server.url}/v1")
        text = SMALL.replace("tissue.npz", "../my data/tissue.npz").replace("labels.csv", f"{data}/labels.csv")
        study = write_study(tmp_path / "my studies", text + solvers)
        process = subprocess.Popen(
            ["make", "reproduce", f"STUDY={study}", f"OUT={out}", "RUNNER=docker"],
            cwd=ROOT,
            env=os.environ | {"OPENAI_API_KEY": KEY, "CAVE_TOKEN": TOKEN},
            stdout=(log := (tmp_path / "log").open("w")),
            stderr=log,
        )
        while process.poll() is None:
            seen |= {container.name.split("-", 2)[2]: container.attrs for container in ours(engine)}
            time.sleep(0.2)
        assert process.returncode == 0, (tmp_path / "log").read_text()
        server.key = None
        lab = small_study(scrap, tmp_path, solvers).parent
        cli("reproduce", lab / "study.toml", "--out", lab)
    assert all(row["value"] for row in scores(out).values())
    cli("verify", lab / "study.toml", "--out", lab, "--reference", tmp_path / "reference", "--update")
    cli("verify", study, "--out", out, "--reference", tmp_path / "reference")

    assert set(seen) == {"core", "prep", "render", "api"} and not ours(engine)
    for service, attributes in seen.items():
        host, environment = attributes["HostConfig"], json.dumps(attributes["Config"]["Env"])
        assert (KEY in environment, TOKEN in environment) == (service == "api", service == "prep")
        assert (host["NetworkMode"] == "none") == (service in ("core", "render"))
        assert (
            host["CapDrop"] == ["ALL"]
            and host["ReadonlyRootfs"]
            and "docker.sock" not in json.dumps(attributes["Mounts"])
        )
        assert attributes["Config"]["User"] == f"{os.getuid()}:{os.getgid()}"
        image = engine.images.get(attributes["Image"])
        assert KEY not in json.dumps([image.attrs, image.history()])
        listing = engine.containers.run(
            image.id, entrypoint=["find", "/opt", "-maxdepth", "5"], network_mode="none", remove=True
        )
        assert b"/torch\n" not in listing and b"/.env\n" not in listing
    assert not [path for path in [tmp_path / "log", *out.rglob("*.*")] if KEY.encode() in path.read_bytes()]


def test_volumes_in_folders_are_mounted_and_not_prepared_twice(scrap, tmp_path):
    text = SMALL.replace('axes = "zyx"', "")
    with np.load(scrap / "tissue.npz") as arrays:
        for role, writer in (("automatic", volumes.precomputed), ("proofread", volumes.zarr_2)):
            text = text.replace(f"tissue.npz:{role}", writer(tmp_path / role, np.uint32(arrays[role]), (40, 32, 32)))
    study = write_study(tmp_path / "study", text.replace("labels.csv", f"{scrap}/labels.csv"))
    assert "Proofread: zarr" in in_docker("render", study, tmp_path, "TASKS=split-binary")
    assert "tiny: prep" not in in_docker("render", study, tmp_path, "TASKS=split-binary")
    assert all("precomputed" in item.link for item in datasets(study, tmp_path)[0].items)


def test_proofreading_and_review_run_in_containers(engine, phantom, scrap, tmp_path):
    shutil.copy(phantom / "tissue.npz", tmp_path)
    shutil.copy(scrap / "tissue.npz", tmp_path / "rest.npz")
    study, out = proofreading_study(tmp_path), tmp_path / "out"
    in_docker("proofread", study, out)
    assert rows(out / "results/tiny/proofread/rest/mapping.csv")
    arguments = ["make", "review", f"STUDY={study}", f"OUT={out}", "RUNNER=docker", "PORT=0", "REVIEWER=Ana"]
    process = subprocess.Popen(arguments, cwd=ROOT, start_new_session=True, stdout=subprocess.PIPE, text=True)
    url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
    assert b"neuroglancer" in urlopen(url).read()
    os.killpg(process.pid, signal.SIGTERM)
    process.communicate()
    assert {"proofread", "review"} <= {row["stage"] for row in rows(out / "telemetry/tiny/stages.csv")}
    assert not ours(engine)


def test_a_model_and_a_file_of_answers_are_scored_in_containers(drawn, tmp_path):
    study = tiny(lab := shutil.copytree(drawn, tmp_path / "lab"), solver("constant"))
    with Models() as server:
        in_docker("score", study, lab, "MODEL=seer", f"BASE_URL={server.url}/v1", "SET=max_items=2 votes=2")
    in_docker("dataset", study, lab)
    pd.read_parquet(lab / "results/tiny/dataset/test.parquet")[["id", "answer"]].to_csv(tmp_path / "my answers.csv")
    in_docker("score", study, lab, f"ANSWERS={tmp_path}/my answers.csv")
    assert "Vote 2" in in_docker("show", study, lab, "SOLVERS=seer", "LIMIT=1")
    found = {name: row for (_, task, name, _), row in scores(lab).items() if task == "split-binary"}
    assert (found["seer"]["n"], found["my answers"]["value"]) == ("2", "1.0")


def test_results_belong_to_the_calling_user(scrap, tmp_path):
    """CI runs as root, so `id` is made to name someone else."""
    user = os.getuid() or 4321
    write_study(tmp_path / "bin", f"#!/bin/sh\necho {user}", "id").chmod(0o755)
    for name in ("work", "results", "telemetry"):
        (tmp_path / name).mkdir()
        os.chown(tmp_path / name, user, -1)
    study = small_study(scrap, tmp_path, solver("constant"))
    in_docker("report", study, tmp_path, "TASKS=segment-type", PATH=f"{tmp_path}/bin:{os.environ['PATH']}")
    made = [*(tmp_path / "work").rglob("*"), *(tmp_path / "results").rglob("*"), *(tmp_path / "telemetry").rglob("*")]
    assert len(made) > 30 and {path.stat().st_uid for path in made} == {user}


def test_ctrl_c_leaves_no_container_and_bad_input_stops_make(engine, lab, tmp_path):
    shutil.rmtree(lab / "work/tiny/pictures")
    arguments = ["make", "render", f"STUDY={lab}/study.toml", f"OUT={lab}", "RUNNER=docker", "WORKERS=1"]
    process = subprocess.Popen(
        arguments,
        cwd=ROOT,
        start_new_session=True,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: any(lab.glob("work/tiny/pictures/*/*.png")), process)
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert process.returncode and not ours(engine)
    assert rows(lab / "telemetry/tiny/stages.csv")[-1]["outcome"] == "interrupted"
    assert "did you mean 'seed'" in in_docker("prep", write_study(tmp_path, "sead = 1\n" + TINY), tmp_path, code=2)


def test_a_container_with_a_known_load_shows_in_the_csv(engine, tmp_path):
    subprocess.run([ROOT / "scripts/stage", "build", "core"], check=True)
    load = "import time; held = b'x' * 400_000_000\nwhile time.process_time() < 3: pass"
    container = engine.containers.run(
        "connectomebench-core",
        entrypoint=["python", "-c", load],
        network_mode="none",
        detach=True,
        nano_cpus=500_000_000,
    )
    with watching(tmp_path, "load", lambda: container_usage(container.stats(stream=False))):
        container.wait()
    container.remove()
    samples = rows(tmp_path / "samples.csv")
    assert np.median([float(sample["cpu_percent"]) for sample in samples]) == pytest.approx(50, abs=15)
    assert 400 < float(rows(tmp_path / "stages.csv")[0]["peak_memory_mb"]) < 450


def test_the_prep_container_builds_all_five_tasks_from_cave(scrap, tmp_path):
    with (
        np.load(scrap / "tissue.npz") as arrays,
        Cave.replaying(arrays["automatic"], arrays["proofread"], (32, 32, 40), 0.01) as cave,
    ):
        study = write_study(tmp_path, f'name = "tiny"\nmax_edits = 1\n{dataset(cave, max_segments=1)}')
        in_docker("prep", study, tmp_path, "NETWORK=host", CAVE_TOKEN=TOKEN)
    assert len({item.task for item in datasets(study, tmp_path)[0].items}) == 5


def test_make_starts_waits_for_and_stops_vllm(engine, build, lab, tmp_path):
    subprocess.run([ROOT / "scripts/stage", "build", "core"], check=True)
    context = shutil.copytree(ROOT / "tests/standins", tmp_path / "image/standins").parent
    (context / "Dockerfile").write_text(
        'FROM connectomebench-core\nCOPY standins /opt/app/standins\nENTRYPOINT ["python", "-m", "standins.vllm"]'
    )
    study = tiny(
        lab, solver("vllm", model="big/model", image=build("vllm-standin", context), tiling=False, votes=5, max_items=2)
    )
    in_docker("eval-open", study, lab, HF_HUB_CACHE=tmp_path / "models")
    cli("report", study, "--out", lab)
    assert all(row["n"] == "2" and "stand-in" in row["note"] for row in scores(lab).values()) and not ours(engine)
