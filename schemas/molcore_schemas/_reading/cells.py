# HANDOVER
# ruff: noqa
from molcore.columns import Cells
from molcore.internal import (
    OFF_SCALE,
    byte_range,
    chained,
    encoded,
    mask_of,
    matching,
    may_hold,
    trimmed,
)
