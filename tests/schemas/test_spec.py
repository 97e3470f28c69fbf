from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from molcore import MolError
from molcore_schemas import Spec, load_spec
from support import SPEC


def loaded(text):
    Path("spec.yaml").write_text(text, encoding="utf-8")
    return load_spec("spec.yaml")


def test_yaml_does_not_reinterpret_names_or_grades():
    spec = loaded(SPEC.replace("a1, a2", "NO, 2020, 1.10").replace("low, medium, high", "no, yes"))
    assert spec.views["a"].features == ["NO", "2020", "1.10"]
    assert spec.scale == ["no", "yes"]
    assert loaded(SPEC.replace("low, medium, high", "9, 5, -1")).scale == [9, 5, -1]


def test_a_spec_survives_its_own_json():
    spec = loaded(SPEC + "model: {method: cd, params: {estimator__C: 1e3, max_iter: 4}}")
    assert spec.model.params == {"estimator__C": 1000.0, "max_iter": 4}
    assert Spec.model_validate_json(spec.model_dump_json()) == spec.replace(path=None)


def test_lines_is_a_parameter_of_the_method():
    assert loaded(SPEC + "model: {method: points, lines: 20}").model.params == {"lines": 20}


def test_context_and_direction_are_dumped_only_where_they_are_set():
    plain = loaded(SPEC + "columns: {a1: number}\nmodel: {context: false}").model_dump_json()
    assert '"context"' not in plain
    assert '"direction"' not in plain
    spec = loaded(SPEC + "columns: {A1: {direction: down}}\nmodel: {context: true}")
    again = Spec.model_validate_json(spec.model_dump_json())
    assert (again.model.context, again.directions) == (True, {"a1": "down"})


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC + "holdot: 0.3", "line 9: unknown key 'holdot'. Did you mean 'holdout'"),
        (SPEC.replace("features", "feature", 1), "line 7: unknown key 'views.a.feature'"),
        (SPEC + "label: x", "line 9: the key 'label' is repeated"),
        (SPEC + "holdout: 2", "line 9: holdout"),
        (SPEC.replace("scale: [low, medium, high]\n", ""), "'scale' is missing"),
        (SPEC.replace("medium", "LOW"), "a grade twice"),
        (SPEC.replace("a2", "grade"), "cannot also be a feature"),
        (SPEC.replace("wide", "a/b"), "letters, digits"),
        (SPEC + "columns: {a9: number}", "neither a feature"),
        (SPEC.replace("low, medium, high", str(list(range(101)))[1:-1]), "at most 100"),
        (SPEC + "columns: {a1: {direction: upward}}", "'up', 'down' or 'none'"),
        (SPEC + "columns: {a1: {type: date, direction: up}}", "for the type number, not date"),
        (SPEC + "columns: {a1: {encoder: trigrams, direction: up}}", "cannot have a `direction`"),
        (SPEC + "columns: {grade: {direction: up}}", "'grade' is no feature"),
        (SPEC + "files: {a.csv: {columns: {a1: {direction: up}}}}", "goes under `columns`"),
        ("views: [", "not valid YAML"),
        ("[" * 50, "nests deeper"),
        (LAUGHS, "more than the limit"),
        ("", "must hold keys"),
    ],
    ids=lambda value: value[-30:],
)
def test_faults_are_named(text, message):
    with pytest.raises(MolError, match=message):
        loaded(text)


SOUND = yaml.safe_load(SPEC)
KEYS = st.sampled_from([*Spec.model_fields, "features", "a", "encoding", "type", "base", "params"])
ANY = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, ANY, max_size=2), st.text(max_size=3))
def test_any_document_gives_a_spec_or_our_error(changes, tail):
    document = yaml.safe_dump(SOUND | changes)
    for end in ("", tail):
        with suppress(MolError):
            assert len(loaded(document + end).scale) > 1
