"""Losses on an ordinal scale. Distances are in ranks; lower is better."""

from molcore.metrics._loss import Loss
from molcore.metrics._standard import LOSSES, amae, mae, mse, oci

__all__ = ["LOSSES", "Loss", "amae", "mae", "mse", "oci"]
