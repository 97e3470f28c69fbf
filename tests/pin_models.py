"""Writes the stored models that pin a format, and their grades, from simulated data.

    python tests/pin_models.py tests/format-N

Run it once for each format, with the code that releases it. Together the models hold every kind.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kitchens
from molcore import LocalApproximationMOL, StandardModel
from molcore.internal import adapt
from molcore.ordinal import DataReplication, FrankHall
from molcore_flows._models.bundle import Bundle
from molcore_flows.flows import train
from molcore_schemas import load_dataset, load_spec
from support import SCALE, SPEC, mol, picture, wide_table

HEAD = "name: pinned\ndata: cases.csv\ncase: id\nlabel: grade\nscale: [low, medium, high]\n"
DECISIONS = """\
decide:
  costs: {under: 3, over: 1}
  range: {coverage: 0.9}
  flag: {at_least: medium, miss_rate: 0.2, within: kind}
  unusual: {share: 0.05}
"""
SENTENCES = {
    "low": ["The wall was sound.", "Nothing was seen.", "The paint is clean."],
    "medium": ["A dent was found in the wall.", "Some rust shows at the joint."],
    "high": ["Water leaks from a crack.", "The pipe has burst at the joint."],
}


def notes(grades, between=" "):
    """Each has harmless sentences, and one that tells its grade."""
    rng = np.random.default_rng(0)
    texts = []
    for grade in grades:
        sentences = [*rng.choice(SENTENCES["low"], 2), rng.choice(SENTENCES[grade])]
        texts.append(between.join(rng.permutation(sentences)))
    return texts


def graded_ids(n_cases):
    return pd.DataFrame({"id": range(n_cases), "grade": np.resize(SCALE, n_cases)})


def plain():
    wide_table(120).to_csv("cases.csv", index=False)
    methods = ["flat", "points", "single-binary"]
    models = {method: f"model: {{method: {method}}}" for method in methods}
    bases = {
        "la": "{a: kdlor, b: svm}",
        "cd": "{a: frank-hall, b: data-replication}",
        "standard": "frank-hall-logistic",
        "tri-training": "frank-hall",
    }
    for method, base in bases.items():
        models[method] = f"model: {{method: {method}, base: {base}, tune: false}}"
    models["classifier"] = "model: {base: {a: frank-hall-logistic, b: svm}, tune: false}"
    models["directed"] = "columns: {a1: {direction: up}}\nmodel: {base: frank-hall-logistic}"
    models["blend"] = "model: {method: blend, base: kernel}\nrefit: false"
    models["decisions"] = DECISIONS + "model: {base: kernel}"
    return SPEC, models


def curved():
    """A ring needs a kernel, a saddle a polynomial, and a step trees."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-2, 2, (500, 6)).round(2), columns=list("uvwxyz"))
    scores = [np.cos(2.5 * np.hypot(table.u, table.v)), table.w * table.x / 2, table.y / 2]
    scores.append(np.where(abs(table.z - 1) < 0.2, 1, -1))
    worst = np.max(scores, axis=0) + rng.normal(0, 0.05, len(table))
    table["grade"] = np.array(SCALE)[np.searchsorted([0.4, 0.85], worst)]
    table.to_csv("cases.csv", index_label="id")
    views = "views:\n  ring: {features: [u, v]}\n  saddle: {features: [w, x]}\n"
    return HEAD + views + "  rest: {features: [y, z]}\n", {"auto": "refit: false"}


def typed():
    table = wide_table(120)
    rng = np.random.default_rng(0)
    table["note"] = notes(table["grade"])
    table["sides"] = rng.choice(["left", "Left; top", "top; right"], len(table))
    table["seen"] = pd.date_range("2021-01-13", periods=len(table)).strftime("%d/%m/%Y")
    table["at"] = [f"{hour}:30" for hour in rng.integers(24, size=len(table))]
    table.to_csv("cases.csv", index=False)
    views = (
        "views:\n  a: {features: [a1, a2, note, sides]}\n  b: {features: [b1, kind, seen, at]}\n"
    )
    types = "columns: {note: text, sides: tags, seen: date, at: time}\n"
    models = {
        "linear": "model: {base: sparse-linear}",
        "kernel": "model: {base: kernel}\ndecide: {unusual: {share: 0.05}}",
        "context": "model: {base: sparse-linear, context: true}",
    }
    return HEAD + views + types, models


def pieces():
    table = graded_ids(60)
    separators = {"sentences": " ", "lines": "\n", "paragraphs": "\n\n"}
    spec = HEAD + "views:\n"
    for cutter, separator in separators.items():
        table[cutter] = notes(table["grade"], separator)
        spec += f"  in-{cutter}: {{features: [{cutter}]}}\n"
    table.to_csv("cases.csv", index=False)
    columns = [f"  {cutter}: {{type: text, pieces: {cutter}}}\n" for cutter in separators]
    return spec + "columns:\n" + "".join(columns), {"texts": "model: {base: sparse-linear}"}


def history():
    visits, faults = kitchens.simulated(n_kitchens=20, n_visits=160)
    kitchens.project(visits, faults)
    return kitchens.SPEC, {"forecast": ""}


def pretrained():
    table = graded_ids(24)
    table["note"] = notes(table["grade"])
    table["photo"] = [
        picture(f"{case}.png", striped=grade == "high", seed=case)
        for case, grade in enumerate(table["grade"])
    ]
    table.to_csv("cases.csv", index=False)
    spec = HEAD + "refit: false\nviews:\n  note: {features: [note]}\n  photo: {features: [photo]}\n"
    spec += "columns:\n  note: {type: text, encoder: sentence-transformers/all-MiniLM-L6-v2}\n"
    spec += "  photo: {type: image, pieces: patches}\n"
    return spec, {"encoders": "model: {base: sparse-linear}"}


def store_trained(name, spec):
    home = Path(os.environ["MOL_HOME"])
    Path("trained.yaml").write_text(spec)
    run_id = train("trained.yaml")["run_id"]
    Path("trained.yaml").unlink()
    (header,) = home.glob(f"artifacts/{run_id}/**/model.json")
    shutil.copytree(header.parent, name)


def store_python_only():
    """The kinds that no built-in name in a spec leads to."""
    bundle, dataset = Bundle.load(Path("flat")), load_dataset(load_spec("spec.yaml"))
    estimators = {
        "adapted": adapt(DummyClassifier(), scale=SCALE, loss="mae", random_state=0),
        "pipeline": LocalApproximationMOL(make_pipeline(StandardScaler(), FrankHall())),
        "bagged": StandardModel(
            {"a": BaggingClassifier(FrankHall(), 1), "b": BaggingClassifier(DataReplication(), 1)}
        ),
    }
    for name, estimator in estimators.items():
        estimator.fit(dataset.cases, dataset.y)
        replace(bundle, estimator=estimator, scored_files={}).save(Path(name))


def pin(project):
    spec, models = project()
    Path("spec.yaml").write_text("# Simulated data.\n" + spec)
    for name, keys in models.items():
        store_trained(name, spec + keys)
    if project is plain:
        store_python_only()
    for header in Path().glob("*/model.json"):
        model = header.parent
        mol("predict", "spec.yaml", "--model", model, "-o", model / "predictions.csv")


if __name__ == "__main__":
    for project in (plain, curved, typed, pieces, history, pretrained):
        folder = Path(sys.argv[1], project.__name__)
        if not folder.exists():
            folder.mkdir(parents=True)
            with tempfile.TemporaryDirectory() as home, chdir(folder):
                os.environ["MOL_HOME"] = home
                pin(project)
