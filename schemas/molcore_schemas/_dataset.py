"""Validated data, as users see it."""

from __future__ import annotations

from abc import ABC, abstractmethod

import pandas as pd

from molcore import Cases
from molcore_schemas._spec.model import Spec


class Dataset(ABC):
    """The validated cases of a spec, and what is known of their grades. `load_dataset` makes it.

    Attributes
    ----------
    spec : Spec
    cases : Cases
        With the grades of findings that the tables hold, whatever `use_finding_grades` says.
    warnings : list of str
    """

    spec: Spec
    cases: Cases
    warnings: list[str]

    @property
    @abstractmethod
    def y(self) -> pd.Categorical:
        """Each case's grade, ordered by the scale; missing where it is not known exactly."""

    @property
    @abstractmethod
    def at_least(self) -> pd.Categorical:
        """The least severe grade that a partly graded case may have; missing for the others."""

    @property
    @abstractmethod
    def at_most(self) -> pd.Categorical:
        """The most severe grade that a partly graded case may have; missing for the others."""

    @property
    @abstractmethod
    def skipped(self) -> pd.DataFrame:
        """A row for each problem whose line `invalid_rows: skip` left out."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the values. The form of the files and the order of rows do not change it."""
