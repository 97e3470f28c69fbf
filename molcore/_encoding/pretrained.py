"""What the pretrained encoders share. They need the extra `pretrained`."""

from __future__ import annotations

import hashlib
import io
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from molcore._encoding import hub
from molcore._encoding.hub import EmbeddingCache
from molcore._pictures import Box, Patch, common_levels, open_picture, picture_bytes, picture_file
from molcore._sampling import spread_over
from molcore._storage import stored
from molcore.limits import MAX_EMBEDDED_CHARACTERS, check_limit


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


DEPTHS = (0.25, 0.5, 0.75, 1.0)
SIDES = 56, 224
SAMPLE = 50
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


@stored("picture-embedding")
class PretrainedPictures(Pretrained):
    """The patches' mean and spread, and the mean of the middle ones, at four depths.

    The last layer knows what a picture shows; a grade often lies in texture, which the earlier
    layers keep. Pictures are scaled to squares of `side_`, within SIDES. Small ones are enlarged
    by half, so that a patch covers finer texture. Those of over 8 bits share the scale `levels_`.
    """

    def _learn(self, values: list[Any]) -> None:
        some, sizes = spread_over(np.fromiter(values, object), SAMPLE), []
        for value in some:
            with picture_file(value) as file:
                sizes.append(max(file.size))
        self.levels_ = common_levels(some)
        self.side_ = self._fixed_side() or (
            int(np.clip(1.5 * np.median(sizes or [0]), *SIDES)) // 28 * 28
        )

    def _fixed_side(self) -> int | None:
        """Most vision transformers know the places of their patches at one size only."""
        config = self._settings("config.json")
        config = config.get("vision_config") or config
        flexible = "patch_size" not in config or config.get("model_type", "").startswith("dino")
        return None if flexible else int(np.max(config.get("image_size", SIDES[1])))

    def _content(self, value: Any) -> bytes:
        return picture_bytes(value)

    def _open(self, value: Any) -> Image.Image:
        return open_picture(value, self.levels_)

    def _embed(self, values: list[Any]) -> np.ndarray:
        grids = self._grids([self._square(self._open(value)) for value in values])
        self._patch_cache(self._content).keep(values, patch_rows(grids[-1]))
        return summarised(grids)

    def patches(self, picture: Any, tiles: list[Box | None]) -> np.ndarray:
        """The embeddings of a picture's patches: tiles by patches by channels.

        The tile None is the whole picture, whose patches were kept when it was embedded.
        """
        content, opened = self._content(picture), cache(lambda: self._open(picture))
        digest = hashlib.sha256(content).hexdigest() if any(tiles) else ""

        def embed(boxes: list[Box | None]) -> np.ndarray:
            return patch_rows(self._grids([self._square(opened().crop(box)) for box in boxes])[-1])

        kept = self._patch_cache(lambda tile: f"{digest}{tile}".encode() if tile else content)
        return np.reshape([*kept.embeddings(tiles, embed)], (len(tiles), Patch.ACROSS**2, -1))

    def _patch_cache(self, content: Callable[[Any], bytes]) -> EmbeddingCache:
        return EmbeddingCache(f"{self._identity()} patches", content)

    def _square(self, picture: Image.Image) -> np.ndarray:
        return np.asarray(picture.resize((self.side_, self.side_), Image.Resampling.BICUBIC))

    def _grids(self, squares: list[np.ndarray]) -> list[np.ndarray]:
        """At each of DEPTHS, the patches' features: pictures by rows by columns by channels."""
        network = self._load("AutoModel")
        network = getattr(network, "vision_model", network)  # as of CLIP, which also reads text
        scaling = IMAGENET | self._settings("preprocessor_config.json")
        with hub.running(self.model, "pictures"):
            import torch

            pixels = (np.array(squares) / 255 - scaling["image_mean"]) / scaling["image_std"]
            batch = torch.from_numpy(pixels).float().permute(0, 3, 1, 2)
            layers = network(pixel_values=batch, output_hidden_states=True).hidden_states
            return [_as_grid(layers[round(depth * (len(layers) - 1))].numpy()) for depth in DEPTHS]


def _as_grid(layer: np.ndarray) -> np.ndarray:
    """A layer holds channels by rows by columns, or else tokens (the patches last) by channels."""
    if layer.ndim == 4:
        grid = layer.transpose(0, 2, 3, 1)
    else:
        side = int(np.sqrt(layer.shape[1]))
        grid = layer[:, -(side**2) :].reshape(len(layer), side, side, -1)
    return (grid - grid.mean(axis=3, keepdims=True)) / (grid.std(axis=3, keepdims=True) + 1e-6)


def patch_rows(grid: np.ndarray) -> np.ndarray:
    """For each picture, the largest of each channel within each patch, in one row.

    In a mean, a flaw that fills only a corner of its patch would count for little.
    """
    for axis in (1, 2):
        edges = np.arange(Patch.ACROSS + 1) * grid.shape[axis] / Patch.ACROSS
        spans = (range(math.floor(start), math.ceil(end)) for start, end in pairwise(edges))
        grid = np.stack([grid.take(span, axis).max(axis) for span in spans], axis)
    return grid.reshape(len(grid), -1)


def summarised(grids: list[np.ndarray]) -> np.ndarray:
    """A row for each picture."""
    parts, patches = [], (1, 2)
    for grid in grids:
        edge = grid.shape[1] // 4
        middle = grid[:, edge : grid.shape[1] - edge, edge : grid.shape[2] - edge]
        parts += [grid.mean(patches), grid.std(patches), middle.mean(patches)]
    return np.hstack(parts)


@stored("patch-embedding")
@dataclass
class PatchEmbedding:
    """Embeds patches by the fitted encoder of their pictures. An empty cell gives a row of NaN.

    A pretrained network gives all patches in one pass. Any other encoder gets each as a picture.
    """

    of_pictures: Any
    width: int = 0

    def __sklearn_clone__(self) -> Self:
        return replace(self)

    def fit_transform(self, patches: np.ndarray) -> np.ndarray:
        self.width = self._rows([next(filter(None, patches))]).shape[1] if any(patches) else 0
        return self.transform(patches)

    def transform(self, patches: np.ndarray) -> np.ndarray:
        rows = np.full((len(patches), self.width), np.nan, dtype=np.float32)
        filled = (i for i, patch in enumerate(patches) if patch and self.width)
        for _, run in groupby(filled, lambda i: patches[i].picture):
            own = list(run)
            rows[own] = self._rows(patches[own].tolist())
        return rows

    def _rows(self, patches: list[Patch]) -> np.ndarray:
        """They are all of one picture."""
        if isinstance(self.of_pictures, PretrainedPictures):
            tiles = {tile: i for i, tile in enumerate(dict.fromkeys(p.tile for p in patches))}
            grids = self.of_pictures.patches(patches[0].picture, list(tiles))
            return grids[[tiles[p.tile] for p in patches], [p.index for p in patches]]
        picture = open_picture(patches[0].picture)
        files = np.fromiter((_as_file(picture.crop(p.box)) for p in patches), object)
        rows = self.of_pictures.transform(files)
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def _as_file(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "BMP")
    return file.getvalue()
