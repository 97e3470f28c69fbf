"""Embeddings of texts by pretrained networks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np

from molcore._encoding import hub, networks
from molcore._encoding.pretrained import Pretrained
from molcore._storage import stored
from molcore.limits import MAX_EMBEDDED_CHARACTERS, check_limit

MOST_TOKENS = 512
WINDOW_TOKENS = 128
"""A text that is too long for the model is read in windows of this many tokens."""
_WORD = re.compile(r"\S{1,16}\s?|\s{1,16}")
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""By the key of sentence-transformers' older settings. Any other pooling is a mean."""


@stored("text-embedding")
class PretrainedSentences(Pretrained[str]):
    """The last layer of a text model, with the `pooling_` and `prefix_` that the model asks for.

    A text of more than `max_tokens_` is cut into windows, whose embeddings are combined.
    """

    def _learn(self, values: list[str]) -> None:
        self.prefix_ = self._asked_prefix()
        self.pooling_ = self._asked_pooling()
        config = self._settings("config.json")
        self.max_tokens_ = min(
            self._settings("sentence_bert_config.json").get("max_seq_length") or MOST_TOKENS,
            self._settings("tokenizer_config.json").get("model_max_length") or MOST_TOKENS,
            config.get("max_position_embeddings", MOST_TOKENS + 2) - 2,  # RoBERTa reserves two
        )

    def _asked_prefix(self) -> str:
        config = self._settings("config_sentence_transformers.json")
        prompts = config.get("prompts") or {}
        default = config.get("default_prompt_name")
        for name in (default, "classification", "Classification", "query"):
            if prompts.get(name):
                return str(prompts[name])
        # The e5 family says that it needs a prefix only in its documentation.
        is_e5 = re.search(r"\be5\b", PurePath(self.model).name.lower().replace("_", "-"))
        return "query: " if is_e5 else ""

    def _asked_pooling(self) -> str:
        modules = [m for m in self._settings("modules.json") if m["type"].endswith("Pooling")]
        if not modules:
            return "mean"
        config = self._settings(f"{modules[0]['path']}/config.json")
        if config.get("pooling_mode"):
            return str(config["pooling_mode"])
        for key, pooling in POOLINGS.items():
            if config.get(f"pooling_mode_{key}"):
                return pooling
        return "mean"

    def _content(self, value: str) -> bytes:
        return value.encode(errors="replace")

    def _batch_order(self, value: str) -> int:
        """Texts of like length go together, so that little is spent on padding."""
        return len(value)

    def _embed(self, values: list[str]) -> list[np.ndarray]:
        with networks.running(self.model, "text"):
            by_text = [self._windows(self._content(value).decode()) for value in values]
            windows = [self.prefix_ + window for of_text in by_text for window in of_text]
            tokens = self._tokenizer()(windows, truncation=True, max_length=self.max_tokens_)
            rows = self._pooled([ids or [0] for ids in tokens["input_ids"]])
        ends = np.cumsum([len(of_text) for of_text in by_text])
        return [_combined(of_text) for of_text in np.split(rows, ends[:-1])]

    def _tokenizer(self) -> Any:
        return hub.tokenizer(self.model, self.revision_)

    def _windows(self, text: str) -> list[str]:
        """The text itself if the model can read it whole, and else overlapping parts of it."""
        remedy = "Split it into several findings, or use the default encoder."
        check_limit(len(text), MAX_EMBEDDED_CHARACTERS, "characters in a text to embed", remedy)
        tokenizer = self._tokenizer()
        room = self.max_tokens_ - len(tokenizer(self.prefix_)["input_ids"])
        spans = _token_spans(tokenizer, text, room)
        if len(spans) <= room:
            return [text]
        # Neighbours overlap by a quarter, so that no phrase is seen only in halves.
        size = min(WINDOW_TOKENS, room * 9 // 10)
        last_start = len(spans) - size
        n_windows = 1 + math.ceil(4 * last_start / (3 * size))
        starts = np.linspace(0, last_start, n_windows).astype(int)
        return [text[spans[start][0] : spans[start + size - 1][1]] for start in starts]

    def _pooled(self, windows: list[list[int]]) -> np.ndarray:
        """Run the network, and pool each window's tokens into one row."""
        lengths = np.array([len(ids) for ids in windows])
        rows = {}
        for batch in _of_like_length(lengths, self._device().tokens_at_once):
            # Padded here, as some tokenizers have no token for it. The mask hides whichever it is.
            mask = np.arange(lengths[batch].max()) < lengths[batch, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate([windows[place] for place in batch])
            (states,) = self._run(_last_layer, ids=ids, mask=mask)
            for place, state in zip(batch, states, strict=True):
                rows[place] = _pool(state[: lengths[place]], self.pooling_)
        return np.array([rows[place] for place in range(len(windows))])


def _of_like_length(lengths: np.ndarray, most_tokens: int) -> Iterator[np.ndarray]:
    """Yield the places of each batch, from the longest windows on, so that little is padding."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        size = max(1, most_tokens // lengths[waiting[0]])
        yield waiting[:size]
        waiting = waiting[size:]


def _last_layer(network: Any, ids: Any, mask: Any) -> list[Any]:
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    return [network(input_ids=ids, attention_mask=mask.long()).last_hidden_state]


def _token_spans(tokenizer: Any, text: str, room: int) -> list[tuple[int, int]]:
    """Where each token starts and ends in the text.

    A tokenizer that is written in Python does not say. Each word is then shared out among its
    tokens, which is only needed if there are more than `room`.
    """
    tokenize = partial(tokenizer, add_special_tokens=False, verbose=False)
    if tokenizer.is_fast:
        return list(tokenize(text, return_offsets_mapping=True)["offset_mapping"])
    if len(tokenize(text)["input_ids"]) <= room:
        return []
    n_tokens = cache(lambda word: len(tokenize(word)["input_ids"]))
    spans: list[tuple[int, int]] = []
    for word in _WORD.finditer(text):
        edges = np.linspace(*word.span(), n_tokens(word[0]) + 1)
        spans += [(math.floor(start), math.ceil(end)) for start, end in pairwise(edges)]
    return spans


def _pool(tokens: np.ndarray, pooling: str) -> np.ndarray:
    if pooling in ("cls", "lasttoken"):
        return tokens[0 if pooling == "cls" else -1]
    if pooling == "max":
        return tokens.max(axis=0)
    weights = np.arange(1, len(tokens) + 1) if pooling == "weightedmean" else None
    return np.average(tokens, axis=0, weights=weights)


def _combined(windows: np.ndarray) -> np.ndarray:
    """Combine the windows of a text, midway between the extremes of each dimension.

    In a mean, the one window that sets the grade would count for less the longer the text is.
    """
    return (windows.min(axis=0) + windows.max(axis=0)) / 2
