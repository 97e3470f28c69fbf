"""What has been released keeps working. Add to these files, and never change what is in them."""

import json
import re
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore._storage.migrations import upgraded_foreign
from molcore_flows._grading.checks import grade
from molcore_flows._models.bundle import Bundle, DamagedModel
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import grade_hashes, in_holdout
from support import mol, needs_torch

STORED = Path(__file__).parent / "format-1"
MODELS = sorted(path.parent for path in STORED.parent.glob("format-*/**/model.json"))
WITH_CLASSIFIERS = {
    "la",
    "cd",
    "standard",
    "tri-training",
    "single-binary",
    "adapted",
    "pipeline",
    "bagged",
    "classifier",
    "directed",
}


@pytest.fixture(params=MODELS, ids=lambda path: path.relative_to(STORED.parent).as_posix())
def model(request):
    if request.param.parent.name == "pretrained":
        needs_torch()
    return request.param


def test_every_released_kind_is_pinned():
    listed = set((STORED.with_name("format-3") / "kinds.txt").read_text().split())
    texts = [path.read_text() for path in STORED.parent.glob("format-*/**/estimator.json")]
    for number, path in enumerate(MODELS):
        if "format-1" in path.parts:  # its kinds show once it is saved again
            Bundle.load(path).save(copy := Path(str(number)))
            texts.append((copy / "estimator.json").read_text())
    pinned = set(re.findall(r'"\$kind": ?"([a-z-]+)"', "".join(texts)))
    assert len(listed) > 50
    assert not listed - pinned


def test_stored_models_predict_as_they_did(model):
    mol("predict", model.parent / "spec.yaml", "--model", model, "-o", "out.csv")
    expected = pd.read_csv(model / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[list(expected)], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*unseen in training")
def test_stored_models_are_written_again_without_a_path_of_ours(model):
    bundle, dataset = Bundle.load(model), load_dataset(load_spec(model.parent / "spec.yaml"))
    bundle.save(copy := Path("copy"))
    before, after = (grade(each, dataset).assessment for each in (bundle, Bundle.load(copy)))
    assert np.array_equal(after.proba, before.proba)
    assert "molcore" not in (copy / "estimator.json").read_text()
    for part in copy.glob("*.skops"):
        assert model.name in WITH_CLASSIFIERS
        assert b"molcore" not in zipfile.ZipFile(part).read("schema.json")


@pytest.mark.parametrize("name", ["model.json", "estimator.json", "arrays.npz", "cases.npz"])
def test_a_changed_digit_or_a_missing_file_is_damage(name):
    path = shutil.copytree(STORED.with_name("format-2") / "kernel", Path("model")) / name
    head, _, tail = path.read_bytes().rpartition(b"3")
    path.write_bytes(head + b"4" + tail)
    with pytest.raises(DamagedModel, match=name):
        Bundle.load(path.parent)
    path.unlink()
    with pytest.raises(DamagedModel, match=name):
        Bundle.load(path.parent)


def test_holdouts_and_worksheets_of_format_1_still_match():
    dataset, bundle = load_dataset(load_spec(STORED / "spec.yaml")), Bundle.load(STORED / "flat")
    assert (
        dataset.cases.ids[in_holdout(dataset)].tolist()
        == (STORED / "holdout.txt").read_text().split()
    )
    assert np.isin(grade_hashes(dataset), bundle.grades_known).all()
    assert dataset.y[0] == "high"
    assert dataset.cases.finding_grades("a").dropna().tolist() == ["low"]


def test_a_plugins_subclass_of_a_method_is_migrated_however_deep_it_lies():
    old = dict.fromkeys(["classes_", "costs_", "prior_", "cuts_"])
    inner = SimpleNamespace(**old, encoders_={"a": None, "b": None}, models_={"a": None})
    outer = SimpleNamespace(**old, encoders_={}, part=inner)
    (migrated,) = upgraded_foreign(SimpleNamespace(steps=[outer])).steps
    assert (migrated.always_present_, migrated.part.doubted_views_) == ([], ["b"])


def test_a_later_format_asks_for_an_upgrade():
    header = shutil.copytree(STORED / "flat", Path("model")) / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    with pytest.raises(MolError, match="Upgrade maxordinal"):
        Bundle.load(header.parent)
