"""Fitted models as files, without pickle. docs/model-format.md describes the format."""

from molcore._storage.kinds import FORMAT, Fields, NeverStored, StoredByName, kind_of, stored

__all__ = ["FORMAT", "Fields", "NeverStored", "StoredByName", "kind_of", "stored"]
