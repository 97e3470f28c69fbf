"""From a spec and the user's tables to validated `Cases`."""

from molcore_schemas._checking.reader import load_dataset
from molcore_schemas._checking.schemas import table_schemas
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import DataError
from molcore_schemas._spec.loading import load_spec
from molcore_schemas._spec.model import Spec

__all__ = ["DataError", "Dataset", "Spec", "load_dataset", "load_spec", "table_schemas"]
