"""The tables that `mol predict` writes and that a served model replies with."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from molcore import FlatModel, MolError
from molcore.internal import did_you_mean
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Spec
from molcore_schemas.internal import Records, as_grades

DECIMALS = 10


def case_table(bundle: Bundle, dataset: Records, *, with_finding: bool = False) -> pd.DataFrame:
    """The case columns, grade, driver, optionally the deciding finding, and probabilities."""
    model, cases = bundle.estimator, dataset.cases
    ranks, proba = model._assess(cases)
    views, rows = np.full(len(cases), None), np.full(len(cases), -1)
    if not isinstance(model, FlatModel):
        views, rows = model._drivers(cases)
    columns = {"grade": as_grades(ranks, bundle.spec), "driver": views}
    if with_finding:
        columns["finding"] = np.full(len(cases), None)
        for view in cases.views:
            labels = cases.findings(view).index[rows[views == view]]
            columns["finding"][views == view] = dataset.origins[view]["line"][labels].tolist()
    columns |= dict(zip(_probability_names(bundle), proba.round(DECIMALS).T, strict=True))
    return dataset.id_table(columns).join(pd.DataFrame(columns))


def finding_table(bundle: Bundle, dataset: Records) -> pd.DataFrame:
    """A row per finding, with the file and line that it came from."""
    if isinstance(bundle.estimator, FlatModel):
        raise MolError("The method 'flat' cannot grade findings. Train with 'joint', 'la' or 'cd'.")
    table = bundle.estimator._explain(dataset.cases)
    table = table.round(dict.fromkeys(["responsibility", *_probability_names(bundle)], DECIMALS))
    places = [
        origin.loc[table["finding"][table["view"] == view]].set_axis(
            table.index[table["view"] == view]
        )
        for view, origin in dataset.origins.items()
    ]
    table = table.join(pd.concat(places))
    ids = dataset.id_table(table.columns).iloc[table.pop("position")]
    return ids.reset_index(drop=True).join(table)


def _probability_names(bundle: Bundle) -> list[str]:
    return [f"p_{grade}" for grade in bundle.spec.scale]


def with_data(spec: Spec, data: Sequence[str]) -> Spec:
    """The spec reading other files: FILE for the table of cases, VIEW=FILE for a view's own."""
    if not data:
        return spec
    own = [name for name, view in spec.views.items() if view.data]
    files: dict[str | None, list[str]] = {}
    for item in data:
        view, equals, path = item.partition("=")
        if equals and not Path(item).exists():
            if view not in own:
                raise MolError(
                    f"--data: no view {view!r} has its own table.{did_you_mean(view, own)}"
                )
            files.setdefault(view, []).append(path)
        else:
            files.setdefault(own[0] if len(own) == 1 and not spec.data else None, []).append(item)
    needs_cases = bool(spec.data) and (bool(spec.shared) or len(own) < len(spec.views))
    missing = [f"--data {view}=FILE" for view in own if view not in files]
    missing += ["--data FILE"] * (needs_cases and None not in files)
    if missing:
        raise MolError(
            "New cases need all their tables, or findings would be missed. "
            f"Add {', '.join(missing)}."
        )
    if None in files and not spec.data:
        raise MolError("This spec has no table of cases. Name each file's view: --data VIEW=FILE.")
    views = {
        name: v.model_copy(update={"data": files.get(name, [])}) for name, v in spec.views.items()
    }
    return spec.model_copy(update={"data": files.get(None, []), "views": views}).for_other_files()
