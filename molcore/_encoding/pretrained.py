"""Embeddings of texts, pictures and patches by pretrained networks (the extra `pretrained`)."""

from __future__ import annotations

import hashlib
import io
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Any, Generic, Self, TypeVar

import numpy as np
from PIL import Image
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from molcore._encoding import hub
from molcore._encoding.cache import EmbeddingCache, Embeddings
from molcore._pictures import (
    Box,
    Patch,
    Picture,
    common_levels,
    open_picture,
    picture_bytes,
    picture_file,
)
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.limits import MAX_EMBEDDED_CHARACTERS, check_limit

MOST_TOKENS = 512
WINDOW_TOKENS = 128
"""A text that is too long for the model is read in windows of this many tokens."""
WINDOWS_AT_ONCE = 16
_WORD = re.compile(r"\S{1,16}\s?|\s{1,16}")
POOLINGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""By the key of sentence-transformers' older settings. Any other pooling is a mean."""

DEPTHS = (0.25, 0.5, 0.75, 1.0)
SHORTEST_SIDE, LONGEST_SIDE = 56, 224
SIDE_STEP = 28
PICTURE_SAMPLE = 50
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}

Cell = TypeVar("Cell", bound=Hashable)


class Pretrained(TransformerMixin, BaseEstimator, ABC, Generic[Cell]):
    """Embeds each different cell once, through the cache. An empty cell gives a row of NaN.

    `revision_` is the commit, or a folder's checksum, that every later use asks for.
    """

    revision_: str | None

    def __init__(self, model: str = "") -> None:
        self.model = model

    def fit(self, values: Sequence[Cell] | np.ndarray, y: object = None) -> Self:
        self.revision_ = hub.current_revision(self.model)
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
        settings = {name: value for name, value in sorted(vars(self).items()) if name != "width_"}
        revision = self.revision_ or hub.current_revision(self.model)
        return json.dumps([type(self).__name__, settings, revision])

    def _load(self, part: str) -> Any:
        return hub.load(part, self.model, self.revision_)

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
        with hub.running(self.model, "text"):
            by_text = [self._windows(self._content(value).decode()) for value in values]
            windows = [self.prefix_ + window for of_text in by_text for window in of_text]
            starts = range(0, len(windows), WINDOWS_AT_ONCE)
            rows = np.vstack([self._pooled(windows[at : at + WINDOWS_AT_ONCE]) for at in starts])
        ends = np.cumsum([len(of_text) for of_text in by_text])
        return [_combined(of_text) for of_text in np.split(rows, ends[:-1])]

    def _windows(self, text: str) -> list[str]:
        """The text itself if the model can read it whole, and else overlapping parts of it."""
        remedy = "Split it into several findings, or use the default encoder."
        check_limit(len(text), MAX_EMBEDDED_CHARACTERS, "characters in a text to embed", remedy)
        tokenizer = self._load("AutoTokenizer")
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

    def _pooled(self, texts: list[str]) -> np.ndarray:
        """Run the network, and pool each text's tokens into one row."""
        import torch

        network = self._load("AutoModel")
        if network.config.is_encoder_decoder:
            network = network.get_encoder()
        tokens = self._load("AutoTokenizer")(texts, truncation=True, max_length=self.max_tokens_)
        # Padded here, as some tokenizers have no token for it. The mask hides whichever is used.
        rows = [torch.tensor(ids or [0]) for ids in tokens["input_ids"]]
        lengths = [len(row) for row in rows]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        mask = torch.arange(padded.shape[1]) < torch.tensor(lengths)[:, None]
        states = network(input_ids=padded, attention_mask=mask.long()).last_hidden_state.numpy()
        unpadded = [state[:length] for state, length in zip(states, lengths, strict=True)]
        return np.array([_pool(state, self.pooling_) for state in unpadded])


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


