"""Real models from Hugging Face, on simulated pictures and sentences."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore import Cases, JointMOL, MolError
from molcore._encoding import pretrained
from molcore._encoding.pictures import open_picture
from molcore_plugins.internal import dump_estimator, load_estimator
from support import needs_torch, picture

SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"


def cases_of(values, kind, **options):
    table = pd.DataFrame({"x": values, "other": 1.0})
    return Cases.from_wide(table, {"v": list(table)}, types={"x": {"type": kind, **options}})


@pytest.mark.slow
def test_pictures_are_learned_from_and_each_is_embedded_once(monkeypatch):
    needs_torch()
    y = np.arange(40) % 2
    paths = [picture(Path(f"{i}.png"), striped, seed=i) for i, striped in enumerate(y)]
    cases = cases_of([*paths[:-1], None], "image")
    model = JointMOL("sparse-linear", random_state=0).fit(cases[:24], y[:24])
    assert model.score(cases[24:39], y[24:39]) == 0
    files = dump_estimator(model)
    assert re.search(rb'"revision_": "[0-9a-f]{40}"', files["estimator.json"])

    Path("broken.png").write_bytes(Path(paths[0]).read_bytes()[:80])
    for name, words in (("broken.png", "is damaged"), ("gone.png", "cannot be read")):
        with pytest.raises(MolError, match=f"Column 'x' of view 'v' .*{name}.* {words}"):
            model.predict(cases_of([name], "image"))

    monkeypatch.setattr(pretrained, "_load", None)  # so any new embedding would fail
    as_bytes = cases_of([*(Path(path).read_bytes() for path in paths[:-1]), None], "image")
    assert np.array_equal(load_estimator(files).predict_proba(as_bytes), model.predict_proba(cases))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "side"), [((8, 8), 56), ((112, 90), 168), ((600, 900), 224)])
def test_small_pictures_are_enlarged_and_large_ones_reduced(size, side):
    needs_torch()
    Image.new("L", size).save("plain.png")
    encoder = pretrained.PretrainedPictures("facebook/dinov2-small").fit(["plain.png"])
    assert encoder.side_ == side


@pytest.mark.slow
def test_sentence_embeddings_carry_over_to_words_that_training_lacked():
    needs_torch()
    harmless = ["a small scratch", "a faint stain", "slightly dusty", "a tiny chip", "faded paint"]
    grave = [
        "about to collapse",
        "a deadly fire",
        "a violent explosion",
        "a fatal crash",
        "lethal gas",
    ]
    cases = cases_of(2 * (harmless + grave), "text", encoder=SENTENCES)
    model = JointMOL("sparse-linear", random_state=0).fit(cases, 2 * ([0] * 5 + [1] * 5))
    new = cases_of(["a minor smudge", "a catastrophic blast"], "text")
    assert model.predict(new).tolist() == [0, 1]


@pytest.mark.slow
def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    needs_torch()
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    with pytest.raises(MolError, match=f"Cannot load the pretrained model {tmp_path}"):
        JointMOL().fit(cases_of(["a", "b"], "text", encoder=str(tmp_path)), [0, 1])
    assert not Path("ran").exists()


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    absent = lambda name: None if name == "torch" else importlib.util.find_spec(name)  # noqa: E731
    monkeypatch.setattr(pretrained, "find_spec", absent)
    with pytest.raises(MolError, match="its extra `pretrained`"):
        JointMOL().fit(cases_of(["a", "b"], "text", encoder="some/model"), [0, 1])


def test_a_picture_of_sixteen_bits_is_not_clipped_to_white():
    Image.fromarray(np.array([[1000, 2000, 3000]], dtype=np.uint16)).save("deep.png")
    assert np.asarray(open_picture("deep.png"))[0, :, 0].tolist() == [0, 127, 255]
