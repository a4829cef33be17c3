"""NEURD's adapter and inputs, without containers."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from standins.neurd_checkout import SEGMENT, SOURCE, recorded, write_checkout
from support import ROOT, make, rows, shared, write_study

from connectomebench.core.terminal import Tally
from connectomebench.core.workspace import Workspace
from connectomebench.neurd.cohort import PAPER_COHORT
from connectomebench.neurd.engine import ADAPTER, ENVIRONMENT, ContainerRun
from connectomebench.neurd.inputs import Segment, prepare_inputs
from connectomebench.neurd.runs import detections
from connectomebench.neurd.settings import Neurd
from connectomebench.public import BadInputError
from connectomebench.scoring.detections import is_hit
from connectomebench.sources import load_study
from connectomebench.sources.cave.events import MergeEvent

KEY = "width_jump_up_dendrite_split_locations_before_filter"


def adapt(folder, pieces=None, **switches):
    checkout = write_checkout(folder / "checkout", **{SEGMENT: pieces} if pieces else {})
    files = {
        "mesh": str(shared(f"data/meshes/{SEGMENT}.off")),
        "synapses": str(shared(f"data/neurd/{SEGMENT}_synapses.csv")),
    }
    job = {"segment": SEGMENT, "seconds": 60, "soma": {}} | dict.fromkeys(
        ("geometry_only", "after_statistics", "require_pre_cache"), False
    )
    (folder / "job.json").write_text(json.dumps(job | files | switches))
    (folder / "log.jsonl").write_text("")
    shutil.rmtree(folder / "Poisson_temp", ignore_errors=True)
    subprocess.run(
        [sys.executable, ADAPTER, folder / "job.json"],
        cwd=folder,
        env=ENVIRONMENT | {"PYTHONPATH": str(checkout)},
        check=True,
    )
    log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    return ContainerRun(**json.loads((folder / "result.json").read_text())), [
        e["stage"] for e in log if e["event"] == "finish"
    ]


def test_suggestions_are_found_though_the_papers_product_is_absent(tmp_path):
    outcome, _ = adapt(tmp_path)
    assert (len(outcome.points_nm), outcome.had_named_product) == (23, False)
    assert set(outcome.timings) == {"initialisation", "mesh", "neuron_build", "auto_proof", "total"}
    with_statistics, _ = adapt(tmp_path, after_statistics=True)
    assert with_statistics.had_named_product and with_statistics.points_nm == outcome.points_nm


def test_every_piece_counts_and_duplicates_do_not(tmp_path):
    tutorial = json.loads(shared("data/neurd/tutorial_split_locations.json").read_text())[
        "split_locations_before_filter"
    ]
    assert len(adapt(tmp_path, [recorded(), tutorial, recorded()])[0].points_nm) == 23 + 18


def test_missing_synapses_alone_do_not_give_zero_and_missing_keys_are_an_error(tmp_path):
    outcome, _ = adapt(tmp_path / "a", geometry_only=True)
    assert (outcome.status, len(outcome.points_nm)) == ("ok", 3)
    assert '"high_degree_branching_dendrite": 2' in (tmp_path / "a/log.jsonl").read_text()
    outcome, _ = adapt(tmp_path / "b", [{}])
    assert outcome.status == "crashed" and "no key that ends in" in outcome.detail


def test_a_mesh_without_a_soma_says_so_and_the_thresholds_reach_neurd(tmp_path):
    outcome, _ = adapt(tmp_path, soma={"soma_size_threshold": 10**7})
    assert outcome.status == "no soma" and "output.txt says why" in outcome.detail and "raise faces" in outcome.detail
    with pytest.raises(BadInputError, match="did you mean 'soma_size_threshold'"):
        Neurd.of(load_study(write_study(tmp_path, 'name = "x"\n[neurd.soma]\nsoma_size_treshold = 1')))


def test_the_fake_fails_with_the_networkx_that_the_image_does_not_get(tmp_path):
    write_study(tmp_path / "checkout/networkx-2.6.3.dist-info", "Name: networkx\nVersion: 2.6.3\n", "METADATA")
    assert "_AxesStack" in adapt(tmp_path)[0].detail
    assert "datajoint==0.14.3 networkx==3.1" in (ROOT / "docker/neurd.Dockerfile").read_text()


@pytest.mark.slow
def test_the_check_runs_each_filter_and_draws_a_graph(tmp_path):
    def problems(**more):
        places = {"PYTHONPATH": f"{checkout}:{SOURCE}/tools", "PATH": f"{SOURCE}/tools:/bin", "HOME": str(tmp_path)}
        said = subprocess.check_output(
            [sys.executable, "-B", ADAPTER, "check"], cwd=tmp_path, env=ENVIRONMENT | places | more
        )
        return "; ".join(json.loads(said)["problems"])

    checkout = write_checkout(tmp_path / "checkout")
    assert problems() == ""
    assert re.fullmatch(r"[^;]* nested spheres[^;]* corrupt\)", problems(CORRUPT_FILTERS="Interior"))
    (checkout / "networkx.py").write_text("def path_graph(n): pass\ndef draw(graph): raise TypeError('_AxesStack')")
    (checkout / "neurd/vdi_microns.py").write_text("import datajoint")
    said = problems(BROKEN_FILTERS="Decimator Poisson", IDLE_FILTERS="FillHoles Interior")
    assert "not on that sphere" in said
    assert all(words in said for words in ("decimate", "by Poisson", "fill a hole", "_AxesStack", "vdi_microns cannot"))


def test_each_cache_tier(tmp_path):
    def work(**switches):
        outcome, stages = adapt(tmp_path, **switches)
        return len(outcome.points_nm) or outcome.status, [stage for stage in stages if "_" in stage]

    assert work(require_pre_cache=True) == ("skipped", [])
    assert work() == (23, ["neuron_build", "auto_proof"])
    assert work() == (23, [])
    next(tmp_path.glob("cache/*_post_0.pbz2")).write_bytes(b"rot")
    assert work(require_pre_cache=True) == (23, ["auto_proof"])


def test_2999_hits_3001_misses_and_a_branchs_far_end_is_no_suggestion(tmp_path):
    outcome, _ = adapt(tmp_path, [{KEY: {"L0": [[[1e6, 0, 0], [1e6, 50_000, 0]]], "L1": []}}])
    events = [MergeEvent(str(y), 1, (1e6, y, 0), 0) for y in (2999, 3001, 50_000)]
    found = list(detections(Segment("1", events), outcome))
    assert [(event.least_nm, is_hit(event)) for event in found] == [(2999, True), (3001, False), (50_000, False)]


def prepared(folder, synapses, more="", point="1470326,577249,1114427"):
    (folder / "events.csv").write_text(
        f"event_id,segment_id,x_nm,y_nm,z_nm,file,synapses\ne,{SEGMENT},{point},{shared(f'data/meshes/{SEGMENT}.off')},{synapses}"
    )
    study = load_study(write_study(folder, f'name = "tiny"\n[neurd]\nevents = "events.csv"\n{more}'))
    prepare_inputs(Workspace(study, folder), Neurd.of(study), Tally())
    return rows(max(folder.glob("work/tiny/neurd/inputs/*/synapses.csv"), key=os.path.getmtime))


def test_a_synapse_table_in_nm_is_caught_and_can_be_declared(tmp_path):
    table, place = rows(source := shared(f"data/neurd/{SEGMENT}_synapses.csv")), ["synapse_x", "synapse_y", "synapse_z"]
    in_nm = [
        row | dict(zip(place, np.array([row[axis] for axis in place], int) * (4, 4, 40), strict=True)) for row in table
    ]
    (tmp_path / "nm.csv").write_text(
        "\n".join(";".join(map(str, row)) for row in [table[0], *(r.values() for r in in_nm)])
    )
    with pytest.raises(BadInputError, match=r"nm\.csv: .* they are in nm"):
        prepared(tmp_path, "nm.csv")
    declared = prepared(tmp_path, "nm.csv", "synapse_unit_nm = { x = 1, y = 1, z = 1 }")
    assert declared == prepared(tmp_path, source) and len(declared) == len(table)
    with pytest.raises(BadInputError, match="nm from its mesh"):
        prepared(tmp_path, source, point="367581,144312,27860")


def test_the_default_cohort_is_the_fact_sheets():
    listed = re.findall(
        r"\| (\d+) \| (\d{18}) \| (\d+) \| (\d+), (\d+), (\d+) \|", shared("facts/neurd.md").read_text()
    )
    assert [tuple(row.values()) for row in rows(PAPER_COHORT)] == listed and len(listed) == 14


def test_what_is_missing_is_said_at_once(tmp_path):
    said = make("baseline-neurd", code=2, DOCKER_HOST=f"unix://{tmp_path}/none", HOME=tmp_path)
    assert "Docker engine" in said and "CAVE_TOKEN" in said
