"""How quickly pretrained encoders embed, and how far half precision moves a model's grades."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import RESULTS, ROOT, arguments, example_data, kept, print_table, real_data

from molcore import Cases, JointMOL
from molcore._encoding.devices import chosen_device

BEFORE = "ed8f98d"
PICTURES = {"type": "image", "encoder": "facebook/dinov2-small"}
TEXTS = {"type": "text", "encoder": "sentence-transformers/all-MiniLM-L6-v2"}
# For each real set: its view and column, their type, how many cells to time, and cases to grade.
SETS = {
    "knees": ("knee", "xray", PICTURES, 64, 150),
    "magnets": ("surface", "photo", PICTURES, 32, 100),
    "advisories": ("flaw", "description", TEXTS, 512, 200),
    "browser": ("flaw", "text", TEXTS, 384, 100),
    "terms": ("wording", "text", TEXTS, 48, 0),
}
ROUNDS = 2
TRAINING_CASES = 1_000

# It runs under either version of the code: for each line of input, it times one column.
TIMER = """
import json, os, pickle, sys, tempfile, time
from molcore._encoding.embedding import Embedding

for line in sys.stdin:
    with open(line.strip(), "rb") as file:
        column, cells = pickle.load(file)
    with tempfile.TemporaryDirectory() as os.environ["MOL_CACHE"]:
        embedding, _ = Embedding.fit(column["encoder"], column["type"], cells[:2])
        start = time.perf_counter(), time.process_time()
        embedding.encode(cells[2:])
        print(json.dumps([time.perf_counter() - start[0], time.process_time() - start[1]]))
"""


def data_of(name):
    return example_data(name) if name in ("magnets", "terms") else real_data(name)


def timer(code):
    """A process that runs TIMER with the molcore in this folder."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
    return subprocess.Popen([sys.executable, "-uc", TIMER], cwd=code, **pipes)


def seconds(process, path):
    print(path, file=process.stdin)
    return json.loads(process.stdout.readline())


def speed(folder):
    """The two versions take turns, each with an empty cache and a loaded network."""
    subprocess.run(["git", "archive", "-o", folder / "old.tar", BEFORE], cwd=ROOT, check=True)
    subprocess.run(["tar", "xf", "old.tar"], cwd=folder, check=True)
    with timer(folder) as before, timer(ROOT) as now:
        for name, (view, feature, column, n, _) in SETS.items():
            cells = data_of(name).cases.findings(view)[feature].dropna().drop_duplicates()
            cells = cells.sample(n + 2, random_state=0).to_numpy(object)
            (path := folder / "cells").write_bytes(pickle.dumps((column, cells)))
            rounds = [(seconds(before, path), seconds(now, path)) for _ in range(ROUNDS)]
            old, new = np.min(rounds, axis=0)
            yield name, f"{n / new[0]:.0f}", *(f"{gain:.2f}x" for gain in old / new)


def moved(name, precision):
    """Train in float32, and grade other cases in float32 and in this precision."""
    view, feature, column, _, n = SETS[name]
    data = data_of(name)
    findings = data.cases.findings(view)[[feature]].assign(case=data.cases.case_index(view))
    cases = Cases.from_findings({view: findings}, "case", range(len(data)), types={feature: column})
    groups = data.group_codes
    order = np.argsort(np.random.default_rng(0).permutation(groups.max() + 1)[groups])
    train, test = order[:-n][:TRAINING_CASES], order[-n:]
    os.environ.update(MOL_PRECISION="float32", MOL_CACHE=str(RESULTS / "float32"))
    model = JointMOL(random_state=0).fit(cases[train], data.ranks[train])
    grades, chances = [], []
    for each in ("float32", precision):
        os.environ.update(MOL_PRECISION=each, MOL_CACHE=str(RESULTS / each))
        grades.append(model.predict(cases[test]))
        chances.append(model.predict_proba(cases[test]))
    reached = model.classes_ >= data.ranks[test, None]
    errors = (((each.cumsum(axis=1) - reached) ** 2).sum(axis=1) for each in chances)
    full, half = (pd.Series(each).groupby(groups[test]).sum() for each in errors)
    standard_error = (half - full).std() * np.sqrt(len(full)) / full.sum()
    ratio = f"{half.sum() / full.sum():.3f} ± {standard_error:.3f}"
    change = np.abs(chances[1] - chances[0]).max(axis=1)
    return f"{np.sum(grades[0] != grades[1])} of {n}", change.mean(), change.max(), ratio


def agreement(precision):
    for name in (name for name, (*_, n_graded) in SETS.items() if n_graded):
        yield name, *kept(("embedding", name, precision), moved, name, precision)


if __name__ == "__main__":
    names, _ = arguments(__doc__, ["speed", "bfloat16", "float16"], 1)
    if "speed" in names:
        device = chosen_device(bears_rounding=True)
        header = [f"On {device.name}, in {device.precision}", "Cells a second"]
        with tempfile.TemporaryDirectory() as scratch:
            print_table([*header, "Gain in time", "Gain in processor time"], speed(Path(scratch)))
    for precision in (name for name in names if name != "speed"):
        header = [f"In {precision}", "Grades that change", "Mean change of a chance", "Largest"]
        print_table([*header, "RPS / that in float32"], agreement(precision))
