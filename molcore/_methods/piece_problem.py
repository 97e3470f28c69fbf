"""What the model of pieces learns from: graded cases, their marked pieces, and graded pieces."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._data.knowledge import Units
from molcore._methods.pieces import EncodedPieces, PieceModel
from molcore.columns._encoded import Encoded
from molcore.joint._assumptions import Assumptions
from molcore.joint._problem import Problem
from molcore.joint._scorer import ViewModels, logits_of

FEWEST_KEPT = 8
"""Of each finding's pieces."""

Priority = Callable[[EncodedPieces], np.ndarray]
"""Says how much each piece deserves to be kept for training."""


class KeptPieces(NamedTuple):
    """The pieces that are kept for training, the row of each one's finding, and whether all are.

    The pieces of the graded cases come first in `problem`, and `parent` is about those alone.
    """

    problem: Problem
    parent: dict[str, np.ndarray]
    is_all: bool


class _Part(NamedTuple):
    """Some kept pieces, their findings' rows, and which of them an expert has marked."""

    features: Encoded
    parent: np.ndarray
    marked: np.ndarray


def kept_pieces(
    model: PieceModel,
    cases: Cases,
    findings: Problem,
    finding_models: ViewModels,
    *,
    graded: Problem | None,
    priority: Priority,
    most: int,
) -> KeptPieces:
    """About `most` pieces: in each finding the marked ones, and those of highest `priority`.

    The `graded` pieces, if there are any, are added to them.
    """
    cuts = model.cutting.cuts
    n_cut_cells = sum(len(cases.case_index(cut.view)) for cut in cuts.values())
    per_finding = max(FEWEST_KEPT, most // max(n_cut_cells, 1))
    parts: dict[str, list[_Part]] = {key: [] for key in cuts}
    is_all = True
    for pieces in model.encoded(cases):
        marked = cuts[pieces.key].marked(cases, pieces.parent, pieces.places)
        merit = np.where(marked, np.inf, priority(pieces))
        rows = Segments(pieces.parent).highest(merit, per_finding)
        parts[pieces.key].append(_Part(pieces.features[rows], pieces.parent[rows], marked[rows]))
        is_all &= len(rows) == len(pieces.features)

    # The marked pieces come again at the end, as cases of their own that follow the real ones.
    features, parents, owners = {}, {}, {}
    for key, cut in cuts.items():
        of_column = parts.pop(key)
        features[key] = Encoded.stacked(
            [part.features for part in of_column]
            + [part.features[part.marked] for part in of_column]
        )
        parents[key] = np.concatenate([part.parent for part in of_column])
        marked = np.concatenate([part.marked for part in of_column])
        owner = cases.case_index(cut.view)[parents[key]]
        owners[key] = np.append(owner, len(cases) + owner[marked])

    uncut = {view: X for view, X in findings.features.items() if view not in model.cutting.views}
    held = findings.pool(logits_of(finding_models, uncut, findings.n_thresholds)).log_T
    problem = _of_units(features, owners, findings.units, held)
    if graded is not None:
        problem = _joined(problem, graded)
    assumptions = Assumptions(
        model.dependence,
        wrong_share=findings.assumptions.wrong_share,
        declared=findings.assumptions.declared,
        learned={key: findings.assumptions.learned.get(cut.view, {}) for key, cut in cuts.items()},
    )
    return KeptPieces(problem.assuming(assumptions), parents, is_all)


def graded_problem(model: PieceModel, cases: Cases, graded: Units) -> Problem | None:
    """A case for each graded piece. `graded` is `Knowledge.pieces`, of `cases` or of more.

    A graded place need not be one of the model's pieces, as when the cutter has been changed.
    Where it holds only small parts of pieces, it says no more than that one is at least so severe.
    """
    if not len(graded):
        return None
    cuts = model.cutting.cuts
    parts: dict[str, list[Encoded]] = {key: [] for key in cuts}
    owners: dict[str, list[np.ndarray]] = {key: [] for key in cuts}
    high = graded.high.copy()
    for pieces in model.encoded(cases):
        cut = cuts[pieces.key]
        overlaps = cut.graded_overlaps(cases, pieces.parent, pieces.places)
        unit = graded.owner[cut.view][overlaps.graded]
        holds_pieces = np.isin(unit, unit[overlaps.is_inside])
        high[unit[~holds_pieces]] = graded.n_grades - 1
        is_used = overlaps.is_inside | ~holds_pieces
        parts[pieces.key].append(pieces.features[overlaps.piece[is_used]])
        owners[pieces.key].append(unit[is_used])
    return _of_units(
        features={key: Encoded.stacked(of_column) for key, of_column in parts.items()},
        owners={key: np.concatenate(of_column) for key, of_column in owners.items()},
        units=replace(graded, high=high),
        held=np.full((len(graded), graded.n_grades - 1), -np.inf),
    )


def _of_units(
    features: dict[str, Encoded], owners: dict[str, np.ndarray], units: Units, held: np.ndarray
) -> Problem:
    """The problem of the units that have pieces, beside the log T that is `held` for uncut views.

    An owner beyond the units stands for one unit's marked pieces, which have its bounds too.
    """
    used = np.unique(np.concatenate(list(owners.values())))
    source = used % max(len(units), 1)
    is_real = used == source
    of_pieces = replace(
        units,
        rows={key: np.arange(len(owner)) for key, owner in owners.items()},
        owner={key: np.searchsorted(used, owner) for key, owner in owners.items()},
        low=units.low[source],
        high=units.high[source],
        weight=units.weight[source],
        group=units.group[source],
    )
    held = np.where(is_real[:, None], held[source], -np.inf)
    return Problem(features, of_pieces, held=held)


def _joined(first: Problem, second: Problem) -> Problem:
    """Two results of `_of_units`, end to end."""
    owner = {
        key: np.append(owner, len(first) + second.units.owner[key])
        for key, owner in first.units.owner.items()
    }
    units = replace(
        first.units,
        rows={key: np.arange(len(of_column)) for key, of_column in owner.items()},
        owner=owner,
        low=np.append(first.units.low, second.units.low),
        high=np.append(first.units.high, second.units.high),
        weight=np.append(first.units.weight, second.units.weight),
        group=np.append(first.units.group, second.units.group),
    )
    return Problem(
        {key: Encoded.stacked([X, second.features[key]]) for key, X in first.features.items()},
        units,
        held=np.vstack([np.asarray(first.held), np.asarray(second.held)]),
    )
