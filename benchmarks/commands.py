"""Speed and memory of whole commands, start-up included, as ratios within one run."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import arguments, kept, print_table
from pyarrow import csv
from speed import ratio

from molcore_flows._demo import write_demo

MOL = str(Path(sys.executable).with_name("mol"))
EMPTY_FLOW = "import molcore_flows; from prefect import flow; flow(name='empty')(lambda: None)()"


def run(folder, *command, **env):
    """Seconds, and the peak memory in GB of the largest process."""
    start = time.perf_counter()
    environment = (
        os.environ
        | {"MOL_HOME": str(folder / ".mol"), "PREFECT_HOME": str(folder / "prefect")}
        | env
    )
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def write_wide(folder, n):
    """Simulated: an id, a grade, and 28 features in three views, two of them often absent."""
    rng = np.random.default_rng(0)
    columns, worst, views = {"id": [f"c{i}" for i in range(n)]}, np.zeros(n, dtype=int), []
    for view, width in zip("abc", (9, 9, 10), strict=True):
        X = rng.normal(size=(n, width)).round(3)
        absent = rng.random(n) < 0.1 * (view != "a")
        score = X[:, 0] + X[:, 1] * X[:, 2] / 2 + rng.normal(0, 0.3, n)
        worst = np.maximum(worst, np.where(absent, 0, np.searchsorted([0, 0.8, 1.5, 2.2], score)))
        names = [f"{view}{i}" for i in range(width)]
        columns |= {name: pa.array(x, mask=absent) for name, x in zip(names, X.T, strict=True)}
        views.append(f"{view}: {{features: [{', '.join(names)}]}}")
    csv.write_csv(pa.table({**columns, "grade": worst}), folder / f"{n}.csv")
    spec = f"name: wide\ndata: {n}.csv\ncase: id\nlabel: grade\nscale: [0, 1, 2, 3, 4]\n"
    (folder / f"{n}.yaml").write_text(f"{spec}views: {{{', '.join(views)}}}\n")


def validate(folder):
    for n in (100_000, 1_000_000):
        write_wide(folder, n)
    read = "import pandas; pandas.read_csv('1000000.csv')"
    commands = [
        (MOL, "validate", "1000000.yaml"),
        (MOL, "validate", "100000.yaml"),
        (sys.executable, "-c", read),
    ]
    times = [min(run(folder, *command)[0] for _ in range(2)) for command in commands]
    start = time.perf_counter()
    pd.read_csv(folder / "1000000.csv")
    return [*times, time.perf_counter() - start]


def million(folder):
    write_wide(folder, 1_000_000)
    return [
        run(folder, MOL, "train", "1000000.yaml"),
        run(folder, MOL, "predict", "1000000.yaml", "-o", "out.csv"),
    ]


def demo(folder):
    """The better of two runs, after one that creates the stores."""
    train, empty = (
        (MOL, "train", str(write_demo(folder / "demo"))),
        (sys.executable, "-c", EMPTY_FLOW),
    )
    run(folder, *train)
    times = [min(run(folder, *command)[0] for _ in range(2)) for command in (train, empty)]
    env = os.environ | {"MOL_HOME": str(folder / ".mol"), "PREFECT_HOME": str(folder / "prefect")}
    with subprocess.Popen([MOL, "ui"], env=env, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = next(line for line in ui.stdout if line.startswith("Prefect")).split()[1] + "/api"
            times += [
                min(run(folder, *c, PREFECT_API_URL=url)[0] for _ in range(2))
                for c in (train, empty)
            ]
        finally:
            ui.terminate()
    return times


def measured(function):
    with tempfile.TemporaryDirectory() as folder:
        return kept(("commands", function.__name__), function, Path(folder))


def rows(names, _):
    if "validate" in names:
        large, small, script, call = measured(validate)
        yield (
            "`mol validate`, 1M rows of 30 columns / a script that calls `read_csv`",
            ratio(large, script),
            "4",
        )
        yield "The same / the `read_csv` call alone", ratio(large, call), "4"
        yield "The same / `mol validate` on 100,000 rows", ratio(large, small), "12"
    if "demo" in names:
        times = measured(demo)
        yield "`mol train` on the demo / an empty flow, temporary server", ratio(*times[:2]), "2"
        yield "The same, with `mol ui` running", ratio(*times[2:]), "2"
    if "million" in names:
        for command, (seconds, gigabytes) in zip(
            ("train", "predict"), measured(million), strict=True
        ):
            yield (
                f"Peak memory of `mol {command}`, 1M cases",
                f"{gigabytes:.1f} GB (in {seconds:.0f} s)",
                "4 GB",
            )


if __name__ == "__main__":
    print_table(
        ["What", "Measured", "Target, at most"],
        rows(*arguments(__doc__, ["validate", "demo", "million"], 1)),
    )
