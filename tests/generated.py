"""Simulated projects of many shapes, each from a seed, and the ways in which files write them."""

import datetime as dt
import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from support import SCALE

NAMES = ["clay", 'sand, "fine"', '5" pipe', "gravel; wet", "Löss"]
WORDS = ["paint", "rail", "loose", "beam", "crack", "door", "fine", "rust", "leak", "bolt"]
ZONE = dt.timezone(dt.timedelta(hours=9))
FIRST_DAY = dt.date(2020, 1, 13)


class Kind(NamedTuple):
    """A kind of column. `odd` is unlike training, and `proof` shows how a file writes the rest."""

    type: str
    odd: object
    proof: object = None


KINDS = {
    "number": Kind("number", odd=4e3, proof=5.25),
    "count": Kind("number", odd=70_000),
    "share": Kind("number", odd=55.0),
    "span": Kind("number", odd=dt.timedelta(days=40)),
    "category": Kind("category", odd="basalt"),
    "code": Kind("category", odd=99),
    "flag": Kind("category", odd=True),
    "date": Kind("date", odd=dt.date(2031, 1, 2), proof=dt.date(2023, 6, 25)),
    "instant": Kind("date", odd=dt.datetime(2031, 1, 2, tzinfo=ZONE)),
    "time": Kind("time", odd=dt.time(0, 0), proof=dt.time(14, 30)),
    "tags": Kind("tags", odd=["unheard", "rail"]),
    "text": Kind("text", odd="völlig anderes Zeug"),
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def value_of(kind, severity, rng, proves):
    """A value that rises with the severity. Unless it `proves`, its text can be read two ways."""
    level = int(np.searchsorted([-0.8, -0.2, 0.3, 0.9], severity))
    minute = int(rng.integers(1, 60))
    word = pick(rng, WORDS)
    return {
        "number": round(round(5 + severity, 2) + (0 if proves else 0.003), 3),  # 5,003 or 5003?
        "count": int(200 * np.exp(severity)),
        "share": round(0.5 + 0.1 * severity, 2),
        "span": dt.timedelta(hours=25 + level, minutes=minute),
        "category": NAMES[level],
        "code": level + 1,
        "flag": level > 2,
        "date": dt.date(2023, 2 + 2 * level, 1 + minute % (28 if proves else 12)),
        "instant": dt.datetime(2023, 5, 1 + minute % 28, 1 + 4 * level, minute, tzinfo=ZONE),
        "time": dt.time(2 + 4 * level if proves else 0, minute),
        "tags": sorted({WORDS[level], word}),
        "text": f"The {WORDS[level]}, seen." + pick(rng, [" ", "\n", ',\n"']) + f"{word} too",
    }[kind]


@dataclass
class Style:
    """How one export writes its files."""

    ending: str
    separator: str
    line_end: str
    decimal: str
    dates: str
    times: str
    empty: str
    percent: bool
    respells: bool

    @classmethod
    def drawn(cls, rng):
        return cls(
            ending=pick(rng, ["csv", "csv", "csv", "csv.gz", "parquet"]),
            separator=pick(rng, [",", ";", "\t"]),
            line_end=pick(rng, ["\n", "\r\n"]),
            decimal=pick(rng, [".", ","]),
            dates=pick(rng, ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]),
            times=pick(rng, ["%H:%M", "%I:%M %p", "digits"]),
            empty=pick(rng, ["", "", "NA", "NULL"]),
            percent=pick(rng, [True, False]),
            respells=pick(rng, [True, False]),
        )

    def text(self, kind, value):
        if value is None:
            return self.empty if kind else ""
        if kind == "share" and self.percent:
            return f"{value * 100:.0f}%"
        if kind in ("number", "share"):
            return str(value).replace(".", self.decimal)
        if kind == "date":
            return value.strftime(self.dates)
        if kind == "time" and self.times == "digits":
            return str(100 * value.hour + value.minute)
        if kind == "time":
            return value.strftime(self.times)
        if kind == "tags":
            return ";".join(value)
        if self.respells and kind == "instant":
            return value.astimezone(dt.UTC).isoformat()
        if self.respells and kind in ("category", "code", "flag"):
            return str(value).upper().zfill(2)
        return str(value)

    def quoted(self, text):
        """Only where it must be: a quote inside a cell opens nothing."""
        needs_quotes = self.separator in text or "\n" in text or text.startswith('"')
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    def write(self, name, columns, rows, kinds):
        """Write rows of Python's values, and return the file's name."""
        path = Path(f"{name}.{self.ending}")
        if self.ending == "parquet":
            pd.DataFrame(rows, columns=columns).to_parquet(path, row_group_size=40)
            return str(path)
        cells = [[self.text(kinds.get(column), row[column]) for column in columns] for row in rows]
        lines = [self.separator.join(map(self.quoted, row)) for row in [columns, *cells]]
        content = (self.line_end.join(lines) + self.line_end).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return str(path)


