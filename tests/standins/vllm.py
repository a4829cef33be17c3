"""Starts as vLLM's image does: slowly, and from the same arguments. It demands greedy, untiled requests."""

import argparse
import time

from standins.models import OPENAI_FIELDS, VLLM_FIELDS, Models, error

parser = argparse.ArgumentParser()
for flag in ("model", "host", "port", "tensor-parallel-size", "max-model-len", "limit-mm-per-prompt"):
    parser.add_argument(f"--{flag}", required=True)
arguments = parser.parse_args()
expected = {"model": arguments.model, "temperature": 0, "mm_processor_kwargs": {"max_dynamic_patch": 1}}

time.sleep(3)
with Models(fields=OPENAI_FIELDS | VLLM_FIELDS, port=int(arguments.port)) as server:
    server.intercept = lambda request: request.body and request.json | expected != request.json and error(400)
    time.sleep(3600)
