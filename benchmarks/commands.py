"""Speed and memory of whole commands, start-up included, as ratios within one run."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import ROOT, arguments, folder_of, kept, print_table, real_data
from pyarrow import csv
from speed import ratio

from molcore_flows._runtime.databases import LAYOUTS
from molcore_schemas import load_spec

MOL = str(Path(sys.executable).with_name("mol"))
RELEASE = "1a68f4d"
CASES = 1_000
PREDICT = "predict mol.yaml -o grades.csv --findings findings.csv"
OTHERS = (
    "validate mol.yaml",
    "evaluate mol.yaml",
    "explain mol.yaml {case}",
    "retrain mol.yaml",
    "suggest mol.yaml -n 20 -o sheet.csv",
    "audit mol.yaml -o audit.csv",
    "models mol.yaml",
    "plugins",
    "--help",
)


class Cost(NamedTuple):
    """A command's time, that of all its processes, and the peak memory of the largest."""

    seconds: float
    cpu: float
    gb: float


def run(folder, *command, **env):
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
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


# Beside the release


def unpack_release(folder):
    """The release as if it were installed: compiled, and with its own entry points."""
    folder.mkdir()
    subprocess.run(["git", "archive", "-o", folder / "code.tar", RELEASE], cwd=ROOT, check=True)
    subprocess.run(["tar", "xf", "code.tar"], cwd=folder, check=True)
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    entries = [f"{name} = {module}" for name, module in project["entry-points"]["molcore"].items()]
    (info := folder / f"maxordinal-{project['version']}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: maxordinal\nVersion: {project['version']}\n")
    (info / "entry_points.txt").write_text("\n".join(["[molcore]", *entries]))
    return folder


class Pair:
    """Today's code and the release. Each has its own copy of a project, with its own home."""

    def __init__(self, folder, write):
        trees = {"today": ROOT, "release": unpack_release(folder / "code")}
        self._paths = {}
        for name, tree in trees.items():
            roots = [tree, *(tree / part for part in ("schemas", "plugins", "flows"))]
            for package in (package for root in roots for package in root.glob("molcore*")):
                compileall.compile_dir(package, quiet=1)
            self._paths[folder / name] = os.pathsep.join(map(str, roots))
        (folder / "today").mkdir()
        write(folder / "today")
        shutil.copytree(folder / "today", folder / "release")

    def costs(self, command, rounds=1):
        """The least cost of each, as they take turns."""
        turns = [
            [
                run(folder, MOL, *command.split(), PYTHONPATH=path)
                for folder, path in self._paths.items()
            ]
            for _ in range(rounds)
        ]
        return np.min(turns, axis=0).tolist()


def write_sample(folder, example, source, table, ungraded=()):
    """An example's project, with a random sample of the cases in its `table`."""
    shutil.copyfile(ROOT / "examples" / f"{example}.yaml", folder / "mol.yaml")
    spec = load_spec(folder / "mol.yaml")
    cases = pd.read_csv(folder_of(source) / table, dtype=str, keep_default_na=False)
    cases = cases[cases[spec.label] != ""].sample(CASES, random_state=0).sort_index()
    cases.loc[cases.index[list(ungraded)], spec.label] = ""
    cases.to_csv(folder / table, index=False)
    return cases


def write_air(folder):
    write_sample(folder, "air-quality", "india_aqi", "city_day.csv")


def write_crashes(folder, ungraded=()):
    crashes = write_sample(folder, "crashes", "crashes", "2019_DATA_SA_Crash.csv", ungraded)
    name = "2019_DATA_SA_Units.csv"
    units = pd.read_csv(folder_of("crashes") / name, dtype=str, keep_default_na=False)
    units[units["REPORT_ID"].isin(crashes["REPORT_ID"])].to_csv(folder / name, index=False)


