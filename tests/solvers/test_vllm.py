"""Our server arguments and requests, checked by the pinned vLLM's own parser and validator. It needs no GPU."""

import json
import os
import re
import subprocess

import pytest
from standins.models import VLLM_FIELDS, Models
from support import run, solver

from connectomebench.solvers.hosted.solvers import VLLM_IMAGE, Vllm

KEYS = {"model": "nvidia/NVLM-D", "tiling": False, "trust_remote_code": True}


@pytest.fixture
def request_body(folder, monkeypatch):
    with Models(fields=VLLM_FIELDS) as server:
        monkeypatch.setenv("CONNECTOMEBENCH_VLLM_URL", f"{server.url}/v1")
        (row,) = run(folder, solver("vllm", tasks=["merge-choice"], max_items=1, **KEYS)).values()
    assert row["n"] == "1"
    return server.last_body


def test_tiling_and_the_order_of_pictures_are_set_on_the_server(request_body):
    assert "mm_processor_kwargs" not in request_body
    assert {'--mm-processor-kwargs={"max_dynamic_patch":1}', "--interleave-mm-strings"} < set(
        Vllm(**KEYS).server_arguments()
    )


@pytest.mark.vllm
def test_vllm_itself_accepts_them(request_body, request, download):
    given = {
        "arguments": ["--host=127.0.0.1", "--port=8123", *Vllm(**KEYS).server_arguments()],
        "body": request_body,
        "model": str(download("HuggingFaceTB/SmolVLM-256M-Instruct")),
    }
    script = request.path.with_name("vllm_verdict.py")
    done = subprocess.run([os.environ["VLLM_PYTHON"], script], input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    verdict = json.loads(done.stdout.splitlines()[-1])
    assert VLLM_IMAGE.endswith(f":v{verdict['version']}")
    assert verdict["tiling"] == {"max_dynamic_patch": 1} and verdict["unknown_fields"] == []
    assert (verdict["refuses_the_request"], verdict["refuses_tiling_in_a_request"]) == (False, True)
    captions = re.findall(r"(Option \d), \w+ view:\s+<image>", verdict["prompt"])
    assert captions == ["Option 1"] * 3 + ["Option 2"] * 3, "each picture follows its caption"
