"""How often what a model gives a chance comes true."""

from typing import Any

import numpy as np

from molcore._data.scale import chances_above

CALIBRATION_BINS = 10


def calibration(proba: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
    """The stated chance of "above k" against how often it was so, in bins, over all thresholds."""
    said = chances_above(proba)
    happened = truth[:, None] > np.arange(said.shape[1])
    bins = np.minimum(said * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return [
        {
            "said": float(said[at].mean()),
            "happened": float(happened[at].mean()),
            "count": int(at.sum()),
        }
        for at in (bins == b for b in range(CALIBRATION_BINS))
        if at.any()
    ]
