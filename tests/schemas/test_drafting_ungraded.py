"""`mol init` on tables in which no case is graded yet. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import draft_spec, sides
from support import SCALE, command, picture, wide_table

TABLE = wide_table(120).drop(columns="grade")
FLOORS = np.arange(120) % 3 + 1


def drafted(table, **told):
    table.to_csv("t.csv", index=False)
    text, warnings = draft_spec(["t.csv"], Path.cwd(), **told)
    Path("t.yaml").write_text(text)
    return load_dataset(load_spec("t.yaml")), "\n".join(warnings)


def test_the_command_asks_for_the_scale_and_then_points_to_the_page(capsys):
    TABLE.to_csv("my table.csv", index=False)
    with pytest.raises(MolError, match=r"perhaps 'kind'(.|\n)*graded yet.*--scale low,medium,high"):
        command("init", "my table.csv", "-o", "my spec.yaml")
    command("init", "my table.csv", "-o", "my spec.yaml", "--scale", "low, medium, high")
    assert "then run: mol review 'my spec.yaml'" in capsys.readouterr().out
    assert "kind" in load_spec("my spec.yaml").feature_names


@pytest.mark.parametrize("name", ["floors", "road_class"])
@pytest.mark.parametrize("scale", [None, ["1", "2", "3"]])
def test_a_column_that_only_looks_like_grades_is_doubted_and_can_be_ruled_out(name, scale):
    table = TABLE.assign(**{name: FLOORS})
    _, warnings = drafted(table, scale=scale)
    assert f"Little says that {name!r} holds the grades" in warnings
    assert ("--scale" in warnings) == (scale is None)
    dataset, warnings = drafted(table, scale=["1", "2", "3"], no_label=True)
    assert (name in dataset.spec.feature_names, dataset.informative.any()) == (True, False)
    assert "mol review" in warnings


def test_an_empty_column_that_is_named_for_grades_outranks_a_doubtful_label_only():
    table = TABLE.assign(**{"road cond": FLOORS, "crash severity": None})
    with pytest.raises(MolError, match="'crash severity' does not show the scale yet"):
        drafted(table)
    assert drafted(table.assign(rating=FLOORS))[0].spec.label == "rating"


def test_answers_are_tied_to_a_leading_number_and_else_the_draft_warns():
    table = TABLE.drop(columns="id")
    assert "lost if rows are sorted" in drafted(table, scale=SCALE)[1]
    table.insert(0, "game", np.random.default_rng(0).permutation(1000)[:120])
    dataset, warnings = drafted(table, scale=SCALE)
    assert (dataset.spec.case, "sorted" in warnings) == (["game"], False)


def test_a_plain_label_is_not_doubted():
    _, warnings = drafted(TABLE.assign(grade=FLOORS))
    assert "--no-label" not in warnings
    assert "mol review" not in warnings


@pytest.mark.parametrize(
    ("told", "words"),
    [
        ({"scale": ["1-5"]}, "two grades or more"),
        ({"no_label": True}, "--scale"),
        ({"label": "severity", "scale": SCALE}, "leave --label out"),
    ],
)
def test_options_that_cannot_be_met_say_what_to_do(told, words):
    with pytest.raises(MolError, match=words):
        drafted(TABLE, **told)


def test_each_passage_is_a_case_and_its_document_is_the_group():
    rng = np.random.default_rng(0)
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    texts = [". ".join(map(" ".join, rng.choice(words, (9, 8)))) for _ in range(120)]
    table = pd.DataFrame({"passage": [f"p{n}" for n in range(120)], "text": texts})
    table["service"] = [f"firm {n // 6}" for n in range(120)]
    spec = drafted(table, scale=SCALE)[0].spec
    assert (spec.case, spec.group, spec.feature_names) == (["passage"], "service", ["text"])
    assert spec.columns["text"].pieces == "sentences"


def test_a_number_that_counts_runs_of_pictures_is_their_group():
    table = pd.DataFrame({"shot": [f"s{n}" for n in range(36)], "tile": np.arange(36) // 3})
    table["photo"] = [picture(f"{n}.png", n % 2, n) for n in range(36)]
    dataset, _ = drafted(table, scale=SCALE)
    assert (dataset.spec.group, dataset.kinds) == ("tile", {"photo": "image"})


def test_findings_with_an_empty_column_of_grades_keep_their_cases():
    table = TABLE.dropna().assign(id=lambda rows: np.arange(len(rows)) // 3, grade=None)
    dataset, warnings = drafted(table, scale=SCALE)
    assert (len(dataset), "mol review" in warnings) == (table["id"].nunique(), True)


def test_a_holdout_in_time_does_not_move_as_cases_are_graded():
    days = pd.date_range("2020-01-01", periods=500, freq="5D")
    table = wide_table(500).assign(inspection_date=days.date, grade=None)
    dataset, _ = drafted(table, scale=SCALE)
    assert dataset.spec.split.latest is None
    assert np.flatnonzero(sides(dataset).test).tolist() == list(range(400, 500))
