"""What the pretrained encoders of text and of pictures share (the extra `pretrained`)."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from molcore._encoding import hub, networks
from molcore._encoding.cache import EmbeddingCache, Embeddings
from molcore._encoding.devices import BEARING_ROUNDING, Device, chosen_device

Cell = TypeVar("Cell", bound=Hashable)


class Pretrained(TransformerMixin, BaseEstimator, ABC, Generic[Cell]):
    """Embeds each different cell once, through the cache. An empty cell gives a row of NaN.

    `revision_` is the commit, or a folder's checksum, that every later use asks for.
    """

    revision_: str | None
    bears_rounding_ = False
    """Whether it may run in half precision. Older models hold none, and grade as they did."""

    def __init__(self, model: str = "") -> None:
        self.model = model

    def fit(self, values: Sequence[Cell] | np.ndarray, y: object = None) -> Self:
        self.revision_ = hub.current_revision(self.model)
        self.bears_rounding_ = self._settings("config.json").get("model_type") in BEARING_ROUNDING
        filled = [value for value in values if value]
        self._learn(filled)
        first = next(self._cache().embeddings(filled[:1], self._embed), None)
        self.width_ = 0 if first is None else len(first)
        return self

    def transform(self, values: Sequence[Cell] | np.ndarray) -> np.ndarray:
        hub.require_revision(self.model, self.revision_)
        matrix = np.full((len(values), self.width_), np.nan, dtype=np.float32)
        rows_of: dict[Cell, list[int]] = {}
        for row, value in enumerate(values):
            if value and self.width_:
                rows_of.setdefault(value, []).append(row)
        distinct = sorted(rows_of, key=self._batch_order)
        embeddings = self._cache().embeddings(distinct, self._embed)
        for value, embedding in zip(distinct, embeddings, strict=True):
            matrix[rows_of[value]] = embedding
        return matrix

    def _cache(self) -> EmbeddingCache:
        return EmbeddingCache(self._identity(), self._content)

    def _identity(self) -> str:
        """All that an embedding depends on. A new name of a class or a field empties the cache."""
        aside = ("width_", "bears_rounding_")
        settings = {name: value for name, value in sorted(vars(self).items()) if name not in aside}
        revision = self.revision_ or hub.current_revision(self.model)
        return json.dumps([type(self).__name__, settings, revision])

    def _device(self) -> Device:
        hub.require_extra(self.model)
        return chosen_device(self.bears_rounding_)

    def _run(self, forward: networks.Forward, **inputs: np.ndarray) -> list[np.ndarray]:
        return networks.run(self.model, self.revision_, self._device(), forward, inputs)

    def _settings(self, name: str) -> Any:
        return hub.settings(self.model, self.revision_, name)

    def _batch_order(self, value: Cell) -> int:
        """The key by which values are sorted into batches."""
        return 0

    @abstractmethod
    def _learn(self, values: list[Cell]) -> None:
        """Choose the settings that suit the model and these training values."""

    @abstractmethod
    def _content(self, value: Cell) -> bytes:
        """What the cache knows a value by."""

    @abstractmethod
    def _embed(self, values: list[Cell]) -> Embeddings:
        """Compute a row for each value."""
