"""Simulated data with known truth: the four synthetic sets of the max-ordinal paper."""

from molcore.datasets._synthetic import SYNTHETIC_SETS, Simulated, make_synthetic

__all__ = ["SYNTHETIC_SETS", "Simulated", "make_synthetic"]
