"""How often the checks of new cases refuse a sound batch, and how often they find a planted fault.

    MOL_DATA=... python benchmarks/checks.py [SET...]

A batch is drawn from cases that the model has not learned from: other groups, or a later period.
It is drawn at random, or as a run of neighbouring rows, and with or without its column of groups.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, SPECS, arguments, kept, print_table

from molcore import Cases, JointMOL
from molcore.errors import collected_warnings
from molcore.evaluation import expectations, surprises
from molcore.internal import FeatureTable, Findings, group_folds
from molcore_schemas import load_dataset, load_spec

SIZES, DRAWS = (20, 200, 2000), 40
SETS = [name for name in SPECS if name != "knees"]
FAULTS = {"x 2.54": lambda x: x * 2.54, "x 1000": lambda x: x * 1e3, "empty": lambda x: x * np.nan}


def splits(name, data, rng):
    yield "other groups", *group_folds(data.group_codes, 3, rng)[0]
    if name in ("air-quality", "advisories"):
        days = data.cases.ids.get_level_values(-1) if name == "air-quality" else _released(data)
        order = np.argsort(np.asarray(days), kind="stable")
        yield "later", np.sort(order[: len(order) * 2 // 3]), order[len(order) * 2 // 3 :]


def _released(data):
    days = data.cases.findings("flaw")["released"].groupby(data.cases.case_index("flaw")).first()
    return days.reindex(range(len(data)))


def changed(cases, grouped=True, column=None, change=None):
    views = {}
    for view in cases.views:
        table = cases.findings(view)
        table = table.assign(**{column: change(table[column])}) if column in table else table
        views[view] = Findings(FeatureTable.of(table), cases.case_index(view))
    return Cases(views, cases.ids, cases.groups if grouped else None, cases.types)


def counts(name):
    example, folder = SPECS[name]
    spec = load_spec(ROOT / "examples" / f"{example}.yaml", Path(os.environ["MOL_DATA"], folder))
    data, rng, rows = load_dataset(spec), np.random.default_rng(0), []
    data = data[data.scorable]
    for kind, train, test in splits(name, data, rng):
        cases, new = data.cases[train], data.cases[test]
        with collected_warnings():
            model = JointMOL("sparse-linear", scale=data.scale).fit(cases, data.y[train])
            doubts = model.assess(new).doubts.values()
        expected = expectations(model, cases)

        def refused(batch, expected=expected, model=model):
            return any(True for _ in surprises(expected, model, batch))

        row = {"kind": kind, "marked": np.any([np.zeros(len(new)), *doubts], axis=0).mean()}
        for size in (min(size, len(new)) for size in SIZES):
            starts = rng.integers(len(new) - size + 1, size=DRAWS)
            drawn = [np.sort(rng.choice(len(new), size, replace=False)) for _ in starts]
            for way, batches in (("random", drawn), ("runs", starts[:, None] + np.arange(size))):
                found = [refused(changed(new[b], i % 2)) for i, b in enumerate(batches)]
                row.setdefault(way, []).append(int(sum(found)))
        batch = new[np.sort(rng.choice(len(new), 200, replace=False))]
        numbers = [column for column in expected if "logs" in expected[column]]
        row["found"] = [
            sum(refused(changed(batch, 1, c, f)) for c in numbers) for f in FAULTS.values()
        ]
        rows.append(row | {"numbers": len(numbers)})
    return rows


def table(names):
    for name in names:
        for row in pd.DataFrame(kept(("checks", name), counts, name)).itertuples():
            refusals = (" / ".join(map(str, counted)) for counted in (row.random, row.runs))
            found = (f"{n} of {row.numbers}" if row.numbers else "" for n in row.found)
            yield name, row.kind, *refusals, f"{row.marked:.2%}", *found


if __name__ == "__main__":
    refusals = [f"{way} batches refused, of {DRAWS} of each size" for way in ("Random", "Adjacent")]
    header = ["Data", "New cases", *refusals, "Cases marked", *(f"Found: {f}" for f in FAULTS)]
    print_table(header, table(arguments(__doc__, SETS, 1)[0]))
