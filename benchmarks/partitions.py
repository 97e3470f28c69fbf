"""Training and grading by partition: memory, time and error as the cases grow, and beside others.

    python benchmarks/partitions.py growth --cases 2e6 20e6
    python benchmarks/partitions.py peer workers --cases 2e6
    python benchmarks/partitions.py records

All but `records` use simulated cases, and run `mol` as a user does. Memory is the peak of the
proportional set size of all its processes together, Prefect's server included. Processor time is
given beside elapsed time, which counts only on an idle machine.
"""

import argparse
import os
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import MOL, ROOT, SPECS, kept, measured, print_table
from scipy.special import expit

N_MAKES, FILE_CASES, TEST_CASES = 9_000, 500_000, 200_000
CUTS = np.array([0.5, 2.0, 3.5])
FEATURES = ["make", "age", "load", "heat", "noise"]
DIVISORS = (8, 4, 2)
SPEC = """\
name: machines
data: cases
case: id
label: grade
scale: [0, 1, 2, 3]
views:
  frame: {features: [make, age, load]}
  motor: {features: [heat, noise]}
"""


def simulated(n, seed):
    """Cases whose grade is the worse of two views', and their true chances above each cut."""
    rng = np.random.default_rng([1, seed])
    make, (age, load, heat, noise) = rng.integers(N_MAKES, size=n), rng.normal(size=(4, n))
    of_make = np.random.default_rng(0).normal(size=N_MAKES)[make]
    scores = np.array([of_make + age + np.abs(load) - 1, np.tanh(2 * heat) + noise**2 / 2 - 1])
    grade = np.searchsorted(CUTS, (scores + rng.logistic(size=(2, n))).max(axis=0))
    names = pd.Categorical.from_codes(make, [f"m{i}" for i in range(N_MAKES)])
    table = pd.DataFrame({"id": seed * FILE_CASES + np.arange(n), "make": names})
    table = table.assign(age=age, load=load, heat=heat, noise=noise, grade=grade)
    return table, 1 - expit(CUTS - scores[:, :, None]).prod(axis=0)


def project(folder, n):
    """Written once, and kept for the next run."""
    folder = folder / f"machines-{n}"
    if not (folder / "spec.yaml").exists():
        (folder / "cases").mkdir(parents=True, exist_ok=True)
        for seed, start in enumerate(range(0, n, FILE_CASES), 1):
            table = simulated(min(FILE_CASES, n - start), seed)[0].astype({"make": str})
            table.to_parquet(folder / "cases" / f"{seed}.parquet", row_group_size=250_000)
        (folder / "spec.yaml").write_text(SPEC)
    return folder


def above_floor(proba):
    """By how much the expected RPS on fresh cases exceeds that of the true chances."""
    above = 1 - np.cumsum(proba, axis=1)[:, :-1]
    return float(((above - simulated(TEST_CASES, 0)[1]) ** 2).sum(axis=1).mean())


def ours(folder, n, n_workers, grade):
    folder, env = project(folder, n), {"MOL_WORKERS": str(n_workers)}
    shutil.rmtree(folder / ".mol", ignore_errors=True)
    how = ["spec.yaml", "--dask", "local"]
    found = measured([*MOL, "train", *how], folder, **env)
    if grade:
        found["grading"] = measured([*MOL, "predict", *how, "-o", "all.parquet"], folder, **env)
    simulated(TEST_CASES, 0)[0].to_parquet(folder / "fresh.parquet")
    fresh = ["spec.yaml", "--data", "fresh.parquet", "-o", "fresh-grades.parquet"]
    measured([*MOL, "predict", *fresh], folder)
    proba = pd.read_parquet(folder / "fresh-grades.parquet").filter(like="p_").to_numpy()
    return found | {"error": above_floor(proba)}


def lightgbm(folder):
    """300 rounds of its own Dask estimator, at its defaults, on all cases."""
    import dask.dataframe as dd
    from distributed import Client
    from lightgbm import DaskLGBMClassifier

    fresh = simulated(TEST_CASES, 0)[0]
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **loopback):
        table = dd.read_parquet(folder / "cases").astype({"make": fresh["make"].dtype}).persist()
        model = DaskLGBMClassifier(n_estimators=300, verbose=-1).fit(
            table[FEATURES], table["grade"]
        )
    model.booster_.save_model(folder / "lightgbm.txt")


