"""How quickly data is read, and how often sound files are refused."""

import io
import json
import os
import tempfile
import time
import warnings
from collections import defaultdict
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pandas as pd
from commands import write_wide
from harness import ROOT, SPECS, arguments, print_table

from molcore_flows.operations.data import validate
from molcore_schemas import DataError, load_dataset, load_spec

# For each real set: its table to cut into files, and how.
CUTS = {
    "air-quality": {
        "year": lambda t: t["Date"].str[:4],
        "month": lambda t: t["Date"].str[:7],
        "city": lambda t: t["City"],
    },
    "crashes": {"month": lambda t: t["Month"], "weekday": lambda t: t["Day"]},
    "food": {
        "year": lambda t: pd.to_datetime(t["inspection_date"]).dt.year,
        "month": lambda t: pd.to_datetime(t["inspection_date"]).dt.strftime("%Y-%m"),
    },
    "advisories": {"year": lambda t: pd.to_datetime(t["released"]).dt.year},
}
# For each real set: its example, the column that tells copies of its rows apart, and their number.
COPIES = {
    "india_aqi": ("air-quality", "City", 30),
    "crashes": ("crashes", "REPORT_ID", 25),
    "food": ("food", "inspectionid", 30),
    "san_francisco": ("san-francisco", "business_id", 12),
    "advisories": ("advisories", "advisory", 30),
}


def seconds(function, *arguments):
    """The best of three, on the clock and of all threads together."""
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        with redirect_stdout(io.StringIO()):
            function(*arguments)
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return [min(column) for column in zip(*times, strict=True)]


def speed(folder, n):
    write_wide(folder, n)
    pd.read_csv(folder / f"{n}.csv").to_parquet(folder / f"{n}.parquet")
    text = (spec := folder / f"{n}.yaml").read_text()
    for ending, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        spec.write_text(text.replace(".csv", f".{ending}"))
        ours, theirs = seconds(validate, spec), seconds(read, folder / f"{n}.{ending}")
        yield f"`mol validate` / `read_{ending}`", ours[0] / theirs[0], ours[1] / theirs[1]


def enlarged(folder, name):
    """Write copies of a real set's rows, under new ids. Returns its spec and its files."""
    example, key, n_copies = COPIES[name]
    spec = ROOT / "examples" / f"{example}.yaml"
    paths = set(map(Path, load_spec(spec, Path(os.environ["MOL_DATA"], name)).paths()))
    folder.mkdir()
    for path in paths:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        copies = [table.assign(**{key: table[key] + f"-{n}"}) for n in range(n_copies)]
        pd.concat(copies).to_csv(folder / path.name, index=False)
    return spec, [folder / path.name for path in paths]


def real(folder):
    def read(paths):
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return [pd.read_csv(path) for path in paths]

    for name, (example, _, _) in COPIES.items():
        spec, paths = enlarged(folder / name, name)
        # In so many copies, chance looks like a difference between two spellings.
        ours = seconds(
            partial(validate, data_dir=folder / name, accept=["spelling-conflict"]), spec
        )
        theirs = seconds(read, paths)
        yield example, f"{sum(map(len, read(paths))):,}", ours[0] / theirs[0], ours[1] / theirs[1]


def records(folder):
    """The crashes as JSON Lines that list their units, and San Francisco with its lookup."""
    data = Path(os.environ["MOL_DATA"])
    spec = load_spec(ROOT / "examples" / "crashes.yaml", data / "crashes")
    ((name, view),) = spec.views.items()
    (key,) = spec.case
    listed = defaultdict(list)
    for unit in json.loads(pd.read_csv(view.data[0]).to_json(orient="records")):
        listed[unit.pop(key)].append(unit)
    crashes = pd.read_csv(spec.data[0])
    path = folder / "crashes.jsonl"
    crashes.assign(units=crashes[key].map(listed)).to_json(path, orient="records", lines=True)
    nested = spec.replace(data=[str(path)], views={name: view.replace(data=[], nested="units")})

    def normalized():
        rows = list(map(json.loads, path.read_text().splitlines()))
        return pd.DataFrame(rows), pd.json_normalize(rows, "units", key)

    ours, theirs = seconds(load_dataset, nested), seconds(normalized)
    yield "Crashes as JSON Lines / `json_normalize`", ours[0] / theirs[0], ours[1] / theirs[1]

    spec = load_spec(ROOT / "examples" / "san-francisco.yaml", data / "san_francisco")
    (lookup,) = spec.lookups
    register = pd.read_csv(lookup.data[0], dtype=str).drop_duplicates(lookup.key)
    visits = pd.read_csv(spec.data[0], dtype=str).merge(register, how="left", on=lookup.key)
    visits.to_csv(path := folder / "joined.csv", index=False)
    joined = spec.replace(data=[str(path)], lookups=[])
    ours, theirs = seconds(load_dataset, spec), seconds(load_dataset, joined)
    yield "San Francisco with its lookup / joined before", ours[0] / theirs[0], ours[1] / theirs[1]


def refusals(folder, name):
    example, subfolder = SPECS[name]
    spec = load_spec(ROOT / "examples" / f"{example}.yaml", Path(os.environ["MOL_DATA"], subfolder))
    path = spec.paths()[0]
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    for by, key in CUTS[name].items():
        (parts := folder / f"{name}-{by}").mkdir()
        for value, rows in table.groupby(key(table)):
            rows.to_csv(parts / f"{value}.csv", index=False)
        try:
            load_dataset(
                spec.with_paths(lambda p, parts=parts: f"{parts}/*.csv" if p == path else p)
            )
            found = []
        except DataError as error:
            found = [f"{problem.code}:{problem.column}" for problem in error.problems]
        yield name, by, len(list(parts.iterdir())), ", ".join(found) or "none"


if __name__ == "__main__":
    names, _ = arguments(__doc__, ["speed", "real", "records", *CUTS], 1)
    with tempfile.TemporaryDirectory() as scratch:
        if "speed" in names:
            rows = speed(Path(scratch), int(os.environ.get("MOL_ROWS", "1000000")))
            print_table(["30 columns, start-up aside", "Time", "Processor time"], rows)
        if "real" in names:
            header = ["`mol validate` / `read_csv`", "Rows", "Time", "Processor time"]
            print_table(header, real(Path(scratch)))
        if "records" in names:
            print_table(
                ["`load_dataset`, with all checks", "Time", "Processor time"],
                records(Path(scratch)),
            )
        rows = (row for name in names if name in CUTS for row in refusals(Path(scratch), name))
        print_table(["Data", "A file for each", "Files", "Refusals"], rows)
