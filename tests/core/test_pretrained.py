"""Real models from Hugging Face, on simulated pictures and sentences."""

import importlib.util
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore import Cases, JointMOL, MolError
from molcore._encoding import hub, networks
from molcore._encoding.pretrained_pictures import PretrainedPictures
from molcore._encoding.pretrained_text import PretrainedSentences
from molcore._storage.old_kinds import OpaquePictures, TruncatedSentences
from molcore.internal import dump_estimator, load_estimator
from support import needs_torch, picture

SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}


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
        with pytest.raises(MolError, match=f"Column 'x' of view 'v'.*{name}.* {words}"):
            model.predict(cases_of([name], "image"))

    monkeypatch.setattr(networks, "run", None)  # so any new embedding would fail
    as_bytes = cases_of([*(Path(path).read_bytes() for path in paths[:-1]), None], "image")
    assert np.array_equal(load_estimator(files).predict_proba(as_bytes), model.predict_proba(cases))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "side"), [((8, 8), 56), ((112, 90), 168), ((600, 900), 224)])
def test_small_pictures_are_enlarged_and_large_ones_reduced(size, side):
    needs_torch()
    Image.new("L", size).save("plain.png")
    encoder = PretrainedPictures("facebook/dinov2-small").fit(["plain.png"])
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
    monkeypatch.setattr(hub, "find_spec", absent)
    with pytest.raises(MolError, match="its extra `pretrained`"):
        JointMOL().fit(cases_of(["a", "b"], "text", encoder="some/model"), [0, 1])


def tiny_encoder(folder, seed=0, **files):
    """A BERT with random weights, whose tokenizer has no token for padding."""
    import tokenizers
    import torch
    import transformers

    names = ["?", "query", ":", "rust", "dent", "wall"]
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(names)}, "?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    torch.manual_seed(seed)
    network = transformers.BertModel(transformers.BertConfig(vocab_size=6, **SMALL)).eval()
    network.save_pretrained(folder)
    for name, content in files.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, f"{name}.json").write_text(json.dumps(content))
    return lambda *ids: network(torch.tensor([ids])).last_hidden_state[0].detach().numpy()


@pytest.mark.slow
def test_a_text_gets_the_pooling_and_prefix_that_its_model_names():
    needs_torch()
    files = {
        "modules": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        "config_sentence_transformers": {"prompts": {"query": "wall "}},
    }
    configured, e5 = tiny_encoder("configured", **files), tiny_encoder("tiny-e5-base")
    by_model = {"configured": configured(5, 3)[0], "tiny-e5-base": e5(1, 2, 3).mean(axis=0)}
    for name, expected in by_model.items():
        rows = PretrainedSentences(name).fit_transform(["rust", "a much longer dent"])
        assert np.allclose(rows[0], expected, atol=3e-3)


@pytest.mark.slow
def test_the_end_of_a_long_text_counts_and_did_not_in_format_2():
    needs_torch()
    texts = ["the crew walked along the wall " * 60 + end for end in ("all fine", "burst pipe")]
    new, old = (
        np.ptp(kind(SENTENCES).fit_transform(texts), axis=0).max()
        for kind in (PretrainedSentences, TruncatedSentences)
    )
    assert old < 1e-3 < 0.03 < new


@pytest.mark.slow
def test_an_encoder_in_a_folder_is_pinned_by_its_content(monkeypatch):
    needs_torch()
    tiny_encoder("encoder")
    cases = cases_of(["rust", "dent"] * 4, "text", encoder="./encoder")
    model = JointMOL("sparse-linear").fit(cases, [0, 1] * 4)
    monkeypatch.chdir("encoder")
    tiny_encoder(".")
    assert model.predict(cases).tolist() == [0, 1] * 4
    tiny_encoder(".", seed=1)
    with pytest.raises(MolError, match="encoder no longer holds") as refusal:
        model.predict(cases)
    assert refusal.value.code == "encoder-changed"


@pytest.mark.slow
def test_a_network_of_a_fixed_size_gets_that_size():
    needs_torch()
    import transformers

    config = transformers.CLIPConfig(text_config=SMALL, vision_config=SMALL | {"image_size": 64})
    transformers.AutoModel.from_config(config).save_pretrained("clip")
    rows = PretrainedPictures("clip").fit_transform([picture("a.png", True, 0)])
    assert rows.shape == (1, 12 * 16)


@pytest.mark.slow
def test_the_level_of_deep_pictures_counts_and_did_not_in_format_2():
    needs_torch()
    noise = np.random.default_rng(0).integers(1000, size=(30, 30))
    for name, level in (("cold.png", 10_000), ("hot.png", 40_000)):
        Image.fromarray((noise + level).astype(np.uint16)).save(name)
    new, old = (
        np.ptp(kind("facebook/dinov2-small").fit_transform(["cold.png", "hot.png"]), axis=0).max()
        for kind in (PretrainedPictures, OpaquePictures)
    )
    assert old < 1e-2 < 0.5 < new


def tiny_picture_network(folder, kind="ViT", **files):
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(image_size=64, patch_size=8, **SMALL)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    for name, content in files.items():
        Path(folder, f"{name}.json").write_text(json.dumps(content))
    return PretrainedPictures(folder)


@pytest.mark.slow
def test_a_masked_autoencoder_sees_every_patch_in_its_place():
    needs_torch()
    pixels = np.zeros((2, 64, 64), np.uint8)
    pixels[1, 16:24, 40:48] = 255
    for name, shades in zip(("plain.png", "spot.png"), pixels, strict=True):
        Image.fromarray(shades).save(name)
    encoder = tiny_picture_network("mae", "ViTMAE").fit(["plain.png"])
    plain, spot = (encoder.patches(name, [None])[0] for name in ("plain.png", "spot.png"))
    change = np.abs(spot - plain).sum(axis=1)
    assert np.flatnonzero(change > change.max() / 4).tolist() == [2 * 8 + 5]


@pytest.mark.slow
def test_pictures_are_scaled_as_either_file_of_settings_says():
    needs_torch()
    scaling = {"image_mean": [0.9, 0.1, 0.5], "image_std": [0.1, 0.9, 0.5]}
    encoders = [
        tiny_picture_network("usual"),
        tiny_picture_network("apart", preprocessor_config=scaling),
        tiny_picture_network("within", processor_config={"image_processor": scaling}),
    ]
    pictures = [picture("a.png", True, 0)]
    usual, apart, within = (encoder.fit_transform(pictures) for encoder in encoders)
    assert np.array_equal(apart, within)
    assert not np.allclose(usual, within, atol=0.1)
    encoders[2].scaling_ = None  # as in a model of format 3, which must grade as it did
    assert np.array_equal(encoders[2].transform(pictures), usual)


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["the wall is dry ", "壁は乾いている。", "x"])
def test_a_tokenizer_with_no_offsets_reads_a_long_text_to_its_end(filler):
    needs_torch()
    import transformers

    (tokenizer := transformers.ByT5Tokenizer(model_max_length=128)).save_pretrained("bytes")
    config = transformers.T5Config(vocab_size=384, d_model=16, d_kv=8, d_ff=16, num_layers=1)
    transformers.T5Model(config).save_pretrained("bytes")
    texts = ["short", filler * 200 + "all fine", filler * 200 + "burst pipe"]
    rows = (encoder := PretrainedSentences("bytes")).fit_transform(texts)
    assert not np.array_equal(rows[1], rows[2])
    windows = encoder._windows(texts[2])
    assert max(len(tokenizer(window)["input_ids"]) for window in windows) <= 128
    assert sum(map(len, windows)) > len(texts[2])
    assert windows[-1].endswith("burst pipe")
