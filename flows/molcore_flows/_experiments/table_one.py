"""Our Table I as a page, with the paper's six findings checked against it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from molcore_flows._comparing import paper
from molcore_flows._experiments.experiment import Outcome

TOLERANCE = 1.1
THRESHOLD_BASES = paper.ORDINAL[1:]
Cells = dict[str, Outcome]


@dataclass(frozen=True)
class PaperRow:
    """`kind` is "synthetic", "literal" or "stand-in". `figures` are the paper's."""

    title: str
    kind: str
    source: Any
    figures: tuple[float, ...]
    cells: Cells = field(default_factory=dict)

    @property
    def published(self) -> dict[str, float]:
        return dict(zip(paper.COLUMNS, self.figures, strict=True))

    @property
    def floor(self) -> float:
        return float(self.source.floor(max(len(cell.results) for cell in self.cells.values())))


def _better(cells: Cells, one: str, others: list[str]) -> bool:
    return all(cells[one].beats(cells[other]) for other in others if other != one)


def _worse(cells: Cells, one: str, others: list[str]) -> bool:
    return all(cells[other].beats(cells[one]) for other in others if other != one)


def _cd_pairs(cells: Cells, first: str, second: str) -> list[bool]:
    return [cells[f"{first} {b}"].beats(cells[f"{second} {b}"]) for b in ("F&H", "replication")]


Test = Callable[[Cells], bool]

# The claim; the experiments that support it; those that contradict it; the paper's support.
FINDINGS: list[tuple[str, Test, Test | None, str]] = [
    (
        "Some ordinal LA or CD beats both baselines and nominal LA",
        lambda c: any(_better(c, one, list(paper.COLUMNS)[:3]) for one in paper.ORDINAL),
        None,
        "10 of 10",
    ),
    (
        "Tri-training is worse than all others (KDLOR aside)",
        lambda c: _worse(c, "Tri-training", [name for name in paper.COLUMNS if name != "LA KDLOR"]),
        None,
        "10 of 10",
    ),
    (
        "Standard is worse than every ordinal LA and CD",
        lambda c: _worse(c, "Standard", paper.ORDINAL),
        None,
        "8 of 8 synthetic",
    ),
    (
        "CD beats LA with the same base in some experiments, and never loses to it",
        lambda c: all(_cd_pairs(c, "CD", "LA")),
        lambda c: any(_cd_pairs(c, "LA", "CD")),
        "4 of 10",
    ),
    (
        "KDLOR loses to F&H and replication under LA in some experiments, and never beats either",
        lambda c: _worse(c, "LA KDLOR", THRESHOLD_BASES[:2]),
        lambda c: any(c["LA KDLOR"].beats(c[other]) for other in THRESHOLD_BASES[:2]),
        "3 of 10",
    ),
    (
        "No method beats all the F&H and replication variants at once",
        lambda c: not any(_better(c, one, THRESHOLD_BASES) for one in paper.COLUMNS),
        None,
        "10 of 10",
    ),
]


def check_findings(rows: list[PaperRow]) -> list[dict[str, Any]]:
    """On the synthetic rows. A claim with no test of contradiction must hold in every row."""
    checked = []
    for claim, supports, contradicts, published in FINDINGS:
        support = {row.title: supports(row.cells) for row in rows}
        own = [row for row in rows if row.kind == "synthetic"]
        against = [
            r.title for r in own if (contradicts(r.cells) if contradicts else not support[r.title])
        ]
        count = {
            kind: f"{sum(support[r.title] for r in found)} of {len(found)}" if found else "-"
            for kind in ("synthetic", "stand-in")
            for found in [[row for row in rows if row.kind == kind]]
        }
        holds = not against and any(support[row.title] for row in own)
        checked.append(
            {"claim": claim, "paper": published, "count": count, "against": against, "holds": holds}
        )
    return checked


def render(rows: list[PaperRow]) -> str:
    comparable = [
        (row, column, row.cells[column].mean / row.published[column])
        for row in rows
        for column in paper.ORDINAL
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
        columns=list(paper.SETTINGS),
        findings=check_findings([row for row in rows if row.kind != "literal"]),
        comparable=comparable,
        above=[entry for entry in comparable if entry[2] > TOLERANCE],
        joint_wins=[row for row in rows if _better(row.cells, "Joint", list(paper.COLUMNS))],
    )
