"""Where networks run, and that an embedding hardly depends on it. GPUs are simulated."""

from copy import copy
from pathlib import Path

import numpy as np
import pytest

from molcore import MolError
from molcore._encoding import devices, networks
from molcore._encoding.devices import Device, chosen_device
from molcore._encoding.pretrained_pictures import PretrainedPictures
from molcore._encoding.pretrained_text import PretrainedSentences
from molcore.internal import dump_estimator, load_estimator
from support import needs_torch, picture

pytestmark = pytest.mark.slow

SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["rust", "a burst pipe", "a faint stain on the north wall", "the roof has fallen in " * 4]


@pytest.fixture(autouse=True)
def torch(monkeypatch):
    needs_torch()
    import torch

    monkeypatch.delenv("MOL_DEVICE", raising=False)
    monkeypatch.delenv("MOL_PRECISION", raising=False)
    return torch


@pytest.fixture
def hardware(monkeypatch, torch):
    def pretend(gpu=None, capability=None, bfloat16=False):
        accelerator = torch.device(gpu) if gpu else None
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: gpu is not None)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: accelerator)
        monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)

    return pretend


@pytest.mark.parametrize(
    ("machine", "asked", "expected"),
    [
        ({}, "", ("cpu", "float32")),
        ({"bfloat16": True}, "auto", ("cpu", "bfloat16")),
        ({"gpu": "cuda", "capability": (8, 0)}, "", ("cuda", "float16")),
        ({"gpu": "cuda", "capability": (6, 1)}, " CUDA:1", ("cuda:1", "float32")),
        ({"gpu": "cuda", "capability": (8, 0)}, "cpu", ("cpu", "float32")),
        ({"gpu": "mps", "bfloat16": True}, "", ("mps", "float32")),
    ],
)
def test_the_hardware_decides_unless_the_user_does(hardware, monkeypatch, machine, asked, expected):
    hardware(**machine)
    monkeypatch.setenv("MOL_DEVICE", asked)
    assert chosen_device(bears_rounding=True) == Device(*expected)
    assert chosen_device(bears_rounding=False) == Device(expected[0], "float32")
    monkeypatch.setenv("MOL_PRECISION", "float16")
    assert chosen_device(bears_rounding=False) == Device(expected[0], "float16")


def test_older_models_and_convolutional_networks_keep_full_precision(hardware):
    import transformers

    hardware(bfloat16=True)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.AutoModel.from_config(config).save_pretrained("resnet")
    convolutional = PretrainedPictures("resnet").fit([picture("a.png", True, 0)])
    new = load_estimator(dump_estimator(PretrainedSentences(SENTENCES).fit(TEXTS)))
    older = copy(new)
    del older.bears_rounding_
    precisions = [encoder._device().precision for encoder in (new, older, convolutional)]
    assert precisions == ["bfloat16", "float32", "float32"]
    assert new._identity() == older._identity()


@pytest.mark.parametrize(
    ("gpu", "variable", "value", "choices"),
    [
        (None, "MOL_DEVICE", "cuda", "cpu"),
        ("cuda", "MOL_DEVICE", "cuda:2", "cuda, cuda:0, cuda:1, cpu"),
        (None, "MOL_PRECISION", "half", "float32, bfloat16, float16"),
    ],
)
def test_what_is_not_there_is_refused(hardware, monkeypatch, gpu, variable, value, choices):
    encoder = PretrainedSentences(SENTENCES).fit(TEXTS)
    hardware(gpu)
    monkeypatch.setenv(variable, value)
    with pytest.raises(MolError, match=f"^{variable} is '{value}'.* from: {choices}.$") as refusal:
        encoder.transform(TEXTS)
    assert refusal.value.code == "unusable-device"


def test_a_gpu_that_fails_is_named_with_the_way_round_it(monkeypatch, torch):
    if torch.xpu.is_available():
        pytest.skip("this machine has the GPU that is to fail")
    monkeypatch.setattr(devices, "_device_names", lambda: ("xpu", "cpu"))
    with pytest.raises(MolError, match=r"cannot run on xpu\. Set MOL_DEVICE=cpu"):
        PretrainedSentences(SENTENCES).fit(TEXTS)


def embedded(monkeypatch, encoder, values, precision):
    """With an empty cache."""
    monkeypatch.setenv("MOL_CACHE", f"cache-{len(list(Path().glob('cache-*')))}")
    monkeypatch.setenv("MOL_PRECISION", precision)
    return encoder.transform(values)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("kind", ["text", "picture"])
def test_half_precision_embeds_alike_and_shares_the_cache(monkeypatch, kind, precision):
    if kind == "text":
        values = TEXTS
        encoder = PretrainedSentences(SENTENCES).fit(values)
    else:
        values = [picture(f"{seed}.png", seed % 2, seed) for seed in range(3)]
        encoder = PretrainedPictures("facebook/dinov2-small").fit(values)
    full = embedded(monkeypatch, encoder, values, "float32")
    monkeypatch.setenv("MOL_PRECISION", precision)
    assert np.array_equal(encoder.transform(values), full)
    half = embedded(monkeypatch, encoder, values, precision)
    assert 0 < np.linalg.norm(half - full) < 0.05 * np.linalg.norm(full - full.mean(axis=0))


def test_a_text_is_embedded_alike_alone_and_in_batches_of_any_size(monkeypatch):
    texts = [*TEXTS, "the crew walked along the wall " * 45]
    encoder = PretrainedSentences(SENTENCES).fit(texts)
    alone = np.vstack([embedded(monkeypatch, encoder, [text], "float32") for text in texts])
    for tokens in (10, 300):
        monkeypatch.setattr(devices, "TOKENS_A_THREAD", tokens)
        assert np.allclose(embedded(monkeypatch, encoder, texts, "float32"), alone, atol=1e-3)


def test_a_network_that_overflows_in_float16_is_run_in_float32(torch):
    import transformers

    config = transformers.BertConfig(
        vocab_size=4, hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    network = transformers.BertModel(config)
    torch.nn.init.constant_(network.encoder.layer[0].intermediate.dense.bias, 100_000)
    network.save_pretrained("large")

    def forward(network, ids):
        return [network(ids).last_hidden_state]

    def run(precision):
        folder, device = str(Path("large").resolve()), Device("cpu", precision)
        return networks.run(folder, None, device, forward, {"ids": np.array([[1]])})

    assert np.array_equal(run("float16"), run("float32"))
