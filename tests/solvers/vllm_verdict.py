"""Runs in vLLM's own environment. Reads server arguments and a request as JSON, and prints what vLLM makes of them."""

import json
import sys

import vllm
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform

vllm.platforms.current_platform = CpuPlatform()  # The parser's defaults need a device.


def verdict(arguments, body, model):
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.renderers.chat_utils.chat_message import parse_chat_messages
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parsed = make_arg_parser(FlexibleArgumentParser()).parse_args(arguments)
    validate_parsed_serve_args(parsed)
    request = ChatCompletionRequest.model_validate(body)
    # A small model takes the place of the one named, since laying out a prompt needs a model's configuration.
    parsed.model, parsed.max_model_len = model, None
    config = AsyncEngineArgs.from_cli_args(parsed).create_model_config()
    (message,), _, _ = parse_chat_messages(request.messages, config, "string")
    return {
        "version": vllm.__version__,
        "tiling": parsed.mm_processor_kwargs,
        "unknown_fields": list(request.model_extra),
        "refuses_the_request": is_refused(request.mm_processor_kwargs, parsed),
        "refuses_tiling_in_a_request": is_refused(parsed.mm_processor_kwargs, parsed),
        "prompt": message["content"],
    }


def is_refused(settings, parsed):
    from vllm.entrypoints.generate.base.protocol import validate_request_mm_kwargs
    from vllm.exceptions import VLLMValidationError

    try:
        validate_request_mm_kwargs(
            mm_processor_kwargs=settings, media_io_kwargs=None, trust_request_mm_kwargs=parsed.trust_request_mm_kwargs
        )
    except VLLMValidationError:
        return True
    return False


if __name__ == "__main__":
    print(json.dumps(verdict(**json.load(sys.stdin))))
