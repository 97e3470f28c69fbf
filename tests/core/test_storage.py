"""How a stored estimator finds its classes, and when migrations run."""

import json
import subprocess
import sys

import numpy as np
import pytest

from molcore import Cases, JointMOL, LocalApproximationMOL, MolError, MolWarning
from molcore._storage import kinds, migrations
from molcore.datasets import make_synthetic
from molcore.internal import dump_estimator, load_estimator
from support import wide_table

DATA = make_synthetic("H2,5H2,5", 80, random_state=0)


@pytest.fixture(scope="module")
def model():
    return JointMOL("sparse-linear", random_state=0).fit(DATA.cases, DATA.y)


def as_old_format(files, without):
    """The files as formats 2 and 3 had them: no format in the tree, and fewer fields."""
    tree = json.loads(files["estimator.json"])["estimator"]
    tree = {name: value for name, value in tree.items() if name not in without}
    return files | {"estimator.json": json.dumps(tree).encode()}


def test_a_model_of_todays_format_meets_no_migration(model, monkeypatch):
    monkeypatch.delattr(migrations, "restore_old")
    loaded = load_estimator(dump_estimator(model))
    assert np.array_equal(loaded.predict_proba(DATA.cases), model.predict_proba(DATA.cases))


@pytest.mark.parametrize(
    ("lacking", "is_doubted"),
    [
        (["doubted_views_"], True),
        (["doubted_views_", "cuts_", "always_present_", "pieces_"], False),
    ],
    ids=["format 3", "format 2"],
)
def test_an_untrained_view_is_doubted_as_it_was_in_the_models_format(lacking, is_doubted):
    table = wide_table(140)
    cases = Cases.from_wide(table, {"a": ["a1", "a2"], "b": ["b1"]})
    only_a = table["b1"].isna().to_numpy()
    model = JointMOL("sparse-linear").fit(cases[only_a], (table["grade"] == "high")[only_a])
    old = load_estimator(as_old_format(dump_estimator(model), without=lacking))
    for loaded in (old, load_estimator(dump_estimator(old))):
        with pytest.warns(MolWarning):
            assert ("untrained-view:b" in loaded.assess(cases).doubts) == is_doubted


class PluginsMethod(LocalApproximationMOL):
    """It is no stored kind, so skops stores it."""


def test_a_plugins_old_subclass_of_a_method_is_migrated_too(monkeypatch):
    monkeypatch.setitem(sys.modules, PluginsMethod.__module__, sys.modules[__name__])
    model = PluginsMethod(random_state=0).fit(DATA.cases, DATA.y)
    expected = model.predict(DATA.cases)
    del model.cuts_, model.always_present_, model.doubted_views_
    files = as_old_format(dump_estimator(model), without=[])
    loaded = load_estimator(files, lambda: [f"{PluginsMethod.__module__}.PluginsMethod"])
    assert np.array_equal(loaded.predict(DATA.cases), expected)


class PluginsJoint(JointMOL):
    """Likewise, and it keeps what its search chose."""


def test_what_fitting_chose_is_not_stored_with_a_plugins_subclass(monkeypatch):
    monkeypatch.setitem(sys.modules, PluginsJoint.__module__, sys.modules[__name__])
    model = PluginsJoint("sparse-linear", random_state=0).fit(DATA.cases, DATA.y)
    trusted = [f"{PluginsJoint.__module__}.PluginsJoint"]
    loaded = load_estimator(dump_estimator(model), lambda: trusted)
    assert np.array_equal(loaded.predict_proba(DATA.cases), model.predict_proba(DATA.cases))


def test_an_unknown_kind_asks_for_an_upgrade_or_a_plugin(model):
    files = dump_estimator(model)
    files["estimator.json"] = files["estimator.json"].replace(b'"joint"', b'"future"')
    with pytest.raises(MolError, match=r"unknown kind 'future'\. Upgrade"):
        load_estimator(files)


FINDS_EACH_KIND = """
import sys
from molcore._storage import kinds
for name in sys.argv[1:]:
    kinds.kind_named(name)
assert "molcore_plugins" not in sys.modules, "a kind is missing from kinds._MODULES"
assert "molcore.inspection" not in sys.modules
"""


@pytest.mark.slow
def test_every_built_in_kind_is_found_without_importing_plugins_or_all_modules():
    ours = [
        name
        for name, kind in kinds.all_kinds().items()
        if kind.cls.__module__.startswith("molcore.")
    ]
    assert subprocess.run([sys.executable, "-c", FINDS_EACH_KIND, *ours]).returncode == 0
