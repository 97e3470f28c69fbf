"""The encoders in stored models of format 2. They encode as they did; no new model has one."""

import io
import re
from itertools import pairwise

import numpy as np
from PIL import Image, ImageOps

from molcore._encoding.embedding import WordPairs
from molcore._encoding.pretrained import PretrainedPictures, PretrainedSentences
from molcore._pictures import Picture, open_picture, picture_bytes
from molcore._storage import stored


@stored("word-pairs")
class SpacedWordPairs(WordPairs):
    """Format 2: as `word-weights`, but with no stems, and a word is a run of letters and digits."""

    @staticmethod
    def _terms(text: str) -> list[str]:
        words = re.findall(r"\w+", text.lower())
        return [*words, *map(" ".join, pairwise(words))]


@stored("pretrained-sentences")
class TruncatedSentences(PretrainedSentences):
    """Format 2: the mean of the last layer over a text's first 256 tokens."""

    prefix_, pooling_, max_tokens_ = "", "mean", 256

    def _learn(self, values: list[str]) -> None:
        return

    def _windows(self, text: str) -> list[str]:
        return [text]


@stored("pretrained-pictures")
class OpaquePictures(PretrainedPictures):
    """Format 2: as `picture-embedding`, but transparency is ignored, and each picture of over 8
    bits has its own scale."""

    def _square(self, picture: Image.Image) -> np.ndarray:
        config = self._load("AutoModel").config
        side = config.image_size if config.model_type == "vit" else self.side_
        return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))

    def _open(self, value: Picture) -> Image.Image:
        open_picture(value)  # refuses what cannot be used
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(picture_bytes(value))))
        if picture.mode[0] in "IF":
            levels = np.asarray(picture, dtype=float)
            picture = Image.fromarray(255 * (levels - levels.min()) / (np.ptp(levels) or 1))
        return picture.convert("RGB")
