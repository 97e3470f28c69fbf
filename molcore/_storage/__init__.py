"""Fitted models as files, without pickle. docs/model-format.md describes the format."""

from molcore._storage.kinds import kind_of, stored

__all__ = ["kind_of", "stored"]
