"""Reads the real sets that have no spec in examples/, each from its folder."""

import json

import pandas as pd

from molcore import Cases
from molcore_schemas import Dataset


def browser(folder):
    """Mozilla's security advisories. Those of one month share flaws, so a month is a group."""
    scale = ["low", "moderate", "high", "critical"]
    lines = (folder / "advisories.jsonl").read_text("utf-8").splitlines()
    records = list(map(json.loads, lines))
    advisories = pd.DataFrame(records).set_index("advisory")
    flaws = pd.json_normalize(records, "flaws", "advisory")
    findings = pd.DataFrame(
        {
            "advisory": flaws["advisory"],
            "text": flaws["title"].fillna("") + ". " + flaws["description"],
            "rank": ranks_of(flaws["impact"].str.lower(), scale),
        }
    )
    months = pd.to_datetime(advisories["announced"], format="mixed").dt.strftime("%Y-%m")
    ranks = ranks_of(advisories["impact"].str.lower(), scale)
    return dataset("flaw", findings, ranks, months, len(scale), types={"text": "text"})


def games(folder):
    """The ESRB's ratings of games, by their content descriptors. A title is a group."""
    scale = ["E", "ET", "T", "M"]
    rated = pd.read_csv(folder / "games.csv", index_col="game")
    descriptors = pd.read_csv(folder / "descriptors.csv")
    ranks = ranks_of(rated["esrb_rating"], scale)
    return dataset("descriptor", descriptors, ranks, rated["title"], len(scale))


def heartbeats(folder):
    """Strips of the MIT-BIH Arrhythmia Database, by their worst beat. A patient is a group."""
    scale = ["normal", "supraventricular", "ventricular"]
    beats = pd.read_csv(folder / "beats.csv.gz")
    beats["rank"] = ranks_of(beats.pop("kind"), scale)
    patients = beats.pop("patient").groupby(beats["strip"]).first()
    return dataset("beat", beats, beats.groupby("strip")["rank"].max(), patients, len(scale))


def ranks_of(grades, scale):
    return grades.map({grade: rank for rank, grade in enumerate(scale)})


def dataset(view, findings, ranks, groups, n_grades, types=None):
    """The cases by which `ranks` and `groups` are indexed. A finding may have its `rank` too."""
    cases = Cases.from_findings(
        {view: findings},
        case=ranks.index.name,
        ids=ranks.index,
        groups=groups,
        types=types,
        grades={view: "rank"} if "rank" in findings else None,
    )
    return Dataset.from_cases(cases, ranks.to_numpy(), ranks.to_numpy(), list(range(n_grades)))


READERS = {"browser": browser, "games": games, "heartbeats": heartbeats}
