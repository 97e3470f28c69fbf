"""The encoders that need no download, and the ways of cutting."""

from molcore.internal import ENCODERS
from molcore.pieces import Lines, Paragraphs, Patches, Sentences
from molcore_plugins import Cutter, Encoder, hookimpl


@hookimpl
def molcore_cutters() -> list[Cutter]:
    return [Sentences(), Paragraphs(), Lines(), Patches()]


@hookimpl
def molcore_encoders() -> list[Encoder]:
    return [Encoder(name, build) for name, build in ENCODERS.items()]
