"""What `mol explain` says of one case."""

from __future__ import annotations

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases, MolError
from molcore.decisions import decisions_of
from molcore.errors import did_you_mean
from molcore.evaluation import findings_of
from molcore.inspection import attributions, context_attributions, heat_maps
from molcore.internal import IN_DOUBT, case_columns, sample
from molcore_flows._fitting import Estimator
from molcore_flows._grading.checks import Graded, grade
from molcore_flows._models.bundle import Bundle
from molcore_flows._runtime.output import Output, publish
from molcore_flows._runtime.settings import state_path
from molcore_schemas import Dataset
from molcore_schemas.internal import history_words, with_values

OTHERS = 40
MOST_TRIALS = 4_000
MOST_FINDINGS = 5
PARTS_SHOWN = 8


def explain_case(
    bundle: Bundle,
    dataset: Dataset,
    name: Sequence[str],
    settings: Sequence[str],
    picture: Path | None,
) -> dict[str, Any]:
    """Its grade, its findings, what drives the deciding one, and what `settings` would change.

    The heat map of a deciding picture goes to `picture`, or else into the home folder.
    """
    one = dataset[np.array([find_case(dataset.cases, name)])]
    case = one.cases
    graded = grade(bundle, one)
    result = graded.assessment
    findings = findings_of(result, 0)
    for finding in findings:
        label = case.findings(finding["view"]).index[finding["row"]]
        origin = dataset.origins[finding["view"]].loc[label]
        finding |= {"file": str(origin["file"]), "line": int(origin["line"])}
    # A method that cannot name the deciding finding is asked about each of the first few.
    for finding in findings[: 1 if result.by_view else MOST_FINDINGS]:
        finding["attributions"] = _attributions(bundle.estimator, case, finding, dataset.cases)
    if findings and bundle.estimator.capabilities.context:
        deciding = findings[0]
        facts = context_attributions(bundle.estimator, case, deciding["view"], deciding["row"])
        deciding["context"] = [{"words": fact.words, "steps": fact.steps} for fact in facts]
    told = {"case": _names(case)[0], **_verdict(graded, findings)}
    if dataset.spec.history:
        told["history"] = history_words.earlier_cases(one)
    if path := _write_heat_map(result, findings, picture, dataset.spec.name):
        told["heat_map"] = str(path)
    if settings:
        driver = (findings[0]["view"], findings[0]["row"]) if result.by_view and findings else None
        changed, changes = with_values(one, settings, driver)
        after = grade(bundle, changed)
        told["what_if"] = {"set": changes, **_verdict(after, findings_of(after.assessment, 0))}
    return told


def _write_heat_map(
    result: Assessment, findings: list[dict[str, Any]], path: Path | None, name: str
) -> Path | None:
    """Write the heat map of the most responsible picture, if there is one, and return its path."""
    for finding in findings:
        if maps := heat_maps(result, finding["view"], finding["row"]):
            picture = maps.get(finding["piece"]["column"]) or next(iter(maps.values()))
            file = io.BytesIO()
            picture.save(file, "PNG")
            path = path or state_path("heat-maps", f"{name}-{zlib.crc32(file.getvalue()):08x}.png")
            publish({path: Output("a heat map", file.getvalue())})
            return path
    if path:
        raise MolError("This case has no picture that is cut into patches, so no heat map.")
    return None


def find_case(cases: Cases, name: Sequence[str]) -> int:
    """The position of the case. The parts of an id may be given apart, or with commas between."""
    names = _names(cases)
    wanted = ", ".join(name)
    for spelling in (wanted, ", ".join(part.strip() for part in wanted.split(","))):
        if spelling in names:
            return names.index(spelling)
    columns = ", ".join(map(str, cases.ids.names))
    hint = did_you_mean(wanted, names[:20_000]) or f" The first is {names[0]!r}."
    raise MolError(f"There is no case {wanted!r} (cases are named by {columns}).{hint}")


def _names(cases: Cases) -> list[str]:
    if cases.ids.nlevels == 1:
        return list(map(str, cases.ids.tolist()))
    return [", ".join(map(str, parts)) for parts in cases.ids.tolist()]


def _verdict(graded: Graded, findings: list[dict[str, Any]]) -> dict[str, Any]:
    """The case's row of `mol predict` as JSON values, its decisions in words, and its findings.

    If the deciding finding is in doubt, `rival` is the other one that most refits name.
    """
    row = {name: column.tolist()[0] for name, column in case_columns(graded.assessment).items()}
    row = {name: None if pd.isna(value) else value for name, value in row.items()}
    words = {each.key: each.describe(row) for each in decisions_of(graded.bundle.estimator)}
    words |= {name: str(row[name]) for name in ("points", "doubt") if row.get(name) is not None}
    row["decided"] = {key: text for key, text in words.items() if text}
    if row.get(IN_DOUBT):
        row["rival"] = max(findings[1:], key=lambda finding: finding["votes"])
    return row | {"findings": findings}


def _attributions(
    model: Estimator, case: Cases, finding: dict[str, Any], data: Cases
) -> list[dict[str, Any]]:
    """What each value of a finding does to its grade, against the values of other findings."""
    view = finding["view"]
    table = data.findings(view).drop(index=case.findings(view).index)
    most = int(np.clip(MOST_TRIALS // (table.shape[1] * case.counts().sum()), 3, OTHERS))
    others = table.iloc[sample(len(table), most, np.random.default_rng(0))]
    return [
        {
            "column": str(each.column),
            "value": finding["values"].get(str(each.column)),
            "steps": each.steps,
            "words": dict(list(each.parts.items())[:PARTS_SHOWN]),
        }
        for each in attributions(model, case, view, finding["row"], others)
    ]
