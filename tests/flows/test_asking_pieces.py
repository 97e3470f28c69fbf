"""`mol suggest` and `mol simulate` with questions about pieces. All data is simulated."""

from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from molcore import JointMOL, MolError
from molcore.internal import list_pieces
from molcore_flows._cli import printers
from molcore_flows._experiments import curves
from molcore_flows._experiments.expert import Bounds, SimulatedExpert, draw_ranks
from molcore_flows._experiments.reading import Grading
from molcore_flows._fitting.fitting import fitted
from molcore_flows.operations.experiments import simulate
from molcore_flows.operations.suggesting import suggest
from molcore_flows.operations.training import train
from notes import CRACK, NOTES, load, piece_of, review, save, say
from support import command

SCALE = ["sound", "worn", "unsafe"]
FLAWS = {"The paint is flaking off.": "worn", CRACK: "unsafe"}
HARMLESS = [
    f"The {thing} is {state}."
    for thing, state in product(("door", "roof", "gate"), ("new", "dry", "shut"))
]
QUICK = "model: {base: sparse-linear}\n"


def visits(n):
    """Notes of five sentences, of which one may be a flaw, and their grades."""
    rng = np.random.default_rng(0)
    notes, grades = [], []
    for flaw in rng.choice(["The hall is clean.", *FLAWS], n).tolist():
        notes.append(" ".join(rng.permutation([flaw, *rng.choice(HARMLESS, 4, replace=False)])))
        grades.append(FLAWS.get(flaw, "sound"))
    return notes, grades


def model_of(dataset):
    return fitted(JointMOL("sparse-linear", scale=SCALE), dataset[dataset.informative])


@pytest.mark.usefixtures("mlflow_store")
def test_graded_sentences_feed_back_and_are_not_asked_again(capsys):
    notes, grades = visits(80)
    options = {"grades": grades[:25] + [None] * 55, "extra": QUICK}
    save(notes, **options)
    result = suggest("spec.yaml", "one.csv", n=30, query="piece", show_guess=True)
    assert (result["picks"], result["pieces"]) == (30, 30)
    sheet = pd.read_csv("one.csv", dtype=str)
    assert sheet["guess"].isin(SCALE).all()
    for row in sheet.itertuples():
        assert notes[int(row.id[1:])][int(row.start) : int(row.end)] == row.text
    sheet.assign(grade=sheet["text"].map(FLAWS).fillna("sound")).to_csv("one.csv", index=False)

    save(notes, **options | {"extra": f"{QUICK}worksheets: [one.csv]"})
    command("validate", "spec.yaml")
    assert "pieces    30 graded" in capsys.readouterr().out
    result = suggest(
        "spec.yaml", "two.csv", 99, query="mixed", budget=3, piece_cost=0.25, show_guess=True
    )
    second = pd.read_csv("two.csv", dtype=str)
    assert second["guess"].notna().all()
    assert result["cost"] <= 3
    assert not set(second["key"]) & set(sheet["key"])
    trained = train("spec.yaml")
    assert trained["graded_pieces"] == 30
    assert "and 30 pieces graded alone" in Path(trained["report"]).read_text("utf-8")


@pytest.mark.parametrize(
    "ask",
    [
        lambda **options: suggest("spec.yaml", "sheet.csv", **options),
        lambda **options: simulate("spec.yaml", **options),
    ],
)
def test_questions_that_cannot_be_asked_are_refused_before_any_work(ask):
    save(column="text")
    with pytest.raises(MolError, match="cuts no column") as refusal:
        ask(query="piece")
    assert refusal.value.code == "no-pieces"
    with pytest.raises(MolError, match="Did you mean 'piece'"):
        ask(query="pieces")
    with pytest.raises(MolError, match="--piece-cost must be a positive"):
        ask(piece_cost=0)
    assert not Path("sheet.csv").exists()


