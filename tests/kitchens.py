"""A simulated project with a history: kitchens that are visited again and again."""

from pathlib import Path

import numpy as np
import pandas as pd

from support import SCALE

SPEC = """\
name: kitchens
data: visits.csv
case: visit
history: {of: kitchen, at: day}
label: grade
scale: [low, medium, high]
shared: [seats]
model: {base: sparse-linear}
views:
  fault: {data: faults.csv, features: [kind, size], earlier: 400 days}
"""
FIRST_DAY = pd.Timestamp("2020-01-01")


def simulated(n_kitchens=60, n_visits=600, seed=0):
    """Each kitchen has a lasting level of dirt, which its grades and faults show with noise."""
    rng = np.random.default_rng(seed)
    dirt, seats = rng.normal(size=n_kitchens), rng.integers(10, 90, n_kitchens)
    kitchen = rng.integers(n_kitchens, size=n_visits)
    days = FIRST_DAY + pd.to_timedelta(rng.integers(0, 700, n_visits) // 7 * 7, "D")
    score = dirt[kitchen] + rng.normal(0, 0.5, n_visits)
    visits = pd.DataFrame({"visit": [f"v{i}" for i in range(n_visits)], "day": days})
    visits = visits.assign(kitchen=[f"k{k}" for k in kitchen], seats=seats[kitchen])
    visits["grade"] = np.array(SCALE)[np.searchsorted([-0.3, 0.8], score)]
    of = np.repeat(np.arange(n_visits), rng.integers(3, size=n_visits))
    size = (score[of] + rng.normal(0, 0.5, len(of))).round(2)
    faults = pd.DataFrame({"visit": visits["visit"][of].to_numpy(), "size": size})
    return visits, faults.assign(kind=np.where(size > 0.8, "mice", "dust"))


def project(visits, faults, spec=SPEC):
    visits.to_csv("visits.csv", index=False)
    faults.to_csv("faults.csv", index=False)
    Path("spec.yaml").write_text(spec)
    return "spec.yaml"
