"""Embeddings of pictures, and of their patches, by pretrained networks."""

from __future__ import annotations

import hashlib
import io
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import sparse
from sklearn.base import BaseEstimator

from molcore._encoding import networks
from molcore._encoding.cache import EmbeddingCache
from molcore._encoding.pretrained import Pretrained
from molcore._encoding.progress import Progress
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

DEPTHS = (0.25, 0.5, 0.75, 1.0)
SHORTEST_SIDE, LONGEST_SIDE = 56, 224
SIDE_STEP = 28
PICTURE_SAMPLE = 50
TOKEN_SIDE = 14
"""The pixels across one token of the usual network, by which the size of a batch is chosen."""
DECODED_AT_ONCE = 4
"""A large photograph takes longer to decode than to embed, and hundreds of megabytes."""
IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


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
        with ThreadPoolExecutor(DECODED_AT_ONCE) as pool:
            squares = list(pool.map(lambda value: self._square(self._open(value)), values))
        rows, patches = [], []
        for grids in map(self._grids, self._batches(squares)):
            rows.append(summarised(grids))
            patches.append(patch_rows(grids[-1]))
        self._patch_cache(self._content).keep(values, np.vstack(patches))
        return np.vstack(rows)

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
            batches = self._batches([self._square(opened().crop(box)) for box in boxes])
            return np.vstack([patch_rows(self._grids(batch)[-1]) for batch in batches])

        def content_of(tile: Box | None) -> bytes:
            return f"{digest}{tile}".encode() if tile else content

        rows = list(self._patch_cache(content_of).embeddings(tiles, embed))
        return np.reshape(rows, (len(tiles), Patch.ACROSS**2, -1))

    def _patch_cache(self, content: Callable[[Any], bytes]) -> EmbeddingCache:
        return EmbeddingCache(f"{self._identity()} patches", content)

    def _square(self, picture: Image.Image) -> np.ndarray:
        return np.asarray(picture.resize((self.side_, self.side_), Image.Resampling.BICUBIC))

    def _batches(self, squares: list[np.ndarray]) -> list[list[np.ndarray]]:
        size = math.ceil(self._device().tokens_at_once / (self.side_ / TOKEN_SIDE) ** 2)
        return [squares[start : start + size] for start in range(0, len(squares), size)]

    def _grids(self, squares: list[np.ndarray]) -> list[np.ndarray]:
        """At each of DEPTHS, the patches' features: pictures by rows by columns by channels."""
        scaling = self.scaling_ or IMAGENET | self._settings("preprocessor_config.json")
        with networks.running(self.model, "pictures"):
            pixels = (np.array(squares) / 255 - scaling["image_mean"]) / scaling["image_std"]
            layers = self._run(_layers_at_depths, pixels=pixels.astype(np.float32))
            return [_as_grid(layer) for layer in layers]


def _layers_at_depths(network: Any, pixels: Any) -> list[Any]:
    network = getattr(network, "vision_model", network)  # as of CLIP, which also reads text
    layers = network(
        pixel_values=pixels.permute(0, 3, 1, 2),
        output_hidden_states=True,
        **_unmasked(network, pixels),
    ).hidden_states
    return [layers[round(depth * (len(layers) - 1))] for depth in DEPTHS]


def _unmasked(network: Any, pixels: Any) -> dict[str, Any]:
    """The arguments with which a masked autoencoder sees all patches, each in its place.

    It sorts them by random noise and hides most. With none hidden, it would still shuffle them.
    """
    import torch

    if network.config.model_type != "vit_mae":
        return {}
    network.config.mask_ratio = 0.0
    n_patches = network.embeddings.patch_embeddings.num_patches
    return {"noise": torch.arange(float(n_patches), device=pixels.device).expand(len(pixels), -1)}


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
        progress = Progress("embedding patches", len(filled))
        for _, run in groupby(filled, key=lambda row: patches[row].picture):
            rows = list(run)
            matrix[rows] = self._of_one_picture(patches[rows].tolist())
            progress.advance(len(rows))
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
