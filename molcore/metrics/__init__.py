"""Losses on an ordinal scale. Distances are in ranks; lower is better."""

from molcore.metrics._loss import Loss
from molcore.metrics._standard import amae, mae, mse, oci

__all__ = ["Loss", "amae", "mae", "mse", "oci"]
