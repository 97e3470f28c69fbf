"""What the benchmarks share: real data, kept results, and tables.

Every result is kept under benchmarks/.results, so a stopped benchmark resumes. Delete that folder
after changing the code.
"""

import argparse
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from readers import READERS

from molcore import Cases
from molcore.internal import finding_ranks, group_folds
from molcore_schemas import Dataset, load_spec
from molcore_schemas.internal import load_records

ROOT = Path(__file__).parent.parent
RESULTS = Path(__file__).parent / ".results"
MOL = [sys.executable, "-c", "from molcore_flows._cli import main; main()"]
BAGS = ("musk1", "musk2", "elephant")
WITH_PIECES = ("terms", "magnets")
SPECS = {
    "cbis-ddsm": ("mammography", "cbis_ddsm"),
    "bridges": ("bridges", "bridges"),
    "air-quality": ("air-quality", "india_aqi"),
    **{name: (name, name) for name in ("crashes", "food", "advisories", "knees")},
}
RECORDS = [*(name for name in SPECS if name != "bridges"), *READERS]


def arguments(description, choices, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", help=f"any of: {' '.join(choices)}")
    parser.add_argument("--seeds", type=int, default=seeds)
    options = parser.parse_args()
    if unknown := set(options.only) - set(choices):
        parser.error(f"unknown: {' '.join(unknown)}")
    names = options.only or list(choices)
    if not os.environ.get("MOL_DATA") and (
        real := [n for n in names if n in (*BAGS, *SPECS, *READERS, *WITH_PIECES)]
    ):
        print(f"Skipping {', '.join(real)}: MOL_DATA is not set.", file=sys.stderr)
        names = [name for name in names if name not in real]
    return names, range(options.seeds)


def kept(key, compute, *args):
    """`compute(*args)`, or what it gave last time."""
    path = RESULTS / (re.sub(r"[^\w.,-]+", "_", "-".join(map(str, key))) + ".json")
    if not path.exists():
        RESULTS.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(compute(*args)))
        draft.replace(path)
    return json.loads(path.read_text())


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def apart(function, *args):
    """In a fresh process, so that the peak of memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measured(command, folder, **env):
    """The command's seconds, processor seconds and peak GB, and the machine's load meanwhile."""
    start, peak, cpu, loads = time.perf_counter(), 0, {}, []
    env = os.environ | {"MOL_HOME": str(folder / ".mol")} | env
    process = psutil.Popen(command, cwd=folder, env=env, stdout=sys.stderr)
    while process.poll() is None:
        total = 0
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                total += member.memory_full_info().pss
                cpu[member.pid] = sum(member.cpu_times()[:2])
        peak, loads = max(peak, total), [*loads, os.getloadavg()[0]]
        time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "cpu": sum(cpu.values()), "gb": peak / 1e9, "load": np.mean(loads)}


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def fitted(train, estimator):
    return estimator.fit(train.training_cases, train.y)


def of_simulated(data):
    return Dataset.from_cases(data.cases, data.y - 1, data.y - 1, data.scale)


def folder_of(name):
    """The folder of a real set. Pictures come in an archive, and are unpacked beside its tables."""
    folder = Path(os.environ["MOL_DATA"]) / name
    if not (folder / "images.zip").exists():
        return folder
    tables = list(folder.glob("*.csv"))
    if not all((RESULTS / name / table.name).exists() for table in tables):
        shutil.unpack_archive(folder / "images.zip", RESULTS / name)
        for table in tables:
            shutil.copyfile(table, RESULTS / name / table.name)
    return RESULTS / name


def example_data(name):
    """A real set as the example of the same name reads it."""
    return load_records(load_spec(ROOT / "examples" / f"{name}.yaml", folder_of(name)))


@cache
def real_data(name):
    """Fully graded cases on a scale of ranks. They hold the grades of findings, where known."""
    folder = Path(os.environ["MOL_DATA"])
    if name in READERS:
        return READERS[name](folder / name)
    if name in BAGS:
        table = pd.read_csv(folder / "mil" / f"{name}.csv", header=None)
        y = table.groupby(1)[0].max().clip(lower=0)
        cases = Cases.from_findings({"instance": table.drop(columns=0)}, 1, y.index)
        return Dataset.from_cases(cases, y.to_numpy(), y.to_numpy(), [0, 1])
    example, subfolder = SPECS[name]
    dataset = load_records(load_spec(ROOT / "examples" / f"{example}.yaml", folder_of(subfolder)))
    cases, (low, high), scale = dataset.cases, dataset.bounds, dataset.spec.scale
    findings = finding_ranks(cases, np.array(scale))
    keep, first, last = (low == high) & (cases.counts().sum(axis=1) > 0), 0, len(scale) - 1
    if name == "cbis-ddsm":  # breasts with no finding graded 0 or 1
        first = scale.index(2)
        for view, ranks in findings.items():
            keep[cases.case_index(view)[ranks < first]] = False
    if name == "bridges":  # grades clipped to 3..8
        first, last = scale.index(8), scale.index(3)
    if name == "advisories":  # the example leaves the flaws' grades out
        grades = pd.read_csv(folder / subfolder / "flaws.csv")["severity"].map(scale.index)
        findings = {"flaw": grades.to_numpy()[cases.findings("flaw").index]}
    y = np.clip(low, first, last) - first
    known = {v: np.clip(r, first, last) - first for v, r in findings.items() if (r >= 0).any()}
    return Dataset.from_cases(
        cases.with_finding_grades(known), y, y, list(range(last - first + 1))
    )[keep]


def folds_of(name, n_folds, seed):
    """(train, test) pairs that keep groups whole. Training never sees the grades of findings."""
    data = real_data(name)
    hidden = replace(data, cases=data.cases.with_finding_grades(None))
    folds = group_folds(data.group_codes, n_folds, np.random.default_rng(seed))
    return [(hidden[train], data[test]) for train, test in folds]
