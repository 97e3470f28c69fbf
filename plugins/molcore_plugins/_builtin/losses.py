"""MAE, MSE, AMAE and OCI."""

from molcore.internal import LOSSES
from molcore_plugins import Loss, hookimpl


@hookimpl
def molcore_losses() -> list[Loss]:
    return list(LOSSES.values())
