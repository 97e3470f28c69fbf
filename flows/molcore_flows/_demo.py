"""A small simulated project: pipelines that are graded by their worst defect."""

from pathlib import Path

import numpy as np
import pandas as pd

from molcore import MolError
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.tables import write_table

SCALE = ["sound", "monitor", "repair", "replace"]
SPEC = """\
# Simulated data: no real pipe was inspected. A section of pipe gets the grade of its worst defect.
name: demo
data: sections.csv                  # a row per case
case: section
group: line                         # sections of one line stay on one side of every split
label: grade                        # empty where no one has graded the section yet
scale: [sound, monitor, repair, replace]
views:                              # a table per kind of finding, with a row per finding
  crack:
    data: cracks.csv
    features: [length_mm, depth_mm, direction]
  corrosion:
    data: corrosion.csv
    features: [wall_loss_percent, area_cm2]
"""


def write_demo(folder: Path, n_cases: int = 900, seed: int = 0) -> Path:
    """Returns the spec's path. A demo that is already there is left as it is."""
    spec = folder / "spec.yaml"
    if spec.is_file() and spec.read_bytes().startswith(SPEC[:40].encode()):
        return spec
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MolError(f"{folder} already holds something else. Name another folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in simulate_tables(n_cases, seed).items():
        write_table(folder / name, table)
    write_text(spec, SPEC)
    return spec


def simulate_tables(n_cases: int, seed: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    ids = np.array([f"S{number:04d}" for number in range(1, n_cases + 1)])
    counts = rng.poisson(0.9, (2, n_cases))
    counts[rng.integers(2, size=n_cases), np.arange(n_cases)] += counts.sum(axis=0) == 0
    cracked, corroded = (np.repeat(np.arange(n_cases), count) for count in counts)

    length = rng.gamma(3, 12, len(cracked)).round()
    depth = rng.gamma(2.5, 0.7, len(cracked)).round(1)
    direction = rng.choice(["along", "across", "oblique"], len(cracked))
    loss = rng.uniform(2, 70, len(corroded)).round()
    area = rng.gamma(2, 20, len(corroded)).round()
    severity = {
        "crack": depth * np.sqrt(length) / 9 * np.where(direction == "along", 1.4, 0.9),
        "corrosion": loss / 28 * (0.5 + np.sqrt(area) / 12),
    }
    worst = np.zeros(n_cases, dtype=int)
    for owner, score in zip((cracked, corroded), severity.values(), strict=True):
        np.maximum.at(worst, owner, np.searchsorted([1.0, 1.7, 2.4], rng.normal(score, 0.15)))
    grades = np.where(rng.random(n_cases) < 0.8, np.array(SCALE)[worst], "")
    lines = [f"L{position // 6 + 1:03d}" for position in range(n_cases)]
    return {
        "sections.csv": pd.DataFrame({"section": ids, "line": lines, "grade": grades}),
        "cracks.csv": pd.DataFrame(
            {
                "section": ids[cracked],
                "length_mm": length,
                "depth_mm": depth,
                "direction": direction,
            }
        ),
        "corrosion.csv": pd.DataFrame(
            {"section": ids[corroded], "wall_loss_percent": loss, "area_cm2": area}
        ),
    }
