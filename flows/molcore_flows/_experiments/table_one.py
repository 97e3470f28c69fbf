"""Table I of Domingues and Cardoso (2014): their figures, ours, and their six findings checked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, StrictUndefined

from molcore_flows._experiments.comparison import MethodArm
from molcore_flows._experiments.experiment import ChildRun, Experiment, Outcome
from molcore_flows._experiments.sources import Source, SyntheticSource, stand_ins
from molcore_schemas.internal import ModelSpec

COLUMNS = {
    "Standard": ("standard", "data-replication"),
    "Tri-training": ("tri-training", "data-replication"),
    "LA nominal": ("la", "svm"),
    "LA KDLOR": ("la", "kdlor"),
    "LA F&H": ("la", "frank-hall"),
    "LA replication": ("la", "data-replication"),
    "CD F&H": ("cd", "frank-hall"),
    "CD replication": ("cd", "data-replication"),
}
SETTINGS = {name: ModelSpec(method=method, base=base) for name, (method, base) in COLUMNS.items()}
SETTINGS["Single binary"] = ModelSpec(method="single-binary")
SETTINGS["Joint"] = ModelSpec()
ORDINAL = list(COLUMNS)[3:]

SYNTHETIC = {
    ("H2,5H2,5", 0.1): (0.372, 0.908, 0.206, 0.186, 0.196, 0.191, 0.193, 0.189),
    ("C2,5H3,5", 0.1): (0.599, 0.953, 0.297, 0.220, 0.225, 0.229, 0.193, 0.166),
    ("H4,10H4,10", 0.1): (2.267, 2.316, 1.233, 0.601, 0.565, 0.571, 0.581, 0.592),
    ("H3,5C2,5H3,5", 0.1): (0.738, 1.237, 1.023, 0.740, 0.769, 0.775, 0.701, 0.721),
    ("H2,5H2,5", 0.4): (0.205, 0.366, 0.193, 0.183, 0.188, 0.183, 0.185, 0.181),
    ("C2,5H3,5", 0.4): (0.261, 0.633, 0.252, 0.254, 0.199, 0.208, 0.179, 0.163),
    ("H4,10H4,10", 0.4): (0.908, 2.085, 1.015, 0.590, 0.545, 0.563, 0.550, 0.570),
    ("H3,5C2,5H3,5", 0.4): (0.246, 1.082, 0.555, 0.401, 0.398, 0.367, 0.400, 0.393),
}
INBREAST = {
    "projection": (0.372, 0.413, 0.282, 0.576, 0.270, 0.268, 0.257, 0.259),
    "breast": (0.227, 0.401, 0.216, 0.577, 0.210, 0.255, 0.196, 0.218),
}


TOLERANCE = 1.1
TUNING_FOLDS = 2
FEWEST_REPEATS = 10
CELL_SECONDS = 1800
"""A cell stops at FEWEST_REPEATS if all its repeats would take longer than this."""
THRESHOLD_BASES = ORDINAL[1:]
Cells = dict[str, Outcome]


@dataclass(frozen=True)
class PaperRow:
    """A row of the table. `figures` are the paper's, and `cells` are ours, by column."""

    title: str
    kind: Literal["synthetic", "literal", "stand-in"]
    source: Source
    figures: tuple[float, ...]
    cells: Cells = field(default_factory=dict)

    @property
    def published(self) -> dict[str, float]:
        return dict(zip(COLUMNS, self.figures, strict=True))

    @property
    def floor(self) -> float:
        assert isinstance(self.source, SyntheticSource)
        return self.source.floor(max(len(cell.results) for cell in self.cells.values()))

    def child_runs(self) -> list[ChildRun]:
        return [
            ChildRun.of_method(f"{self.title}: {column}", outcome, {"data": self.title})
            for column, outcome in self.cells.items()
        ]


def table_rows(data_dir: Path | None, quick: bool) -> list[PaperRow]:
    """The rows of the table, with no cell filled in yet."""
    rows = []
    for (name, share), figures in SYNTHETIC.items():
        source = SyntheticSource(name, share)
        rows.append(PaperRow(f"{name} {share:.0%}", "synthetic", source, figures))
    for (name, share), figures in SYNTHETIC.items():
        if "C" in name and not quick:
            source = SyntheticSource(name, share, circle="literal")
            rows.append(PaperRow(f"{name} {share:.0%} literal", "literal", source, figures))
    if data_dir:
        for form, stand_in in stand_ins(data_dir).items():
            title = f"CBIS-DDSM per {form}"
            rows.append(PaperRow(title, "stand-in", stand_in, INBREAST[form]))
    return rows


