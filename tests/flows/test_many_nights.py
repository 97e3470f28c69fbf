"""An office that is left alone for many nights, as a seeded state machine on simulated exports.

Exports arrive sound or broken, are graded by experts, mended or accepted; models are retrained and
rolled back. After every step the rules below must hold. For a longer search:

    MOL_TEST_SEEDS=40 pytest tests/flows/test_many_nights.py
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore.errors import collected_warnings
from molcore_flows import load_model
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime.tracking import Tracker
from molcore_flows.operations.grading import predict_new
from molcore_flows.operations.training import retrain
from molcore_flows.operations.upkeep import rollback
from molcore_schemas._problems import ACCEPTABLE
from operating import everything_written

SPEC = """\
name: pipes
data: exports/*.csv
case: id
label: grade
scale: [0, 1, 2]
views:
  crack: {features: [depth, length]}
  wall: {features: [rust, lining]}
model: {base: sparse-linear}
retrain: {margin: 0.2, under_grading_margin: 0.2}
"""
N_NIGHTS = 10
MOST_SILENT = 0.03
"""The share of a broken export that may get too low a grade with no doubt beside it."""
MOST_WITHHELD = 0.05
"""The share of a sound export that may get no grade."""

BROKEN_VALUES = {
    "in inches": lambda rows: rows.assign(depth=(rows["depth"] / 25.4).round(3)),
    "stuck": lambda rows: rows.assign(depth=4.2),
    "marked as missing": lambda rows: rows.assign(rust=-1.0),
    "empty": lambda rows: rows.assign(depth=np.nan),
    "one lining": lambda rows: rows.assign(lining="intact"),
    "renamed": lambda rows: rows.replace({"lining": {"gone": "absent"}}),
}
BROKEN_GRADES = {
    "all mild": lambda grades, rng: grades * 0,
    "shuffled": lambda grades, rng: rng.permutation(grades),
    "reversed": lambda grades, rng: 2 - grades,
}


def inspections(rng, n, name):
    depth, rust = rng.lognormal(1.6, 0.5, n), rng.uniform(0, 100, n)
    lining = rng.choice(["intact", "worn", "gone"], n, p=[0.7, 0.15, 0.15])
    by_finding = [
        np.digitize(depth * rng.lognormal(0, 0.08, n), [6.5, 9.5]),
        np.digitize(rust + rng.normal(0, 4, n), [75, 92]),
        (lining == "worn") + 2 * (lining == "gone"),
    ]
    values = {"depth": depth, "length": depth * rng.lognormal(2, 0.2, n), "rust": rust}
    table = pd.DataFrame(values).round(2).assign(lining=lining, grade=np.max(by_finding, axis=0))
    return table.assign(id=[f"ZYXWV-{name}-{i}" for i in range(n)]).set_index("id")


@dataclass
class Export:
    """`truth` is what the file should hold, and `rows` what it does.

    `excused` are the cases that may be withheld though they are sound, as they came with others
    that were not.
    """

    name: str
    truth: pd.DataFrame
    rows: pd.DataFrame
    fault: str = ""
    accepted: bool = False
    excused: Sequence[str] = ()

    @property
    def is_graded(self):
        return self.rows["grade"].notna().any()

    def write(self, rows):
        self.rows = rows
        rows.to_csv(f"exports/{self.name}.csv")


class Office:
    """What happens by day is a method of `BY_DAY`, and each night retrains or grades."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.exports, self.diary = [], []
        self.grades, self.ever_given = read_grades(), set()
        self.fresh = inspections(self.rng, 300, "fresh")
        self.models = ModelRegistry(Tracker(), "pipes")
        self.model = cache(lambda version: load_model(self.models.uri(int(version))))
        self.has_learned_from_broken_values = False
        Path("exports").mkdir()
        Path("spec.yaml").write_text(SPEC)
        self.record(self.arrive(400))
        self.retrain()

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def faulty(self, graded=None):
        return [each for each in self.exports if each.fault and graded in (None, each.is_graded)]

    # By day.

    def arrive(self, n=None):
        name = f"{len(self.exports):02d}"
        truth = inspections(self.rng, n or self.pick([60, 100, 200]), name)
        self.exports.append(export := Export(name, truth, truth))
        export.write(truth.assign(grade=None))
        self.diary.append(f"{name} arrives with {len(truth)} cases")
        return export

    def arrive_broken(self):
        export, fault = self.arrive(self.pick([100, 200])), self.pick(list(BROKEN_VALUES))
        rows = export.rows
        # One lining in a part of the rows is also what a sound export has that is sorted by it.
        first = 0 if fault == "one lining" else self.pick([0, len(rows) // 2])
        export.write(pd.concat([rows[:first], BROKEN_VALUES[fault](rows[first:])]))
        export.fault = fault
        self.diary.append(f"{export.name} is {fault} from row {first}")
        return export

    def record(self, export=None):
        """Experts grade an export. One of its cells is odd, which must switch no check off."""
        waiting = [each for each in self.exports if not each.is_graded and not each.fault]
        export = export or (waiting[0] if waiting else self.arrive())
        rows = export.rows.assign(grade=export.truth["grade"])
        if self.rng.random() < 0.3:
            rows.loc[rows["grade"].idxmax(), "depth"] = self.pick([np.nan, 0.2, 90.0])
        export.write(rows)
        self.diary.append(f"{export.name} is graded")

    def record_broken_values(self):
        self.record(self.arrive_broken())

    def record_broken_grades(self):
        export, fault = self.arrive(200), self.pick(list(BROKEN_GRADES))
        grades = BROKEN_GRADES[fault](export.truth["grade"].to_numpy(), self.rng)
        export.write(export.rows.assign(grade=grades))
        export.fault = fault
        self.diary.append(f"{export.name} is graded, but {fault}")

    def mend(self):
        for export in self.faulty():
            is_right = (export.rows == export.truth).drop(columns="grade").all(axis=1)
            export.excused = export.rows.index[is_right]
            export.write(export.truth if export.is_graded else export.truth.assign(grade=None))
            export.fault, export.accepted = "", False
            self.grades = self.grades.drop(export.rows.index, errors="ignore")
            self.diary.append(f"{export.name} is mended")

    def roll_back(self):
        with suppress(MolError):  # there may be no earlier champion
            rollback("pipes")
            self.diary.append("rolled back")

    # By night. Each says whether it ran, or was refused.

    def retrain(self):
        try:
            decision = retrain("spec.yaml")["decision"]
        except MolError as refusal:
            self.only_a_broken_export_is_refused(refusal)
            return False
        self.diary.append(f"retrained: {decision}")
        learned = {export.fault for export in self.faulty(graded=True)}
        if decision == "promoted" and learned & set(BROKEN_VALUES):
            self.has_learned_from_broken_values = True
        self.the_champion_is_far_better_than_the_base_rates()
        return True

    def grade(self, accept=None):
        ungraded = [export for export in self.exports if not export.is_graded]
        new = [export for export in ungraded if export.rows.index[0] not in self.grades.index]
        try:
            result = predict_new("spec.yaml", "grades.csv", accept=accept)
        except MolError as refusal:
            self.only_a_broken_export_is_refused(refusal, accept)
            return False
        self.diary.append(f"graded {result['cases']} cases{', accepting all' * bool(accept)}")
        if any(export.fault for export in new):
            for export in new:
                export.excused = export.rows.index
        for export in self.faulty():
            export.accepted |= bool(accept)

        before, self.grades = self.grades, read_grades()
        self.no_grade_is_lost()
        for export in ungraded:
            given = self.grades.loc[export.rows.index]
            if accept:
                assert given["grade"].notna().all(), f"accept does not release {export.name}"
            elif not export.accepted:
                self.a_doubt_lasts(export, given, before)
                self.a_broken_export_lowers_no_grade_in_silence(export, given)
                self.a_sound_export_is_graded(export, given)
        for export in new:
            self.a_case_gets_one_answer(export, is_accepted=bool(accept))
        return True

    # The rules.

    def answers(self, version, rows):
        with collected_warnings():
            table = self.model(version).predict(rows.drop(columns="grade").reset_index())
        return table["grade"].astype(float).set_axis(rows.index)

    def is_too_low(self, export, given):
        """Whether the version that graded each case gives its true values a higher grade."""
        by_version = given.groupby("model_version")["grade"]
        right = [self.answers(v, export.truth)[grades.index] for v, grades in by_version]
        return given["grade"] < pd.concat(right)[given.index]

    def only_a_broken_export_is_refused(self, refusal, accept=None):
        self.diary.append(f"refused: {refusal.code}")
        assert self.faulty(), f"sound exports are refused: {refusal}"
        assert not accept, f"accepted exports are refused: {refusal}"

    def a_case_gets_one_answer(self, export, is_accepted):
        case = export.rows[-1:]
        given = self.grades.loc[case.index[0]]
        alone = self.answers(given["model_version"], case).item()
        if np.isnan(alone):
            assert is_accepted or np.isnan(given["grade"]), "a batch has taken a mark away"
        else:
            assert np.isnan(given["grade"]) or given["grade"] == alone

    def a_doubt_lasts(self, export, given, before):
        was_withheld = given.index.isin(before.index[before["grade"].isna()])
        released = given[was_withheld & given["grade"].notna()]
        if export.fault and len(released) and not self.has_learned_from_broken_values:
            # Another version may be sure that no value of the doubtful cell would raise the grade.
            versions = before["model_version"][released.index]
            assert (released["model_version"] != versions).all(), f"{export.name} is released"
            n_too_low = self.is_too_low(export, released).sum()
            assert n_too_low <= MOST_SILENT * len(given), f"{export.name} is released too low"

    def a_broken_export_lowers_no_grade_in_silence(self, export, given):
        if export.fault and not self.has_learned_from_broken_values:
            silent = self.is_too_low(export, given) & given["doubt"].isna()
            assert silent.mean() <= MOST_SILENT, f"{export.name} is graded too low"

    def a_sound_export_is_graded(self, export, given):
        if not export.fault:
            withheld = given["grade"].isna() & ~given.index.isin(export.excused)
            assert withheld.mean() <= MOST_WITHHELD, f"{export.name} is withheld"

    def no_grade_is_lost(self):
        both = pd.concat([self.grades, read_grades("grades.replaced.csv")]).dropna(subset="grade")
        on_file = set(both[["grade", "model_version"]].itertuples())
        assert self.ever_given <= on_file
        assert self.grades.index.is_unique
        self.ever_given = on_file

    def the_champion_is_far_better_than_the_base_rates(self):
        truth = self.fresh["grade"]
        error = (self.answers(self.models.champion(), self.fresh) - truth).abs()
        assert error.isna().mean() <= MOST_WITHHELD
        assert error.mean() < (truth - truth.median()).abs().mean() / 2

    def no_case_is_named(self):
        shared = {"artifacts", "reports", "mlflow.db", "logs"}
        written = everything_written()
        assert [p for p in written if p.parts[1] in shared and b"ZYXWV" in written[p]] == []

    def live_a_day_and_a_night(self):
        self.rng.choice(list(BY_DAY), p=list(BY_DAY.values()))(self)
        self.pick([self.arrive, self.arrive, self.arrive_broken])()
        ran = self.retrain() if self.rng.random() < 0.35 else True
        ran &= self.grade()
        if self.faulty(graded=False) and self.rng.random() < 0.2:
            self.grade(accept=list(ACCEPTABLE))
        elif not ran and self.rng.random() < 0.7:
            self.mend()


BY_DAY = {
    Office.record: 0.35,
    Office.record_broken_values: 0.05,
    Office.record_broken_grades: 0.1,
    Office.arrive: 0.1,
    Office.mend: 0.25,
    Office.roll_back: 0.15,
}


def read_grades(name="grades.csv"):
    columns = ["grade", "doubt", "model_version"]
    if not Path(name).exists():
        return pd.DataFrame(columns=columns)
    return pd.read_csv(name, index_col="id").reindex(columns=columns)


@pytest.mark.usefixtures("mlflow_store")
@pytest.mark.parametrize("seed", range(int(os.environ.get("MOL_TEST_SEEDS", "1"))))
def test_the_rules_hold_night_after_night(seed):
    office = Office(seed)
    try:
        for _ in range(N_NIGHTS):
            office.live_a_day_and_a_night()
        office.no_case_is_named()
    finally:
        print(*office.diary, sep="\n")  # pytest shows it if a rule is broken
