"""The encoders that need no download."""

from molcore.internal import ENCODERS
from molcore_plugins import Encoder, hookimpl


@hookimpl
def molcore_encoders() -> list[Encoder]:
    return [Encoder(name, build) for name, build in ENCODERS.items()]