class Project:
    """A spec with wide and long views, and cases for it.

    A case is a dict as a request has it, which lists its findings of each long view.
    """

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.kinds = {}
        self.wide = {f"wide{n}": self._columns(rng.integers(1, 4)) for n in range(rng.integers(3))}
        n_long = rng.integers(0 if self.wide else 1, 3)
        self.long = {f"long{n}": self._columns(rng.integers(1, 4)) for n in range(n_long)}
        self.shared = self._columns(rng.integers(2))
        self.of_cases = [*(column for each in self.wide.values() for column in each), *self.shared]
        self.absent = pick(rng, [0.0, 0.2])
        self.empty = pick(rng, [0.0, 0.1])

    def _columns(self, n):
        kinds = [pick(self.rng, list(KINDS)) for _ in range(n)]
        added = {f"{kind}_{len(self.kinds) + at}": kind for at, kind in enumerate(kinds)}
        self.kinds |= added
        return list(added)

    def _finding(self, columns, proves):
        """A row of these columns, and how severe it is. The first column is never empty."""
        severity = self.rng.normal()
        row = {}
        for column in columns:
            noisy = float(severity + self.rng.normal(0, 0.6))
            is_empty = column != columns[0] and self.rng.random() < self.empty
            row[column] = (
                None if is_empty else value_of(self.kinds[column], noisy, self.rng, proves)
            )
        return row, severity

    def _case(self, name, proves):
        shared, _ = self._finding(self.shared, proves)
        case = {"id": name} | shared
        severities = [-9.0]
        for columns in self.wide.values():
            row, severity = self._finding(columns, proves)
            if self.rng.random() < self.absent:
                row, severity = dict.fromkeys(row), -9.0
            case |= row
            severities.append(severity)
        for view, columns in self.long.items():
            n_findings = self.rng.integers(0 if self.absent else 1, 4)
            found = [self._finding(columns, proves) for _ in range(n_findings)]
            case[view] = [row for row, _ in found]
            severities += [severity for _, severity in found]
        return case | {"grade": SCALE[np.searchsorted([0.4, 1.1], max(severities))]}

    def cases(self, n, prefix, proves=True):
        """Each ten cases in a row are of one place."""
        return [
            self._case(f"{prefix}{at:03d}", proves) | {"place": f"{prefix}{at // 10}"}
            for at in range(n)
        ]

    def _rows_with(self, cases, column):
        """The cases or findings that have a value in the column."""
        rows = [*cases, *(row for case in cases for view in self.long for row in case[view])]
        return [row for row in rows if row.get(column) is not None]

    def add_odd_values(self, cases):
        """Give a few cells a value unlike any of training."""
        for column, kind in self.kinds.items():
            rows = self._rows_with(cases, column)
            if rows and self.rng.random() < 0.5:
                pick(self.rng, rows)[column] = KINDS[kind].odd

    def add_proofs(self, cases):
        """Give each column one cell that shows how the others are to be read."""
        for column, kind in self.kinds.items():
            rows = self._rows_with(cases, column)
            if rows and KINDS[kind].proof:
                pick(self.rng, rows)[column] = KINDS[kind].proof

    def add_a_mishap(self, cases):
        """Record one column of these cases in another unit, or not at all."""
        column = pick(self.rng, list(self.kinds))
        for row in self._rows_with(cases, column):
            has_unit = self.kinds[column] in ("number", "count", "span")
            row[column] = row[column] * 1_000 if has_unit else None

    def tables(self, cases, *more):
        """The columns and rows of each table. Findings are not in the order of their cases."""
        tables = {"cases": (["id", *self.of_cases, *more], cases)}
        for view, columns in self.long.items():
            rows = [{"id": case["id"]} | row for case in cases[::-1] for row in case[view]]
            tables[view] = (["id", *columns], rows)
        return tables

    def write(self, prefix, tables):
        """Write the tables in some style, and return the files' names."""
        style = Style.drawn(self.rng)
        return {
            name: style.write(f"{prefix}-{name}", columns, rows, self.kinds)
            for name, (columns, rows) in tables.items()
        }

    def write_spec(self, files, earlier=None, **more):
        """With `earlier`, every view has it."""
        views = {view: {"features": columns} for view, columns in self.wide.items()}
        for view, columns in self.long.items():
            views[view] = {"data": files[view], "features": columns}
        spec = {
            "name": "generated",
            "data": files["cases"],
            "case": "id",
            "label": "grade",
            "scale": SCALE,
            "shared": self.shared,
            "views": {name: view | {"earlier": earlier} for name, view in views.items()},
            "columns": {column: KINDS[kind].type for column, kind in self.kinds.items()},
            "model": {"method": "joint", "base": "sparse-linear"},
            "refit": False,
            "no_findings": pick(self.rng, [None, "lowest"]),
            "decide": pick(self.rng, [None, None, {"flag": {"at_least": "high", "share": 0.2}}]),
        }
        Path("spec.yaml").write_text(yaml.safe_dump(spec | more, sort_keys=False))
        return "spec.yaml"