@stored("picture-embedding")
class PretrainedPictures(Pretrained[Picture]):
    """Embeds a picture by its patches' mean, spread and middle, at four depths of a network.

    The last layer knows what a picture shows; a grade often lies in texture, which the earlier
    layers keep. Pictures are scaled to squares of `side_`. Small ones are enlarged by half, so that
    a patch covers finer texture. Those of over 8 bits share the scale `levels_`.
    """

    scaling_: dict[str, Any] | None
    """The mean and spread by which the network wants pixels scaled. Older models hold none."""

    def _learn(self, values: list[Picture]) -> None:
        some = spread_over(np.fromiter(values, object), PICTURE_SAMPLE)
        sides = []
        for picture in some:
            with picture_file(picture) as file:
                sides.append(max(file.size))
        enlarged = int(np.clip(1.5 * np.median(sides or [0]), SHORTEST_SIDE, LONGEST_SIDE))
        self.levels_ = common_levels(some)
        self.side_ = self._fixed_side() or enlarged // SIDE_STEP * SIDE_STEP
        self.scaling_ = self._asked_scaling()

    def _asked_scaling(self) -> dict[str, Any]:
        config = self._settings("processor_config.json").get("image_processor")
        config = config or self._settings("preprocessor_config.json")
        if config.get("do_normalize") is False:
            return {"image_mean": 0.0, "image_std": 1.0}
        return {
            key: usual if config.get(key) is None else config[key]
            for key, usual in IMAGENET.items()
        }

    def _fixed_side(self) -> int | None:
        """The one size at which the network knows the places of its patches, if it has one."""
        config = self._settings("config.json")
        config = config.get("vision_config") or config
        if "patch_size" not in config or config.get("model_type", "").startswith("dino"):
            return None
        return int(np.max(config.get("image_size", LONGEST_SIDE)))

    def _content(self, value: Picture) -> bytes:
        return picture_bytes(value)

    def _open(self, value: Picture) -> Image.Image:
        return open_picture(value, self.levels_)

    def _embed(self, values: list[Picture]) -> np.ndarray:
        grids = self._grids([self._square(self._open(value)) for value in values])
        self._patch_cache(self._content).keep(values, patch_rows(grids[-1]))
        return summarised(grids)

    def patches(self, picture: Picture, tiles: list[Box | None]) -> np.ndarray:
        """The embeddings of a picture's patches: tiles by patches by channels.

        The tile None is the whole picture, whose patches were kept when it was embedded.
        """
        content = self._content(picture)
        digest = hashlib.sha256(content).hexdigest() if any(tiles) else ""

        @cache
        def opened() -> Image.Image:
            return self._open(picture)

        def embed(boxes: list[Box | None]) -> np.ndarray:
            grids = self._grids([self._square(opened().crop(box)) for box in boxes])
            return patch_rows(grids[-1])

        def content_of(tile: Box | None) -> bytes:
            return f"{digest}{tile}".encode() if tile else content

        rows = list(self._patch_cache(content_of).embeddings(tiles, embed))
        return np.reshape(rows, (len(tiles), Patch.ACROSS**2, -1))

    def _patch_cache(self, content: Callable[[Any], bytes]) -> EmbeddingCache:
        return EmbeddingCache(f"{self._identity()} patches", content)

    def _square(self, picture: Image.Image) -> np.ndarray:
        return np.asarray(picture.resize((self.side_, self.side_), Image.Resampling.BICUBIC))

    def _grids(self, squares: list[np.ndarray]) -> list[np.ndarray]:
        """At each of DEPTHS, the patches' features: pictures by rows by columns by channels."""
        network = self._load("AutoModel")
        network = getattr(network, "vision_model", network)  # as of CLIP, which also reads text
        scaling = self.scaling_ or IMAGENET | self._settings("preprocessor_config.json")
        with hub.running(self.model, "pictures"):
            import torch

            pixels = (np.array(squares) / 255 - scaling["image_mean"]) / scaling["image_std"]
            batch = torch.from_numpy(pixels).float().permute(0, 3, 1, 2)
            unmasked = _unmasked(network, len(batch))
            layers = network(
                pixel_values=batch, output_hidden_states=True, **unmasked
            ).hidden_states
            return [_as_grid(layers[round(depth * (len(layers) - 1))].numpy()) for depth in DEPTHS]


def _unmasked(network: Any, n_pictures: int) -> dict[str, Any]:
    """The arguments with which a masked autoencoder sees all patches, each in its place.

    It sorts them by random noise and hides most. With none hidden, it would still shuffle them.
    """
    import torch

    if network.config.model_type != "vit_mae":
        return {}
    network.config.mask_ratio = 0.0
    n_patches = network.embeddings.patch_embeddings.num_patches
    return {"noise": torch.arange(float(n_patches)).expand(n_pictures, -1)}


def _as_grid(layer: np.ndarray) -> np.ndarray:
    """Standardise a layer, as pictures by rows by columns by channels.

    It comes as channels by rows by columns, or else as tokens (the patches last) by channels.
    """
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
    """Sum up the grids of all depths in a row for each picture."""
    parts = []
    patches = (1, 2)  # the axes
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

    of_pictures: BaseEstimator
    width: int = 0

    def __sklearn_clone__(self) -> Self:
        return replace(self)

    def fit_transform(self, patches: np.ndarray) -> np.ndarray:
        first = next(filter(None, patches), None)
        self.width = 0 if first is None else self._of_one_picture([first]).shape[1]
        return self.transform(patches)

    def transform(self, patches: np.ndarray) -> np.ndarray:
        matrix = np.full((len(patches), self.width), np.nan, dtype=np.float32)
        filled = [row for row, patch in enumerate(patches) if patch and self.width]
        for _, run in groupby(filled, key=lambda row: patches[row].picture):
            rows = list(run)
            matrix[rows] = self._of_one_picture(patches[rows].tolist())
        return matrix

    def _of_one_picture(self, patches: list[Patch]) -> np.ndarray:
        picture = patches[0].picture
        if isinstance(self.of_pictures, PretrainedPictures):
            tiles = list(dict.fromkeys(patch.tile for patch in patches))
            place_of = {tile: place for place, tile in enumerate(tiles)}
            grids = self.of_pictures.patches(picture, tiles)
            tile_places = [place_of[patch.tile] for patch in patches]
            return grids[tile_places, [patch.index for patch in patches]]
        opened = open_picture(picture)
        files = np.fromiter((_as_file(opened.crop(patch.box)) for patch in patches), object)
        rows = self.of_pictures.transform(files)
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def _as_file(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "BMP")
    return file.getvalue()
