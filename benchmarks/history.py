"""Forecasts from history: time and memory as the cases and the histories grow.

The cases are simulated, and `mol train` runs as a user runs it.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import MOL, kept, measured, print_table

SPEC = """\
name: sites
data: cases.parquet
case: [site, day]
history: {of: site, at: day}
label: grade
scale: [0, 1, 2]
views:
  reading: {features: [depth, width], earlier: all}
"""
SIZES = [(1_000, 100), (10_000, 100), (1, 10_000), (1, 100_000)]


def trained(n_things, n_each):
    """Each thing has a lasting level and a slow swing, which its readings show with noise."""
    rng, day = np.random.default_rng(0), np.tile(np.arange(n_each), n_things)
    site = np.repeat(np.arange(n_things), n_each)
    level = rng.normal(size=n_things)[site] + np.sin(day / 9 + site)
    depth, width, score = level + rng.normal(0, 0.5, (3, len(day)))
    table = pd.DataFrame({"site": site, "day": np.datetime64("1750-01-01") + day})
    table = table.assign(depth=depth, width=width, grade=np.searchsorted([0, 1], score))
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(Path(folder, "cases.parquet"))
        Path(folder, "spec.yaml").write_text(SPEC)
        return measured([*MOL, "train", "spec.yaml"], Path(folder))


if __name__ == "__main__":
    rows = []
    for place, (n_things, n_each) in enumerate(SIZES):
        run = kept(("history", n_things, n_each), trained, n_things, n_each)
        growth = f"{run['seconds'] / rows[-1][2]:.1f}" if place % 2 else ""
        sizes = f"{n_things:,}", f"{n_things * n_each:,}"
        rows.append([*sizes, round(run["seconds"]), growth, f"{run['gb']:.1f}"])
    print_table(["Things", "Cases", "Seconds", "Times those of a tenth", "Peak GB"], rows)
