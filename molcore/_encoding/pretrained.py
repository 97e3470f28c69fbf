"""Sentence and picture embeddings from models on Hugging Face. They need the extra `pretrained`."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin

from molcore._data.splits import spread_over
from molcore._encoding.cache import cached_embeddings
from molcore._encoding.pictures import open_picture, picture_bytes
from molcore._errors import MolError
from molcore._stored import stored

MOST_TOKENS = 256
DEPTHS = (0.25, 0.5, 0.75, 1.0)
SIDES = 56, 224


class _Pretrained(TransformerMixin, BaseEstimator, ABC):
    """`revision_` is the commit that `fit` found, and that every later use asks for.

    An empty cell gives a row of NaN.
    """

    def __init__(self, model: str = "") -> None:
        self.model = model

    def fit(self, values: Any, y: Any = None) -> Self:
        self.revision_ = _revision(self.model)
        self._learn(filled := [value for value in values if value])
        self.width_ = self._rows(filled[:1]).shape[1] if filled else 0
        return self

    def transform(self, values: Any) -> np.ndarray:
        rows = np.full((len(values), self.width_), np.nan, dtype=np.float32)
        if self.width_ and (filled := [i for i, value in enumerate(values) if value]):
            rows[filled] = self._rows([values[i] for i in filled])
        return rows

    def _rows(self, values: list[Any]) -> np.ndarray:
        settings = {name: v for name, v in sorted(vars(self).items()) if name != "width_"}
        identity = json.dumps([type(self).__name__, settings, _stamps(self.model)])
        return cached_embeddings(identity, values, self._content, self._embed)

    def _network(self) -> Any:
        return _load("AutoModel", self.model, self.revision_)

    def _learn(self, values: list[Any]) -> None:
        return

    @abstractmethod
    def _content(self, value: Any) -> bytes: ...

    @abstractmethod
    def _embed(self, values: list[Any]) -> np.ndarray: ...


@stored("pretrained-sentences")
class PretrainedSentences(_Pretrained):
    """The mean of the last layer over a text's first 256 tokens."""

    def _content(self, value: str) -> bytes:
        return value.encode(errors="replace")

    def _embed(self, values: list[str]) -> np.ndarray:
        network = self._network()
        tokenizer = _load("AutoTokenizer", self.model, self.revision_)
        texts = [self._content(value).decode() for value in values]
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        )
        with _running(self.model, "text"):
            states = network(**tokens).last_hidden_state.numpy()
        mask = tokens["attention_mask"].numpy()[:, :, None]
        return np.asarray((states * mask).sum(axis=1) / mask.sum(axis=1))


@stored("pretrained-pictures")
class PretrainedPictures(_Pretrained):
    """The patches' mean and spread, and the mean of the middle ones, at four depths.

    The last layer knows what a picture shows; a grade often lies in texture, which the earlier
    layers keep. Pictures are scaled to squares of `side_`, within SIDES. Small ones are enlarged
    by half, so that a patch covers finer texture.
    """

    def _learn(self, values: list[Any]) -> None:
        some = spread_over(np.fromiter(values, object), 50)
        usual = np.median([max(open_picture(value).size) for value in some] or [0])
        self.side_ = int(np.clip(1.5 * usual, *SIDES)) // 28 * 28

    def _content(self, value: Any) -> bytes:
        return picture_bytes(value)

    def _embed(self, values: list[Any]) -> np.ndarray:
        network = self._network()
        import torch

        # A plain vision transformer knows the places of its patches at one size only.
        side = network.config.image_size if network.config.model_type == "vit" else self.side_
        pixels = np.array(
            [open_picture(v).resize((side, side), Image.Resampling.BICUBIC) for v in values]
        )
        mean, spread = _normalisation(self.model, self.revision_)
        batch = torch.from_numpy((pixels / 255 - mean) / spread).float().permute(0, 3, 1, 2)
        with _running(self.model, "pictures"):
            layers = network(pixel_values=batch, output_hidden_states=True).hidden_states
            chosen = [layers[round(depth * (len(layers) - 1))].numpy() for depth in DEPTHS]
        return np.hstack([_pooled(layer) for layer in chosen])


def _pooled(layer: np.ndarray) -> np.ndarray:
    """A layer holds channels by rows by columns, or else tokens (the patches last) by channels."""
    if layer.ndim == 4:
        grid = layer.transpose(0, 2, 3, 1)
    else:
        side = int(np.sqrt(layer.shape[1]))
        grid = layer[:, -(side**2) :].reshape(len(layer), side, side, -1)
    grid = (grid - grid.mean(axis=3, keepdims=True)) / (grid.std(axis=3, keepdims=True) + 1e-6)
    edge, patches = grid.shape[1] // 4, (1, 2)
    middle = grid[:, edge : grid.shape[1] - edge, edge : grid.shape[2] - edge]
    return np.hstack([grid.mean(patches), grid.std(patches), middle.mean(patches)])


@contextmanager
def _running(model: str, what: str) -> Iterator[None]:
    import torch

    try:
        with torch.inference_mode():
            yield
    except (TypeError, ValueError, AttributeError) as error:
        raise MolError(f"The pretrained model {model} cannot embed {what}: {error}") from None


@contextmanager
def _fetching(model: str) -> Iterator[None]:
    if not (find_spec("torch") and find_spec("transformers")):
        raise MolError(
            f"The encoder {model} needs torch and transformers. Install maxordinal with its extra "
            '`pretrained`, as in: pip install ".[pretrained]"'
        )
    try:
        yield
    except Exception as error:  # the hub's client and transformers raise errors of many types
        raise MolError(
            f"Cannot load the pretrained model {model}. Check its name, and that Hugging Face can "
            "be reached or the model is in its cache. A model that brings code of its own is not "
            f"run. {type(error).__name__}: {str(error).strip().splitlines()[0][:200]}"
        ) from None


def _file(model: str, name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    return (
        Path(model, name)
        if Path(model).is_dir()
        else Path(hf_hub_download(model, name, revision=revision))
    )


@cache
def _revision(model: str) -> str | None:
    """The hub's cache keeps each commit's files in a folder of its name. A local model has none."""
    with _fetching(model):
        return None if Path(model).is_dir() else _file(model, "config.json").parent.name


def _stamps(model: str) -> list[int]:
    """What tells that a model in a folder has been replaced."""
    return [path.stat().st_mtime_ns for path in sorted(Path(model).glob("*")) if path.is_file()]


@cache
def _load(part: str, model: str, revision: str | None) -> Any:
    with _fetching(model):
        import transformers

        transformers.logging.disable_progress_bar()
        loader = getattr(transformers, part)
        options = {"dtype": "float32"} if part == "AutoModel" else {}
        return loader.from_pretrained(model, revision=revision, trust_remote_code=False, **options)


@cache
def _normalisation(model: str, revision: str | None) -> tuple[Any, Any]:
    with _fetching(model):
        settings = json.loads(_file(model, "preprocessor_config.json", revision).read_bytes())
        return settings["image_mean"], settings["image_std"]