def peer(folder, n):
    from lightgbm import Booster

    folder = project(folder, n)
    found = measured([sys.executable, __file__, "lightgbm", "--folder", str(folder)], folder)
    proba = Booster(model_file=folder / "lightgbm.txt").predict(
        simulated(TEST_CASES, 0)[0][FEATURES]
    )
    return found | {"error": above_floor(proba)}


def holdout_rps(name, base, divisor=None, n_workers=None):
    """The holdout's RPS in memory, or by partition from a sample of 1 / `divisor` of the cases."""
    from molcore.errors import collected_warnings
    from molcore.evaluation import ranked_probability_scores
    from molcore_flows._data import InMemory, open_data
    from molcore_flows._fitting.recipe import Recipe, with_model
    from molcore_schemas import load_spec

    example, subfolder = SPECS[name]
    spec = load_spec(ROOT / "examples" / f"{example}.yaml", Path(os.environ["MOL_DATA"], subfolder))
    spec = with_model(spec, "joint", base, None).replace(decide={})
    recipe = Recipe.of_spec(spec)
    in_memory = InMemory(spec)
    whole = in_memory.split(recipe)
    if divisor:
        os.environ["MOL_SAMPLE_CASES"] = str(whole.n_informative // divisor)
        os.environ.update(MOL_WORKERS=str(n_workers), MOL_PARTITION_MB="1")
    with collected_warnings(), open_data(spec, "local" if divisor else None) as data:
        parts = data.split(recipe)
        assert (data.digest, parts.n_test) == (in_memory.digest, whole.n_test)
        assert set(parts.test.keys) <= set(whole.test.keys)
        proba = data.fit(parts, recipe, {}).assess(whole.test.cases).proba
    return float(ranked_probability_scores(proba, whole.test.ranks).mean())


def on_records(bases, workers):
    """A row for each data set, scorer and number of workers, with the ratio for each sample."""

    def rps(*settings):
        return kept(("partitions", "records", *settings), holdout_rps, *settings)

    rows = []
    for n_workers, base, name in product(workers, bases, ("air-quality", "crashes", "food")):
        in_memory = rps(name, base)
        ratios = [rps(name, base, divisor, n_workers) / in_memory for divisor in DIVISORS]
        rows.append([name, base, n_workers, f"{in_memory:.4f}", *ratios])
    samples = [f"sample of 1/{divisor}" for divisor in DIVISORS]
    print_table(["data", "scorer", "workers", "RPS in memory", *samples], rows)


def show(runs):
    """A row for each run, and one with the last over the first."""
    keys = ("seconds", "cpu", "gb", "error")
    rows = [[name, *(run[key] for key in keys), run["load"]] for name, run in runs.items()]
    ratios = [last / first for first, last in zip(rows[0][1:5], rows[-1][1:5], strict=True)]
    rows = [[*row[:4], f"{row[4]:.5f}", row[5]] for row in rows]
    header = ["", "seconds", "processor seconds", "GB", "RPS above the floor", "load"]
    print_table(header, [*rows, ["last / first", *ratios, ""]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", help="any of: growth peer workers records")
    parser.add_argument("--cases", nargs="+", type=lambda n: int(float(n)), default=[2_000_000])
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "mol-machines"))
    parser.add_argument("--bases", nargs="+", default=["sparse-linear", "auto"])
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2], help="for `records`")
    options = parser.parse_args()
    folder, n = options.folder.absolute(), options.cases[-1]

    def trained(n, n_workers=2):
        return kept(("partitions", n, n_workers), ours, folder, n, n_workers, n_workers == 2)

    if "lightgbm" in options.parts:
        lightgbm(folder)
    if "growth" in options.parts:
        runs = {size: trained(size) for size in options.cases}
        show({f"train {size:,}": run for size, run in runs.items()})
        show({f"grade {size:,}": run | run["grading"] for size, run in runs.items()})
    if "peer" in options.parts:
        show({"LightGBM": kept(("partitions", n, "peer"), peer, folder, n), "ours": trained(n)})
    if "workers" in options.parts:
        show({"two workers": trained(n), "one worker": trained(n, 1)})
    if "records" in options.parts:
        on_records(options.bases, options.workers)


if __name__ == "__main__":
    main()
