"""Starts as vLLM's image does: slowly, and from the same arguments. It demands greedy requests and an untiled model."""

import argparse
import time

from standins.models import VLLM_FIELDS, Models, error

parser = argparse.ArgumentParser()
for flag in "model host port tensor-parallel-size max-model-len limit-mm-per-prompt mm-processor-kwargs".split():  # noqa: SIM905
    parser.add_argument(f"--{flag}", required=True)
parser.add_argument("--interleave-mm-strings", action="store_true", required=True)
arguments = parser.parse_args()
expected = {"model": arguments.model, "temperature": 0}

time.sleep(2)
with Models(fields=VLLM_FIELDS, port=int(arguments.port)) as server:
    server.intercept = lambda request: request.body and request.json | expected != request.json and error(400)
    time.sleep(3600)
