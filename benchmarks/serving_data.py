"""The models that benchmarks/serving.py serves, and the same cases as requests to each."""

import json
import os
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import yaml
from commands import write_wide
from harness import MOL, RESULTS, ROOT, folder_of

FOLDER = RESULTS.absolute() / "serving"
SIMULATED, SIMULATED_CASES = "simulated", 4_000
REAL = ("air-quality", "crashes", "food", "games", "advisories", "heartbeats")
BEAT = ["gap_before", "gap_after", *(f"wave_{i}" for i in range(26))]
WITHOUT_EXAMPLE = {
    "games": {
        "data": "games.csv",
        "case": "game",
        "label": "esrb_rating",
        "scale": ["E", "ET", "T", "M"],
        "views": {"descriptors": {"data": "descriptors.csv", "features": ["descriptor"]}},
    },
    "heartbeats": {
        "case": "strip",
        "group": "patient",
        "scale": ["normal", "supraventricular", "ventricular"],
        "views": {"beat": {"data": "beats.csv.gz", "features": BEAT, "grade": "kind"}},
    },
}
TEXTS = ("description",)
"""The columns that the rival reads as words. To it, all others are numbers or categories."""


@cache
def source(data):
    """The spec, as a dict, and the folder of its files."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if data == SIMULATED:
        write_wide(FOLDER, SIMULATED_CASES)
        rows = pd.read_csv(path := FOLDER / f"{SIMULATED_CASES}.csv")
        rows["grade"] = (rows["grade"] + np.sign(rows[["a3", "b3", "c3"]].sum(axis=1))).clip(0, 4)
        rows.to_csv(path, index=False)
        return yaml.safe_load(path.with_suffix(".yaml").read_text()), FOLDER
    folder = folder_of("india_aqi" if data == "air-quality" else data)
    if data in WITHOUT_EXAMPLE:
        return WITHOUT_EXAMPLE[data], folder
    return yaml.safe_load((ROOT / "examples" / f"{data}.yaml").read_text()), folder


def train(data, scorer):
    """Train our model, and return its name."""
    spec, folder = source(data)
    name = f"{data}-{scorer}"
    path = FOLDER / f"{name}.yaml"
    path.write_text(yaml.safe_dump(spec | {"name": name}, sort_keys=False))
    command = [*MOL, "train", path, "--data-dir", folder, "--base", scorer]
    home = {"MOL_HOME": str(FOLDER / ".mol"), "PREFECT_HOME": str(FOLDER / "prefect")}
    subprocess.run(command, env=os.environ | home, stdout=subprocess.DEVNULL, check=True)
    return name


def own_features(spec):
    return [column for view in spec["views"].values() for column in view["features"]]


@cache
def flat_table(data):
    """A row per finding, with its case's columns; per case, if the views share one table.

    Cases are numbered in a random order, and all have a grade and a finding. The simulated ones
    have all three views, which is the most work for us.
    """
    spec, folder = source(data)
    view = next(iter(spec["views"].values()))
    files = [table["data"] for table in (spec, view) if "data" in table]
    rows, *others = (pd.read_csv(folder / f, na_values=spec.get("missing")) for f in files)
    for findings in others:
        rows = rows.merge(findings, on=spec["case"], suffixes=("", " of the finding"))
    rows = rows.dropna(subset=own_features(spec), how="any" if data == SIMULATED else "all")
    ranks = {grade: rank for rank, grade in enumerate(spec["scale"])}
    rows["rank"] = rows[spec.get("label") or view["grade"]].map(ranks)
    rows = rows.dropna(subset="rank")
    case = rows.groupby(spec["case"]).ngroup()
    rows["case"] = np.random.default_rng(0).permutation(case.max() + 1)[case]
    columns = ["case", "rank", *own_features(spec), *spec.get("shared", [])]
    return rows[columns].sort_values("case", kind="stable")


def train_rival(data):
    """Train LightGBM for 100 rounds, and return its folder. Numbers alone need no pipeline."""
    import lightgbm
    import mlflow.lightgbm
    import mlflow.sklearn
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    X, y = rival_rows(data), flat_table(data)["rank"]
    folder = FOLDER / f"{data}-rival"
    trees = lightgbm.LGBMClassifier(n_estimators=100, verbose=-1, n_jobs=1)
    categories = [column for column in X.select_dtypes(exclude="number") if column not in TEXTS]
    if not categories:
        mlflow.lightgbm.save_model(trees.fit(X, y).booster_, folder, pip_requirements=[])
        return folder.name
    encoder = make_column_transformer(
        (OrdinalEncoder(), categories),
        *((TfidfVectorizer(max_features=2_000), column) for column in TEXTS if column in X),
        remainder="passthrough",
    )
    model = make_pipeline(encoder, trees).fit(X, y)
    mlflow.sklearn.save_model(
        model, folder, pip_requirements=[], serialization_format="cloudpickle"
    )
    return folder.name


def rival_rows(data):
    rows = flat_table(data).drop(columns=["case", "rank"])
    return rows.fillna(dict.fromkeys(rows.select_dtypes(exclude="number"), ""))


def batches(data, rows, size):
    """The rows of `size` cases at a time: 300 single cases, or else one batch."""
    case = flat_table(data)["case"]
    return [rows[case // size == batch] for batch in range(max(1, 300 // size))]


@cache
def rival_bodies(data, size):
    records = (rows.to_dict("records") for rows in batches(data, rival_rows(data), size))
    return [json.dumps({"dataframe_records": rows}).encode() for rows in records]


@cache
def bodies(data, size):
    """Each case lists its findings, unless the views share one table."""
    spec, _ = source(data)
    name, view = next(iter(spec["views"].items()))
    table = flat_table(data).astype(object)
    table = table.where(table.notna(), None)

    def nested(rows):
        findings = [{column: row[column] for column in view["features"]} for row in rows]
        return {column: rows[0][column] for column in spec.get("shared", [])} | {name: findings}

    def cases(rows):
        if "data" not in view:
            return rows[own_features(spec)].to_dict("records")
        return [nested(findings.to_dict("records")) for _, findings in rows.groupby("case")]

    return [json.dumps({"cases": cases(rows)}).encode() for rows in batches(data, table, size)]
