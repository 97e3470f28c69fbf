"""Ordinal classifiers for one table. They follow scikit-learn's conventions."""

from molcore.ordinal._base import ThresholdClassifier
from molcore.ordinal._data_replication import DataReplication
from molcore.ordinal._frank_hall import FrankHall
from molcore.ordinal._kdlor import KDLOR

__all__ = ["KDLOR", "DataReplication", "FrankHall", "ThresholdClassifier"]