def write_browser(folder):
    data = real_data("browser")
    data = replace(data, cases=data.cases.with_finding_grades(None))
    ids = np.asarray(data.cases.ids)
    advisories = pd.DataFrame({"id": ids, "month": data.group_codes, "grade": data.ranks})
    advisories.to_csv(folder / "advisories.csv", index=False)
    flaws = data.cases.findings("flaw")[["text"]].assign(id=ids[data.cases.case_index("flaw")])
    flaws.to_csv(folder / "flaws.csv", index=False)
    (folder / "mol.yaml").write_text(
        "name: browser\ndata: advisories.csv\ncase: id\ngroup: month\nlabel: grade\n"
        "scale: [0, 1, 2, 3]\nviews: {flaw: {data: flaws.csv, features: [text]}}\n"
        "columns: {text: text}\ndecide: {flag: {at_least: 3, miss_rate: 0.1}}\n"
    )


def first(folder):
    """The first training of an installation, which has yet to migrate its empty databases."""
    for layout in LAYOUTS.glob("*.sql"):
        layout.unlink()
    costs = Pair(folder, write_crashes).costs("train mol.yaml")
    return [("The first `mol train` after installing, 1,000 crashes", costs, "")]


def crashes(folder):
    pair = Pair(folder, write_crashes)
    return [
        ("`mol train`, 1,000 crashes", pair.costs("train mol.yaml"), "0.6"),
        ("`mol predict` on them", pair.costs(PREDICT, rounds=3), "0.6"),
    ]


def air(folder):
    pair = Pair(folder, write_air)
    return [
        ("`mol train`, 1,000 days of air", pair.costs("train mol.yaml"), "0.6"),
        ("`mol predict` on them", pair.costs(PREDICT, rounds=3), "0.6"),
        ("`mol train` again, in the same home", pair.costs("train mol.yaml"), ""),
    ]


def browser(folder):
    costs = Pair(folder, write_browser).costs("train mol.yaml")
    return [("`mol train`, `browser` with a flag", costs, "0.33")]


def others(folder):
    """On the crashes, a fifth of which have no grade. Nothing changes before `retrain`."""
    pair = Pair(folder, lambda project: write_crashes(project, ungraded=range(0, CASES, 5)))
    pair.costs("train mol.yaml")
    case = pd.read_csv(folder / "today" / "2019_DATA_SA_Crash.csv")["REPORT_ID"][0]
    return [
        (f"`mol {command.split()[0]}`", pair.costs(command.format(case=case)), "")
        for command in OTHERS
    ]


BESIDE_RELEASE = {each.__name__: each for each in (first, crashes, air, browser, others)}


def rows_beside_release(names):
    for name in names:
        for what, (today, release), target in measured(BESIDE_RELEASE[name]):
            yield what, ratio(today[0], release[0]), ratio(today[1], release[1]), target


# Simulated data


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


def measured(function):
    with tempfile.TemporaryDirectory() as folder:
        return kept(("commands", function.__name__), function, Path(folder))


def simulated_rows(names):
    if "validate" in names:
        large, small, script, call = measured(validate)
        yield (
            "`mol validate`, 1M rows of 30 columns / a script that calls `read_csv`",
            ratio(large, script),
            "4",
        )
        yield "The same / the `read_csv` call alone", ratio(large, call), "4"
        yield "The same / `mol validate` on 100,000 rows", ratio(large, small), "12"
    if "million" in names:
        for command, (seconds, _, gigabytes) in zip(
            ("train", "predict"), measured(million), strict=True
        ):
            yield (
                f"Peak memory of `mol {command}`, 1M cases",
                f"{gigabytes:.1f} GB (in {seconds:.0f} s)",
                "4 GB",
            )


if __name__ == "__main__":
    names, _ = arguments(__doc__, [*BESIDE_RELEASE, "validate", "million"], 1)
    if real := [name for name in names if name in BESIDE_RELEASE and os.environ.get("MOL_DATA")]:
        header = [f"Beside {RELEASE}", "Time", "Processor time", "Target, at most"]
        print_table(header, rows_beside_release(real))
    if {"validate", "million"} & set(names):
        print_table(["What", "Measured", "Target, at most"], simulated_rows(names))
