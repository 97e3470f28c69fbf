"""A request is read as the same data in a file would be."""

from dataclasses import replace
from pathlib import Path

import pytest

from molcore import MolError
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.requests import answer
from molcore_schemas._reading.delimited import csv_frame
from support import ROOT

MILD, SEVERE = {"a1": -2, "a2": 0}, {"a1": 2.5, "a2": 1}


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(ROOT / "tests" / "format-1" / "joint")


def with_spec(bundle, a=None, **changes):
    views = bundle.spec.views | {"a": bundle.spec.views["a"].model_copy(update=a)}
    return replace(bundle, spec=bundle.spec.model_copy(update={"views": views, **changes}))


def graded(bundle, *findings):
    reply = answer(bundle, [{"a": list(findings), "b": []}])
    return reply.loc[0, ["grade", "finding"]].tolist()


def test_where_leaves_out_findings_and_keeps_the_places_of_the_rest(bundle):
    bundle = with_spec(bundle, where={"status": ["open"]})
    assert graded(bundle, SEVERE | {"status": "mended"}, MILD | {"status": "open"}) == ["low", 1]
    assert graded(bundle, SEVERE, MILD) == ["high", 0]


@pytest.mark.filterwarnings("ignore:.*is empty in")
def test_a_listed_finding_is_present_unless_it_says_otherwise(bundle):
    bundle = with_spec(bundle, {"present": "has"})
    assert graded(bundle, SEVERE | {"has": "no"}, MILD | {"has": "yes"}) == ["low", 1]
    assert graded(bundle, MILD, {"a1": None, "a2": None})[1] == 1


def test_a_fields_exact_spelling_wins_and_two_variants_are_refused(bundle):
    assert graded(bundle, SEVERE | {"A_1": -2})[0] == "high"
    with pytest.raises(MolError, match="'a1' must be a single value"):
        graded(bundle, {"A1": 2.5, "A_1": -2, "a2": 0})


def test_a_doubtful_point_in_a_csv_is_refused(bundle):
    frame = csv_frame("a1;a2;b1;kind\n1.200;1;;\n", ["a1", "a2"], bundle.spec.read)
    with pytest.raises(MolError, match="decimal mark or a thousands separator"):
        answer(bundle, frame)


def test_a_model_of_files_with_one_name_is_stored_and_loads(bundle):
    read = bundle.spec.read.model_copy(update={"skip_lines": {"a/2023/x.csv": [2]}})
    with_spec(bundle, data=["/a/2023/x.csv", "/a/2024/x.csv"], read=read).save(Path("model"))
    assert Bundle.load(Path("model")).spec.data == ["2023/x.csv", "2024/x.csv"]
