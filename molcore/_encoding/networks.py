"""Runs a pretrained network on the chosen device."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from molcore._encoding import hub
from molcore._encoding.devices import Device
from molcore.errors import MolError

Forward = Callable[..., list[Any]]
"""Takes a network and tensors by name, and returns those of the network's results that count."""


@contextmanager
def running(model: str, what: str) -> Iterator[None]:
    """Explain a network's failure to embed `what`."""
    try:
        yield
    except MolError:
        raise
    except (TypeError, ValueError, AttributeError, LookupError, RuntimeError) as error:
        message = f"The pretrained model {model} cannot embed {what}: {error}"
        raise MolError(message, code="unusable-encoder") from None


def run(
    model: str,
    revision: str | None,
    device: Device,
    forward: Forward,
    inputs: dict[str, np.ndarray],
) -> list[np.ndarray]:
    """Give the network and the inputs to `forward` on the device, and fetch its results."""
    try:
        results = _run_on(device, _network(model, revision, device), forward, inputs)
    except (RuntimeError, AssertionError) as error:  # as torch has them for a full or unfit GPU
        if device.name == "cpu":
            raise
        raise MolError(
            f"The pretrained model {model} cannot run on {device.name}. Set MOL_DEVICE=cpu to use "
            f"the processor. {error}",
            code="unusable-device",
        ) from None
    if device.precision == "float16" and not all(np.isfinite(each).all() for each in results):
        full = replace(device, precision="float32")  # T5, for one, can overflow
        return run(model, revision, full, forward, inputs)
    return results


def _run_on(
    device: Device, network: Any, forward: Forward, inputs: dict[str, np.ndarray]
) -> list[np.ndarray]:
    import torch

    with torch.inference_mode(), device.computing():
        tensors = {name: torch.from_numpy(array).to(device.name) for name, array in inputs.items()}
        return [result.float().cpu().numpy() for result in forward(network, **tensors)]


@cache
def _network(model: str, revision: str | None, device: Device) -> Any:
    return device.holding(hub.load("AutoModel", model, revision, dtype="float32"))
