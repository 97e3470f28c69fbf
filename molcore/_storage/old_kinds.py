"""Column types, their summaries and encoders as formats 1 to 3 stored them.

The classes behave as they did, and no new model has one.
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from PIL import Image, ImageOps

from molcore._dates import DAY_FIRST, MONTH_FIRST
from molcore._encoding.embedding import WordPairs
from molcore._encoding.pretrained_pictures import PretrainedPictures
from molcore._encoding.pretrained_text import PretrainedSentences
from molcore._pictures import Picture, open_picture, picture_bytes
from molcore._plain_text import Rewritten
from molcore._spelling import Spellings
from molcore._storage.kinds import Fields, stored
from molcore.columns._category import Category
from molcore.columns._tags import Tags
from molcore.columns._text import Text

_DATE_ORDERS = {"%d/%m/%Y": DAY_FIRST, "%m/%d/%Y": MONTH_FIRST}


@stored("category-as-spelt")
@dataclass(frozen=True)
class CategoryAsSpelt(Category):
    """Formats 1 and 2: as `category`, but another spelling is another category."""

    @staticmethod
    def _words_in(name: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", name.lower()))

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings((), exported=False)


@stored("tags-as-spelt")
@dataclass(frozen=True)
class TagsAsSpelt(Tags):
    """Format 2: as `tags`, but another spelling is another tag."""

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings((), exported=False)


@stored("text-as-typed")
@dataclass(frozen=True)
class TextAsTyped(Text):
    """Format 3: as `text`, but HTML and invisible characters count as any others."""

    @staticmethod
    def value_of(cell: object) -> str:
        return "" if cell is None else Rewritten(str(cell)).composed().text


@stored("text-of-runs")
@dataclass(frozen=True)
class TextOfRuns(TextAsTyped):
    """Format 2: as `text-as-typed`, but a word is a run of letters and digits."""

    @staticmethod
    def _words_in(text: str) -> set[str]:
        return set(re.findall(r"\w\w+", text.lower()))


def _by_flag(flag: str, *, today: str, before: str) -> Callable[[Fields], tuple[str, Fields]]:
    """Format 3 set a flag on the objects that do not behave as those of format 2."""

    def migrate(fields: Fields) -> tuple[str, Fields]:
        kept = {name: value for name, value in fields.items() if name != flag}
        return today if fields.get(flag) else before, kept

    return migrate


def _date(fields: Fields) -> tuple[str, Fields]:
    return "date", fields | {"order": _DATE_ORDERS.get(fields["order"])}


MIGRATIONS: dict[str, Callable[[Fields], tuple[str, Fields]]] = {
    "category": _by_flag("any_spelling", today="category", before="category-as-spelt"),
    "tags": _by_flag("any_spelling", today="tags", before="tags-as-spelt"),
    "text": _by_flag("any_script", today="text-as-typed", before="text-of-runs"),
    "date": _date,
    "lines-cutter": lambda fields: ("lines-as-typed", fields),
    "paragraphs-cutter": lambda fields: ("paragraphs-as-typed", fields),
    "sentences-cutter": lambda fields: ("icu-sentences", fields),
}
"""For each old kind, what turns its stored fields into today's kind and fields."""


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

    scaling_ = None

    def _square(self, picture: Image.Image) -> np.ndarray:
        config = self._settings("config.json")
        side = config.get("image_size", 224) if config["model_type"] == "vit" else self.side_
        return np.asarray(picture.resize((side, side), Image.Resampling.BICUBIC))

    def _open(self, value: Picture) -> Image.Image:
        open_picture(value)  # refuses what cannot be used
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(picture_bytes(value))))
        if picture.mode[0] in "IF":
            levels = np.asarray(picture, dtype=float)
            picture = Image.fromarray(255 * (levels - levels.min()) / (np.ptp(levels) or 1))
        return picture.convert("RGB")
