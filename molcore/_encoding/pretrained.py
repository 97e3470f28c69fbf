"""What the pretrained encoders share. They need the extra `pretrained`."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from molcore._encoding import hub
from molcore._encoding.cache import EmbeddingCache


class Pretrained(TransformerMixin, BaseEstimator, ABC):
    """`revision_` is the commit, or a folder's checksum, that every later use asks for.

    An empty cell gives a row of NaN.
    """

    revision_: str | None

    def __init__(self, model: str = "") -> None:
        self.model = model

    def fit(self, values: Any, y: Any = None) -> Self:
        self.revision_ = hub.current_revision(self.model)
        self._learn(filled := [value for value in values if value])
        self.width_ = len(next(self._cache().embeddings(filled[:1], self._embed), ()))
        return self

    def transform(self, values: Any) -> np.ndarray:
        hub.require_revision(self.model, self.revision_)
        rows = np.full((len(values), self.width_), np.nan, dtype=np.float32)
        places: dict[Any, list[int]] = {}
        for i, value in enumerate(values):
            if value and self.width_:
                places.setdefault(value, []).append(i)
        distinct = sorted(places, key=self._batch_order)
        embeddings = self._cache().embeddings(distinct, self._embed)
        for value, embedding in zip(distinct, embeddings, strict=True):
            rows[places[value]] = embedding
        return rows

    def _cache(self) -> EmbeddingCache:
        return EmbeddingCache(self._identity(), self._content)

    def _identity(self) -> str:
        settings = {name: v for name, v in sorted(vars(self).items()) if name != "width_"}
        revision = self.revision_ or hub.current_revision(self.model)
        return json.dumps([type(self).__name__, settings, revision])

    def _load(self, part: str) -> Any:
        return hub.load(part, self.model, self.revision_)

    def _settings(self, name: str) -> Any:
        return hub.settings(self.model, self.revision_, name)

    def _batch_order(self, value: Any) -> int:
        return 0

    @abstractmethod
    def _learn(self, values: list[Any]) -> None:
        """Choose the settings that suit the model and these training values."""

    @abstractmethod
    def _content(self, value: Any) -> bytes:
        """What the cache knows a value by."""

    @abstractmethod
    def _embed(self, values: list[Any]) -> Any:
        """A row for each value."""
