"""Runs an image-text model through transformers."""

import copy
import gc
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers

from connectomebench.core import machine
from connectomebench.core.errors import UnavailableError
from connectomebench.core.records import Reply, Status
from connectomebench.solvers.base import Request
from connectomebench.solvers.local.adapters import merged
from connectomebench.solvers.local.reuse import FAMILIES, Reuse
from connectomebench.tasks.questions import Question

if TYPE_CHECKING:
    from connectomebench.solvers.local.model import OpenModel

OPENING = "<answer>"
GPU_BATCH, CPU_BATCH = 8, 4
# What each family's image processor calls cutting a picture into tiles.
TILING_SWITCHES = ("crop_to_patches", "do_image_splitting")


class Engine:
    def __init__(self, folder: Path, settings: "OpenModel", adapter: Path | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        gpus = machine.torch_gpus()
        on_gpu, leaves_one_out = bool(gpus), 0 < len(gpus) < torch.cuda.device_count()
        has_own_processor = adapter and any(adapter.glob("*processor_config.json"))
        try:
            self.processor = transformers.AutoProcessor.from_pretrained(
                adapter if has_own_processor else folder,
                trust_remote_code=settings.trust_remote_code,
                padding_side="left",
            )
            self.model = transformers.AutoModelForImageTextToText.from_pretrained(
                folder,
                dtype=torch.bfloat16 if on_gpu else torch.float32,
                device_map="auto" if on_gpu else None,
                max_memory={n: torch.cuda.mem_get_info(n)[0] for n in gpus} if leaves_one_out else None,
                trust_remote_code=settings.trust_remote_code,
                use_safetensors=True,
            ).eval()
        except (OSError, ValueError) as error:
            raise UnavailableError(f"transformers cannot load it: {str(error).splitlines()[0]}") from None
        if adapter:
            self.model = merged(self.model, adapter).eval()
        images = self.processor.image_processor
        self.tiling = {switch: settings.tiling for switch in TILING_SWITCHES if hasattr(images, switch)}
        self.settings = settings
        self.by_likelihood = settings.mode == "likelihood"
        can_reuse = self.model.config.model_type in FAMILIES and not settings.trust_remote_code
        self.reuse = Reuse(self.model, self.inputs, self.processor.tokenizer.pad_token_id or 0) if can_reuse else None
        # On a CPU, a batch pays only while writing, when each step reads all weights for a single token.
        cpu_batch = 1 if self.by_likelihood or not can_reuse else CPU_BATCH
        self.batch_size = settings.batch_size or (GPU_BATCH if on_gpu else cpu_batch)

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[str, Reply]]:
        start = 0
        while batch := requests[start : start + self.batch_size]:
            try:
                replies = self._replies([request.question for request in batch])
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise UnavailableError("one question does not fit in GPU memory: set tiling = false") from None
                self.batch_size = len(batch) // 2
                continue
            yield from zip((request.key for request in batch), replies, strict=True)
            start += len(batch)

    def close(self) -> None:
        del self.model, self.reuse
        gc.collect()
        torch.cuda.empty_cache()

    def inputs(self, questions: Sequence[Question]) -> Any:
        opening = OPENING if self.by_likelihood else ""
        texts = [self._chat(question) + opening for question in questions]
        images = [[picture.rgb(self.settings.background) for picture in question.pictures] for question in questions]
        start = self.processor.tokenizer.bos_token
        inputs = self.processor(
            text=texts,
            images=images if any(images) else None,
            padding=True,
            add_special_tokens=not (start and texts[0].startswith(start)),
            return_tensors="pt",
            **self.tiling,
        )
        return inputs.to(self.model.device, dtype=self.model.dtype)

    def _chat(self, question: Question) -> str:
        content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in question.parts()]
        chat = [{"role": "user", "content": content}]
        return str(self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))

    def _replies(self, questions: Sequence[Question]) -> list[Reply]:
        with torch.inference_mode():
            has_pictures = all(question.pictures for question in questions)
            inputs = self.reuse.inputs(questions) if self.reuse and has_pictures else self.inputs(questions)
            if self.by_likelihood:
                return self._likeliest(questions, inputs)
            output = self.model.generate(
                **inputs, do_sample=False, max_new_tokens=self.settings.max_tokens, return_dict_in_generate=True
            )
        return [self._written(tokens.tolist()) for tokens in output.sequences[:, inputs["input_ids"].shape[1] :]]

    def _likeliest(self, questions: Sequence[Question], inputs: Any) -> list[Reply]:
        """Each answer is weighed by the probability of all its tokens."""
        spelt = {answer: self._spelling(answer) for question in questions for answer in question.answers}
        # One run gives the chances after every start of its tokens, so "1", "2" and "-1" mostly share a run.
        stems = {tokens[:-1] for tokens in spelt.values()}
        runs = [stem for stem in stems if not any(other[: len(stem)] == stem for other in stems - {stem})]
        after: dict[tuple[int, ...], Any] = {}
        for run in sorted(runs):
            own = inputs if run == max(runs) else copy.deepcopy(dict(inputs))  # Generating adds to their cache.
            after |= {run[:n]: logits.float().log_softmax(-1) for n, logits in enumerate(self._forced(own, run))}
        weights = {
            answer: torch.stack([after[tokens[:n]][:, token] for n, token in enumerate(tokens)]).sum(0)
            for answer, tokens in spelt.items()
        }
        replies = []
        for row, question in enumerate(questions):
            chances = torch.stack([weights[answer][row] for answer in question.answers]).softmax(0)
            replies.append(Reply.answering(question.answers[int(chances.argmax())], float(chances.max())))
        return replies

    def _spelling(self, answer: str) -> tuple[int, ...]:
        """Its tokens within a text. Llama's tokenizer puts a space before whatever begins one."""
        start, both = (self.processor.tokenizer.encode(t, add_special_tokens=False) for t in ("\n", f"\n{answer}"))
        return tuple(both[len(start) :] if both[: len(start)] == start else both)

    def _forced(self, inputs: Any, tokens: tuple[int, ...]) -> Any:
        """The logits before each of these tokens and after the last, while the model is made to write them."""
        start, written = inputs["input_ids"].shape[1], (*tokens, 0)
        return self.model.generate(
            **inputs,
            do_sample=False,
            num_beams=1,
            max_new_tokens=len(written),
            prefix_allowed_tokens_fn=lambda _, so_far: [written[len(so_far) - start]],
            output_logits=True,
            return_dict_in_generate=True,
        ).logits

    def _written(self, tokens: list[int]) -> Reply:
        ends = self.model.generation_config.eos_token_id
        finished = set(ends if isinstance(ends, list) else [ends]) & set(tokens)
        text = self.processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()
        return Reply(text, Status.ANSWERED if finished else Status.TRUNCATED)
