import subprocess
import sys

import pytest
from support import rows, wait_until

from connectomebench.telemetry import watch
from connectomebench.telemetry.probes import Usage, container_usage


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watch, "INTERVAL_S", 0.02)


def test_a_stage_sees_its_children_and_is_logged_when_it_fails(tmp_path):
    busy = "import time; held = b'x' * 300_000_000\nwhile time.process_time() < 0.6: pass"
    with pytest.raises(ZeroDivisionError), watch.watching(tmp_path, "busy") as tally:
        subprocess.run([sys.executable, "-c", busy], check=True)
        tally.done = 3 // 0
    (stage,), samples = rows(tmp_path / "stages.csv"), rows(tmp_path / "samples.csv")
    assert stage["outcome"] == "failed" and float(stage["cpu_s"]) >= 0.55
    assert float(stage["peak_memory_mb"]) - min(float(sample["memory_mb"]) for sample in samples) > 250


def test_a_failing_probe_never_fails_a_stage(tmp_path):
    calls = []
    with watch.watching(tmp_path, "blind", lambda: calls.append(1) or 1 / 0):
        wait_until(lambda: len(calls) > 3)
    assert rows(tmp_path / "stages.csv")[0]["outcome"] == "ok"


@pytest.mark.parametrize("cache", ["total_inactive_file", "inactive_file"], ids=["cgroup v1", "cgroup v2"])
def test_container_memory_leaves_out_the_cache(cache):
    stats = {"memory_stats": {"usage": 5e8, "stats": {cache: 2e8}}, "cpu_stats": {"cpu_usage": {"total_usage": 3e9}}}
    assert container_usage(stats | {"pids_stats": {"current": 4}}) == Usage(3, 300, 4)