def fill_table(
    experiment: Experiment, rows: list[PaperRow], repeats: int, side_repeats: int
) -> None:
    """Fill in every cell. `side_repeats` are for the rows that are not the paper's own."""
    places = [(row, column) for row in rows for column in SETTINGS]
    arms = [MethodArm.of(row.source, SETTINGS[column], TUNING_FOLDS) for row, column in places]
    wanted = [repeats if row.kind == "synthetic" else side_repeats for row, _ in places]

    def outcomes(counts: list[int]) -> list[Outcome]:
        return [
            Outcome(f"{arm.settings.method}:{arm.settings.base or 'auto'}", results)
            for arm, results in zip(arms, experiment.repeat(arms, counts), strict=True)
        ]

    first = outcomes([min(n, FEWEST_REPEATS) for n in wanted])
    affordable = [
        n if not outcome.error and outcome.seconds * n <= CELL_SECONDS else len(outcome.results)
        for outcome, n in zip(first, wanted, strict=True)
    ]
    for (row, column), outcome in zip(places, outcomes(affordable), strict=True):
        row.cells[column] = outcome


def _better(cells: Cells, one: str, others: list[str]) -> bool:
    return all(cells[one].beats(cells[other]) for other in others if other != one)


def _worse(cells: Cells, one: str, others: list[str]) -> bool:
    return all(cells[other].beats(cells[one]) for other in others if other != one)


def _cd_pairs(cells: Cells, first: str, second: str) -> list[bool]:
    return [cells[f"{first} {b}"].beats(cells[f"{second} {b}"]) for b in ("F&H", "replication")]


Test = Callable[[Cells], bool]

# The claim; whether a row supports it; whether a row contradicts it; the paper's support.
# A claim with no test of contradiction must hold in every row.
FINDINGS: list[tuple[str, Test, Test | None, str]] = [
    (
        "Some ordinal LA or CD beats both baselines and nominal LA",
        lambda cells: any(_better(cells, one, list(COLUMNS)[:3]) for one in ORDINAL),
        None,
        "10 of 10",
    ),
    (
        "Tri-training is worse than all others (KDLOR aside)",
        lambda cells: _worse(
            cells, "Tri-training", [name for name in COLUMNS if name != "LA KDLOR"]
        ),
        None,
        "10 of 10",
    ),
    (
        "Standard is worse than every ordinal LA and CD",
        lambda cells: _worse(cells, "Standard", ORDINAL),
        None,
        "8 of 8 synthetic",
    ),
    (
        "CD beats LA with the same base in some experiments, and never loses to it",
        lambda cells: all(_cd_pairs(cells, "CD", "LA")),
        lambda cells: any(_cd_pairs(cells, "LA", "CD")),
        "4 of 10",
    ),
    (
        "KDLOR loses to F&H and replication under LA in some experiments, and never beats either",
        lambda cells: _worse(cells, "LA KDLOR", THRESHOLD_BASES[:2]),
        lambda cells: any(cells["LA KDLOR"].beats(cells[other]) for other in THRESHOLD_BASES[:2]),
        "3 of 10",
    ),
    (
        "No method beats all the F&H and replication variants at once",
        lambda cells: not any(_better(cells, one, THRESHOLD_BASES) for one in COLUMNS),
        None,
        "10 of 10",
    ),
]


def check_findings(rows: list[PaperRow]) -> list[dict[str, Any]]:
    """Whether each of the paper's findings holds on the synthetic rows, and how many support it."""
    synthetic = [row for row in rows if row.kind == "synthetic"]
    stand_in = [row for row in rows if row.kind == "stand-in"]
    checked = []
    for claim, supports, contradicts, published in FINDINGS:
        if contradicts:
            against = [row.title for row in synthetic if contradicts(row.cells)]
        else:
            against = [row.title for row in synthetic if not supports(row.cells)]
        checked.append(
            {
                "claim": claim,
                "paper": published,
                "count": {
                    "synthetic": _count(synthetic, supports),
                    "stand-in": _count(stand_in, supports),
                },
                "against": against,
                "holds": not against and any(supports(row.cells) for row in synthetic),
            }
        )
    return checked


def _count(rows: list[PaperRow], supports: Test) -> str:
    return f"{sum(supports(row.cells) for row in rows)} of {len(rows)}" if rows else "-"


def render(rows: list[PaperRow]) -> str:
    comparable = [
        (row, column, row.cells[column].mean / row.published[column])
        for row in rows
        for column in ORDINAL
        if row.kind == "synthetic" and "C" not in row.title and not row.cells[column].error
    ]
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    template = environment.from_string(
        files(__package__).joinpath("table_one.md.j2").read_text("utf-8")
    )
    return template.render(
        rows=rows,
        columns=list(SETTINGS),
        findings=check_findings([row for row in rows if row.kind != "literal"]),
        comparable=comparable,
        above=[entry for entry in comparable if entry[2] > TOLERANCE],
        joint_wins=[row for row in rows if _better(row.cells, "Joint", list(COLUMNS))],
    )
