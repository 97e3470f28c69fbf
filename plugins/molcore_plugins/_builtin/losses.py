"""MAE, MSE, AMAE and OCI."""

from molcore.metrics import LOSSES
from molcore_plugins import Loss, hookimpl


@hookimpl
def molcore_losses() -> list[Loss]:
    return list(LOSSES.values())
