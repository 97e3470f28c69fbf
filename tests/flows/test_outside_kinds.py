"""A decision and a column type that are defined outside, from the spec to the report and server."""

import inspect
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import jsonschema
import numpy as np
import pytest
from starlette.testclient import TestClient

from molcore import JointMOL, MolError, columns, decisions
from molcore.internal import temporary_registrations
from molcore_flows._fitting.holdout import score
from molcore_flows._models.bundle import Bundle
from molcore_flows._report.page import Subject, render_page
from molcore_flows._serving.app import Service
from molcore_flows._serving.following import Follower
from molcore_flows.operations.training import train
from molcore_schemas import load_dataset, load_spec
from operating import mlflow_client
from support import ROOT, SCALE, SPEC, project, wide_table


@dataclass
class Unsure(decisions.Decision):
    key = "unsure"
    columns = (decisions.Column("unsure", "boolean", "Whether no grade is likely enough."),)

    share: float = 0.1

    def calibrate(self, evidence):
        self.cut_ = float(np.quantile(evidence.held_out.proba.max(axis=1), self.share))

    def apply(self, result):
        unsure = result.proba.max(axis=1) < self.cut_
        return replace(result, decisions=result.decisions | {"unsure": unsure})


@dataclass(frozen=True)
class Bearing(columns.ColumnType):
    name, example = "bearing", "270°"
    json_schema: ClassVar = {"type": ["string", "null"], "pattern": r"^\d+°$"}

    @classmethod
    def parse(cls, text):
        return float(text.removesuffix("°"))

    @classmethod
    def fit(cls, column):
        return cls()

    def values(self, column):
        return column.to_numpy(float, na_value=np.nan)

    def encode(self, values):
        return columns.Encoded.of(numbers=np.sin(np.radians(values))[:, None])


@pytest.fixture(autouse=True)
def registrations_are_undone():
    with temporary_registrations():
        yield


@pytest.fixture
def server():
    decisions.register(Unsure)
    columns.register(Bearing)
    table = wide_table(200).dropna()
    extra = {"wind": [f"{n}°" for n in table.index], "site": np.where(table.index % 2, "N", "S")}
    table.assign(**extra).to_csv("cases.csv", index=False)
    Path("spec.yaml").write_text(
        SPEC.replace("a2]", "a2, wind]") + "columns: {wind: bearing}\n"
        "decide: {unsure: {share: 0.5}, flag: {at_least: high, miss_rate: 0.3, within: site}}"
    )
    data = load_dataset(spec := load_spec("spec.yaml"))
    model = decisions.DecidingModel(JointMOL("sparse-linear", scale=SCALE), spec.decide.build())
    changes = {"estimator": model.fit(data.cases, data.y), "spec": spec, "kinds": data.kinds}
    page = render_page(score(model, spec, None, data), Subject(spec, model))
    Path("report.html").write_text(page, "utf-8")
    replace(Bundle.load(ROOT / "tests/format-2/flat"), **changes).save(Path("model"))
    return TestClient(Service(Follower("model", None), None).application())


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_store")
@pytest.mark.parametrize(("default", "fault"), [({}, "AttributeError"), ({"cut": 0}, "'unsure'")])
def test_a_decision_that_loses_what_it_learned_is_never_registered(default, fault):
    def calibrate(self, evidence):
        self.cut = 2

    members = {"calibrate": calibrate, "cut_": property(lambda self: self.cut), **default}
    decisions.register(type("Forgetful", (Unsure,), members))
    with pytest.raises(MolError, match=fault) as refusal:
        train(project(wide_table(200), "model: {base: sparse-linear}\ndecide: {unsure: {}}"))
    assert refusal.value.code == "not-storable"
    assert not mlflow_client().search_model_versions()


def test_the_manual_shows_them_as_they_are():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    assert all(inspect.getsource(kind) in page for kind in (Unsure, Bearing))


def test_they_are_in_the_report_the_openapi_page_and_replies(server):
    explained, specialists = Path("report.html").read_text("utf-8").split("For specialists")
    assert ("wind" in explained, Unsure.columns[0].description in specialists) == (True, True)
    route = server.get("/openapi.json").json()["paths"]["/invocations"]["post"]
    request = route["requestBody"]["content"]["application/json"]
    reply = route["responses"]["200"]["content"]["application/json"]["schema"]
    case = request["schema"]["properties"]["cases"]["items"]
    assert case["properties"]["a"]["items"]["properties"]["wind"] == Bearing.json_schema
    assert "site" in case["required"]
    prediction = reply["properties"]["predictions"]["items"]["properties"]
    assert prediction["unsure"]["description"] == Unsure.columns[0].description

    jsonschema.validate(request["example"], request["schema"])
    answer = server.post("/invocations", json=request["example"]).json()
    jsonschema.validate(answer, reply)
    cut = Bundle.load(Path("model")).estimator.decisions_["unsure"].cut_
    (row,) = answer["predictions"]
    assert row["unsure"] is (max(row[f"p_{grade}"] for grade in SCALE) < cut)
    del request["example"]["cases"][0]["site"]
    assert "site" in server.post("/invocations", json=request["example"]).json()["message"]