def test_ranks_are_drawn_as_the_model_expects_given_the_worst():
    proba = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5], [0.9, 0.05, 0.05]])
    free = Bounds(np.zeros(3, int), np.full(3, 2))
    rng = np.random.default_rng(0)
    drawn = pd.Series([tuple(draw_ranks(proba, free, 1, rng)) for _ in range(3_000)])
    exact = pd.Series(
        {ranks: proba[range(3), ranks].prod() for ranks in product((0, 1), repeat=3) if any(ranks)}
    )
    found = drawn.value_counts(normalize=True).to_dict()
    assert found == pytest.approx((exact / exact.sum()).to_dict(), abs=0.03)


def test_the_simulated_expert_repeats_what_is_known_and_agrees_with_each_case():
    notes, grades = visits(30)
    save([NOTES[0], NOTES[0] + " Bye.", *notes], grades=["unsafe", "unsafe", *grades])
    data = review()
    door = "The door shuts well enough."
    say(data, "worn", piece=piece_of(data, door))
    say(data, "unsafe", case=1, mark=piece_of(data, CRACK, case=1))
    pool = load()
    assessed = model_of(pool).assess(pool.cases)
    pieces = list_pieces(pool.cases).to_dict("records")

    def replies(order):
        expert = SimulatedExpert(pool, assessed, seed=0)
        return pd.DataFrame([expert.reply(piece) for piece in pieces[::order]][::order])

    found = replies(1).assign(case=[piece["position"] for piece in pieces])
    assert found.drop(columns="case").equals(replies(-1))
    assert found.groupby("case")["rank"].max().tolist() == pool.ranks.tolist()
    known = found[~found["is_simulated"]]
    assert known.loc[known["case"] < 2, "rank"].to_dict() == {2: 1, 5: 2}
    assert set(known["case"]) - {0, 1} == set(np.flatnonzero(pool.ranks == 0))


def test_the_picker_is_shown_no_grade_that_was_not_asked_for():
    save(grades=["unsafe", "sound", "worn"])
    data = review()
    say(data, "unsafe", mark=piece_of(data, CRACK))
    say(data, "unsafe", "Bo", piece=piece_of(data, CRACK))
    known = Grading(load(), np.array([1]), expert=None).dataset()
    assert known.informative.tolist() == [False, True, False]
    assert not any(known.cases.deciding_pieces("visit"))


@pytest.mark.parametrize("query", ["finding", "piece", "mixed"])
def test_a_curve_spends_its_cost_and_counts_the_simulated_answers(query, monkeypatch):
    notes, grades = visits(120)
    ids = [f"v{n // 2}" for n in range(120)]
    worst = pd.Series(grades).map(SCALE.index).groupby(ids).transform("max")
    save(notes, "view's table", ids=ids, grades=[SCALE[rank] for rank in worst])
    dataset = load()
    gradings = []
    monkeypatch.setattr(
        curves, "Grading", lambda *given: gradings.append(Grading(*given)) or gradings[-1]
    )
    options = curves.strategy_options("default") | {"query": query}
    pool, test = dataset[np.arange(40)], dataset[np.arange(40, 60)]
    curve = curves.cost_curve(model_of, pool, test, options, (12, 15, 18), 0, lambda *_: 0.0)
    assert gradings[0].spent == pytest.approx(6, abs=1)
    assert len(curve["rps"]) == 3
    assert curve["answers"] >= max(curve["simulated"], 5)
    assert query == "mixed" or curve["simulated"]


@pytest.mark.usefixtures("mlflow_store")
def test_the_simulation_says_how_many_answers_it_made_up(capsys):
    notes, grades = visits(60)
    save(notes, grades=grades, extra=QUICK)
    result = simulate("spec.yaml", query="piece", start=12, batch=4, labels=16, repeats=2)
    default, random = result["strategies"].values()
    assert default["rps"]["mean"][0] == random["rps"]["mean"][0]
    assert default["answers"] > default["simulated"] > random["simulated"] == 0
    printers.simulation(result, SimpleNamespace(repeats=2))
    printed = " ".join(capsys.readouterr().out.split())
    assert "cost saved answers simulated" in printed
    assert "drawn from a model" in printed
