"""Embeddings of pictures by a pretrained model."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image

from molcore._encoding import hub
from molcore._encoding.cache import EmbeddingCache
from molcore._encoding.pretrained import Pretrained
from molcore._pictures import Box, Patch, common_levels, open_picture, picture_bytes, picture_file
from molcore._sampling import spread_over
from molcore._storage import stored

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
