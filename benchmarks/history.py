"""Forecasts from history: what they find on real records, and their cost on simulated ones.

`mol train` runs as a user runs it.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import MOL, ROOT, arguments, kept, measured, print_table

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
TENFOLD = [((1_000, 100), (10_000, 100)), ((1, 10_000), (1, 100_000))]
EXAMPLES = {"restaurants": "food", "san-francisco": "san_francisco", "tomorrows-air": "india_aqi"}


def holdout(name):
    """The RPS of an example, and the severe cases that a quarter of the visits find."""
    spec, data = ROOT / "examples" / f"{name}.yaml", Path(os.environ["MOL_DATA"], EXAMPLES[name])
    with tempfile.TemporaryDirectory() as home:
        command = [*MOL, "train", spec, "--data-dir", data, "--json"]
        result = json.loads(subprocess.check_output(command, env=os.environ | {"MOL_HOME": home}))
    row = next(row for row in result["budget"]["rows"] if row["share"] == 0.25)
    counts = row["cases"], row["severe"], *row["found"].values()
    return [name, result["metrics"]["rps"], *(f"{count:,.0f}" for count in counts)]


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


def growth():
    for sizes in TENFOLD:
        small, large = runs = [kept(("history", *size), trained, *size) for size in sizes]
        ratios = "", f"{large['seconds'] / small['seconds']:.1f}"
        for (n_things, n_each), run, ratio in zip(sizes, runs, ratios, strict=True):
            counts = f"{n_things:,}", f"{n_things * n_each:,}"
            yield *counts, round(run["seconds"]), ratio, f"{run['gb']:.1f}"


if __name__ == "__main__":
    names, _ = arguments(__doc__, [*EXAMPLES, "growth"], 1)
    if os.environ.get("MOL_DATA"):
        ways = ["Found by the model", "Same as last time", "Longest overdue", "At random"]
        rows = (kept(("history", name), holdout, name) for name in EXAMPLES if name in names)
        print_table(["Example", "RPS", "Test cases", "Severe", *ways], rows)
    if "growth" in names:
        print_table(["Things", "Cases", "Seconds", "Growth in time", "Peak GB"], growth())
