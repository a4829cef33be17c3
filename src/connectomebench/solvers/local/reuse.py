"""Spares an open model the work on pictures that it has seen before.

Every prompt, order and task of an edit shows the same pictures, and encoding them is most of the work.
"""

import copy
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from cachetools import LRUCache, RRCache
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from connectomebench.tasks.questions import Option, Picture, Question

FAMILIES = ("idefics3", "smolvlm", "internvl")
"""Those that encode each picture alone, and put the result in the place of plain tokens."""
ENCODINGS_BYTES, PREFIXES_BYTES = 2 * 10**9, 5 * 10**8
TOKEN_LISTS = 64


class Reuse:
    def __init__(self, model: Any, processed: Callable[[Sequence[Question]], Any], padding: int) -> None:
        self._model, self._processed, self._padding = model, processed, padding
        self._tokens: LRUCache[object, Any] = LRUCache(TOKEN_LISTS)
        # Questions come round in the same order, so the least recently used is just what is wanted next.
        self._encodings: RRCache[str, Any] = RRCache(ENCODINGS_BYTES, getsizeof=lambda tensor: tensor.nbytes)
        self._prefixes: RRCache[object, Any] = RRCache(PREFIXES_BYTES, getsizeof=_bytes_of_state)

    def inputs(self, questions: Sequence[Question]) -> dict[str, Any]:
        """For `generate`. Padding shifts the pictures of a batch, so only a lone question starts from a prefix."""
        rows = list(map(self._tokens_of, questions))
        tokens = pad_sequence(rows, batch_first=True, padding_value=self._padding, padding_side="left")
        mask = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True, padding_side="left")
        inputs = {"input_ids": tokens, "attention_mask": mask}
        if len(questions) == 1:
            return inputs | {"cache": self._prefix(tokens, questions[0])}
        return inputs | {"inputs_embeds": self._embedded(tokens, questions)}

    def _tokens_of(self, question: Question) -> Any:
        """They depend on the pictures' sizes alone, and finding them means resizing every picture."""
        sizes = tuple(Image.open(io.BytesIO(picture.png())).size for picture in question.pictures)
        texts = tuple(part for part in question.parts() if isinstance(part, str))
        if (key := (texts, sizes)) not in self._tokens:
            self._tokens[key] = self._processed([question])["input_ids"][0]
        return self._tokens[key]

    def _prefix(self, tokens: Any, question: Question) -> Any:
        """The model's state after the last picture, which all prompts share."""
        places = (tokens[0] == self._model.config.image_token_id).nonzero()
        start = tokens[:, : int(places[-1]) + 1]
        key = (tuple(start[0].tolist()), tuple(question.pictures))
        if (state := self._prefixes.get(key)) is None:
            embedded, done = self._embedded(start, [question]), 0
            if question.examples and question.options:  # The state after the examples serves every question.
                examples = replace(question, options=())
                done = int(places[sum(len(self._encoding(p, question)) for p in examples.pictures) - 1]) + 1
                state = self._prefix(start[:, :done], examples)
            state = self._model.model(inputs_embeds=embedded[:, done:], cache=state, use_cache=True).past_key_values
            _keep(self._prefixes, key, state)
        return copy.deepcopy(state) if key in self._prefixes else state  # Generating adds to it.

    def _embedded(self, tokens: Any, questions: Sequence[Question]) -> Any:
        embedded = self._model.get_input_embeddings()(tokens)
        encodings = [self._encoding(picture, question) for question in questions for picture in question.pictures]
        embedded[(tokens == self._model.config.image_token_id).to(embedded.device)] = torch.cat(encodings).to(embedded)
        return embedded

    def _encoding(self, picture: Picture, question: Question) -> Any:
        if (encoding := self._encodings.get(picture.key)) is None:
            inputs = self._processed([Question(question.task, "", (Option((picture,), tuple),))])
            pixels = {name: values for name, values in inputs.items() if name.startswith("pixel")}
            tiles = self._model.get_image_features(**pixels, return_dict=True).pooler_output
            encoding = torch.cat([tile.flatten(end_dim=-2) for tile in tiles]).cpu()
            _keep(self._encodings, picture.key, encoding)
        return encoding


def _keep(cache: RRCache[Any, Any], key: object, value: Any) -> None:
    if cache.getsizeof(value) <= cache.maxsize:
        cache[key] = value


def _bytes_of_state(state: Any) -> int:
    return sum(layer.keys.nbytes + layer.values.nbytes for layer in state.layers)
