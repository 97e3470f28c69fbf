"""Embeddings of text by a pretrained model."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import Any

import numpy as np

from molcore._encoding import hub
from molcore._encoding.pretrained import Pretrained
from molcore._storage import stored
from molcore.limits import MAX_EMBEDDED_CHARACTERS, check_limit

MOST_TOKENS = 512
WINDOW_TOKENS = 128
"""A text that is too long for the model is read in windows of this many tokens."""
WINDOWS_AT_ONCE = 16
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""By the key of sentence-transformers' older settings. Any other pooling is a mean."""


@stored("text-embedding")
class PretrainedSentences(Pretrained):
    """The last layer of a text model, with the `pooling_` and `prefix_` that the model asks for.

    A text of more than `max_tokens_` is cut into windows, whose embeddings are combined.
    """

    def _learn(self, values: list[Any]) -> None:
        own = self._settings("config_sentence_transformers.json")
        prompts = own.get("prompts") or {}
        named = (own.get("default_prompt_name"), "classification", "Classification", "query")
        # The e5 family says that it needs a prefix only in its documentation.
        is_e5 = re.search(r"\be5\b", PurePath(self.model).name.lower().replace("_", "-"))
        self.prefix_ = next(filter(None, map(prompts.get, named)), "query: " if is_e5 else "")
        self.pooling_ = self._own_pooling()
        config = self._settings("config.json")
        self.max_tokens_ = min(
            self._settings("sentence_bert_config.json").get("max_seq_length") or MOST_TOKENS,
            self._settings("tokenizer_config.json").get("model_max_length") or MOST_TOKENS,
            config.get("max_position_embeddings", MOST_TOKENS + 2) - 2,  # RoBERTa reserves two
        )

    def _own_pooling(self) -> str:
        for module in self._settings("modules.json"):
            if module["type"].endswith("Pooling"):
                config = self._settings(f"{module['path']}/config.json")
                chosen = (
                    name for key, name in POOLINGS.items() if config.get(f"pooling_mode_{key}")
                )
                return str(config.get("pooling_mode") or next(chosen, "mean"))
        return "mean"

    def _content(self, value: str) -> bytes:
        return value.encode(errors="replace")

    def _batch_order(self, value: str) -> int:
        """Texts of like length go together, so that little is spent on padding."""
        return len(value)

    def _embed(self, values: list[str]) -> list[np.ndarray]:
        with hub.running(self.model, "text"):
            windows = [self._windows(self._content(value).decode()) for value in values]
            texts = [self.prefix_ + window for own in windows for window in own]
            starts = range(0, len(texts), WINDOWS_AT_ONCE)
            rows = np.vstack([self._pooled(texts[i : i + WINDOWS_AT_ONCE]) for i in starts])
        return list(map(_combined, np.split(rows, np.cumsum(list(map(len, windows)))[:-1])))

    def _windows(self, text: str) -> list[str]:
        remedy = "Split it into several findings, or use the default encoder."
        check_limit(len(text), MAX_EMBEDDED_CHARACTERS, "characters in a text to embed", remedy)
        tokenizer = self._load("AutoTokenizer")
        room = self.max_tokens_ - len(tokenizer(self.prefix_)["input_ids"])
        tokens = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        if len(spans := tokens["offset_mapping"]) <= room:
            return [text]
        # Neighbours overlap by a quarter, so that no phrase is seen only in halves.
        size = min(WINDOW_TOKENS, room * 9 // 10)
        firsts = np.linspace(0, len(spans) - size, 1 - 4 * (size - len(spans)) // (3 * size))
        return [text[spans[i][0] : spans[i + size - 1][1]] for i in firsts.astype(int)]

    def _pooled(self, texts: list[str]) -> np.ndarray:
        import torch

        network = self._load("AutoModel")
        network = network.get_encoder() if network.config.is_encoder_decoder else network
        tokens = self._load("AutoTokenizer")(texts, truncation=True, max_length=self.max_tokens_)
        # Padded here, as some tokenizers have no token for it. The mask hides whichever is used.
        rows = [torch.tensor(own or [0]) for own in tokens["input_ids"]]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]
        states = network(input_ids=ids, attention_mask=mask.long()).last_hidden_state.numpy()
        pairs = zip(states, rows, strict=True)
        return np.array([_pool(own[: len(row)], self.pooling_) for own, row in pairs])


def _pool(tokens: np.ndarray, pooling: str) -> np.ndarray:
    if pooling in ("cls", "lasttoken"):
        return tokens[0 if pooling == "cls" else -1]
    if pooling == "max":
        return tokens.max(axis=0)
    weights = np.arange(1, len(tokens) + 1) if pooling == "weightedmean" else None
    return np.average(tokens, axis=0, weights=weights)


def _combined(windows: np.ndarray) -> np.ndarray:
    """Midway between the extremes of each dimension.

    In a mean, the one window that sets the grade would count for less the longer the text is.
    """
    return (windows.min(axis=0) + windows.max(axis=0)) / 2
