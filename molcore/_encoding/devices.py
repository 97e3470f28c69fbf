"""Where a pretrained network runs, and in which precision.

Neither is stored with a model or known to the cache, as they change an embedding only by rounding.
"""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from molcore.errors import MolError

PRECISIONS = ("float32", "bfloat16", "float16")
BEARING_ROUNDING = ("bert", "dinov2", "mpnet", "t5", "vit", "xlm-roberta")
"""The kinds of network whose embeddings hardly move in half precision. A ResNet's do move."""
TOKENS_A_THREAD = 1_024
"""A processor is slower with more, in float32: the layers' results no longer fit in its cache."""
TOKENS_ON_A_GPU = 16_384
TENSOR_CORES = (7, 0)
"""The first of CUDA's compute capabilities with units for float16."""


@dataclass(frozen=True)
class Device:
    """A device by torch's `name`, and the `precision` in which it multiplies matrices.

    The rest stays in float32. Embeddings are standardised, so a dimension that hardly varies would
    turn the rounding of the last layer into large values.
    """

    name: str
    precision: str

    @property
    def tokens_at_once(self) -> int:
        """How many tokens, or patches of pictures, a batch should hold."""
        import torch

        if not self.name.startswith("cpu"):
            return TOKENS_ON_A_GPU
        tokens = TOKENS_A_THREAD * torch.get_num_threads()
        return tokens if self.precision == "float32" else 2 * tokens

    def holding(self, network: Any) -> Any:
        """Move the network here. Its linear layers are rounded once, and not in every batch."""
        import torch

        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(getattr(torch, self.precision))
        return network.to(self.name)

    def computing(self) -> AbstractContextManager[object]:
        import torch

        if self.precision == "float32":
            return nullcontext()
        return torch.autocast(torch.device(self.name).type, getattr(torch, self.precision))


def chosen_device(bears_rounding: bool) -> Device:
    """The device and precision that MOL_DEVICE and MOL_PRECISION name, or else the quickest.

    Unasked, only a network that `bears_rounding` gets half precision.
    """
    names = _device_names()
    name = _setting("MOL_DEVICE", names) or names[0]
    usual = _quickest_precision(name) if bears_rounding else "float32"
    return Device(name, _setting("MOL_PRECISION", PRECISIONS) or usual)


def _device_names() -> tuple[str, ...]:
    """Those that torch can use here, with a GPU first."""
    import torch

    if not torch.accelerator.is_available():
        return ("cpu",)
    kind = torch.accelerator.current_accelerator().type
    numbered = (f"{kind}:{number}" for number in range(torch.accelerator.device_count()))
    return (kind, *numbered, "cpu")


def _quickest_precision(name: str) -> str:
    """Half precision is many times slower where the hardware has no instructions for it."""
    import torch

    if name.startswith("cuda") and torch.cuda.get_device_capability(name) >= TENSOR_CORES:
        return "float16"  # as quick there as bfloat16, and eight times as exact
    if name == "cpu" and torch.cpu._is_avx512_bf16_supported():  # so has every one with AMX
        return "bfloat16"
    return "float32"


def _setting(variable: str, choices: tuple[str, ...]) -> str | None:
    value = os.environ.get(variable, "").strip().lower()
    if value in ("", "auto"):
        return None
    if value not in choices:
        raise MolError(
            f"{variable} is {value!r}, which torch does not have on this machine. Unset it, or "
            f"choose from: {', '.join(choices)}.",
            code="unusable-device",
        )
    return value
