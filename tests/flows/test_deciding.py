"""Decisions and splits in time, from the spec to the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows import load_model
from molcore_flows.operations.suggesting import suggest
from molcore_flows.operations.training import train
from molcore_schemas import Spec, load_dataset, load_spec
from molcore_schemas.internal import sides
from operating import mlflow_client
from support import QUICK, SCALE, SPEC, command, fitted, mol, project, wide_table

DECIDE = """decide:
  costs: {under: 2}
  range: {coverage: 0.9}
  flag: {at_least: High, miss_rate: 0.1}
  unusual: {share: 0.02}
"""
LATER = "split: {column: seen, from: 2020-01-01}\n"


def dated(n):
    """A case a day, of which the last third are from 2020 on."""
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) - 2 * n // 3, "D")
    return wide_table(n).assign(seen=days, shift=np.array(["day", "night"])[np.arange(n) % 2])


def reversed_from(table, row):
    flipped = table["grade"].map(dict(zip(SCALE, SCALE[::-1], strict=True)))
    return table.assign(grade=table["grade"].where(table.index < row, flipped))


def test_nothing_is_learned_from_the_holdouts_period():
    table, said = dated(150), []
    changed = reversed_from(table, 100)
    changed.loc[100:, "a1"] *= 50
    changed.loc[100:, "kind"] = "new"
    probe = load_dataset(load_spec(project(wide_table(200, seed=1)))).cases
    for version in (table, changed):
        spec = load_spec(project(version, QUICK + LATER + DECIDE))
        model, parts, _ = fitted(spec)
        assert (len(parts.train), len(parts.test)) == (100, 50)
        said.append(model.assess(probe).cases)
    pd.testing.assert_frame_equal(*said, check_exact=True)


@pytest.mark.parametrize("site", [np.arange(300) // 7, np.arange(300) % 30])
@pytest.mark.parametrize("split", [LATER, "split: {column: seen, latest: 0.3333}\n"])
def test_a_group_stays_on_one_side_of_a_split_in_time(site, split):
    table = dated(300).assign(site=site)
    side = sides(load_dataset(load_spec(project(table, f"group: site\n{split}"))))
    assert not set(site[side.train]) & set(site[side.test])
    assert table["seen"][side.train].max() < pd.Timestamp("2020") <= table["seen"][side.test].min()
    assert side.train.sum() > 120
    assert "a group stays on one side" in side.notes[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("split: {column: seen}", "either `from` or `latest`"),
        ("split: {column: seen, from: 01/02/2020}", "year first"),
        ("split: {column: seen, form: 2020}", "Did you mean 'from'"),
        ("split: {column: seen, from: 1990}", "nothing to train on"),
        ("decide: {flag: {at_least: hihg, share: 0.1}}", "Did you mean 'high'"),
        ("decide: {flag: {at_least: high, miss: 0.1}}", "Did you mean 'miss_rate'"),
        ("decide: {range: {coverage: 90}}", "line 9: decide.range: coverage must lie between"),
        ("decide: {costs: [[0, 1], [5, 0]]}", "decide.costs: the matrix needs 3 rows"),
    ],
)
def test_faulty_keys_are_named(keys, message):
    with pytest.raises(MolError, match=message):
        sides(load_dataset(load_spec(project(dated(9), keys))))


def test_the_keys_survive_being_stored():
    spec = load_spec(project(dated(9), LATER + "decide: {costs: [[0,1,1], [3,0,1], [9,3,0]]}"))
    assert Spec.model_validate_json(spec.model_dump_json()) == spec.replace(path=None)
    assert spec.decide.build()[0].matrix[2] == [9, 3, 0]


@pytest.mark.usefixtures("mlflow_store")
def test_decisions_reach_every_command_and_evaluate_repeats_the_training(capsys):
    table = dated(450)
    spec = project(table, QUICK + LATER + DECIDE.replace("0.1}", "0.1, within: shift}"))
    trained = train(spec)
    assert trained["cases"] == {"train": 300, "test": 150}
    logged = mlflow_client().get_run(trained["run_id"]).data.metrics
    assert {"rps", "log_loss", "recall_high", "auc_high", "miss_rate", "coverage"} <= set(logged)

    mol("predict", spec, "-o", "out.csv")
    written = pd.read_csv("out.csv", dtype={"id": str})
    served = load_model(spec).predict(table.drop(columns=["grade", "seen"]))
    for column in ("grade", "low", "high", "flag"):
        assert served[column].tolist() == written[column].tolist()
    scored = load_model(spec).bundle.scored.assess(load_dataset(load_spec(spec)).cases).cases
    assert not np.allclose(scored["risk"], written["risk"]), "the served model has learned more"
    severe = scored[300:][table["grade"][300:] == "high"]
    assert trained["metrics"]["miss_rate"] == pytest.approx(1 - severe["flag"].mean())

    assert "shift is night" in Path(trained["report"]).read_text()

    again = mol("evaluate", spec, "--by", "shift")
    assert again["metrics"] == trained["metrics"]
    assert [(row["value"], row["cases"]) for row in again["by"]["shift"]] == [
        ("day", 75),
        ("night", 75),
    ]
    assert [row["value"] for row in again["by"]["period"]][:2] == ["2020-01", "2020-02"]
    assert "Results by shift" in Path(again["report"]).read_text()
    reversed_from(wide_table(200, seed=1, start=500), 0).assign(shift="day").to_csv(
        "next.csv", index=False
    )
    later = mol("evaluate", spec, "--data", "next.csv")
    assert later["metrics"]["mae"] > 1
    assert "The promise of decide.flag did not hold" in "\n".join(later["warnings"])

    row = table.dropna().query("a1 > 1.5 and b1 < -0.7").index[0]
    told = mol("explain", spec, table["id"][row], "--set", "a1=-2", "--set", "A2=0")
    assert (told["grade"], told["driver"], told["flag"]) == ("high", "a", True)
    assert told["p_high"] == pytest.approx(written["p_high"][row])
    assert told["findings"][0]["attributions"][0]["column"] == "a1"
    assert (told["what_if"]["grade"], told["what_if"]["flag"]) == ("low", False)
    only_b = table["id"][table["a1"].isna() & (table["grade"] == "low")].iloc[0]
    command("explain", spec, only_b, "--set", "a1=3", "--set", "a2=1")
    assert (
        "in a new finding of a\nWith a2 = 1\nIt would be high, set by a" in capsys.readouterr().out
    )
    for arguments, message in (
        (["9999"], "There is no case '9999'"),
        (["0001", "--set", "a1=much"], "--set a1=much"),
        (["0001", "--set", "knid=flat"], "Did you mean 'kind'"),
    ):
        with pytest.raises(MolError, match=message):
            mol("explain", spec, *arguments)
    project(
        table.assign(grade=table["grade"].mask(table.index < 30)),
        Path(spec).read_text().removeprefix(SPEC),
    )
    assert suggest(spec, "sheet.csv", n=3, show_guess=True)["picks"] == 3
