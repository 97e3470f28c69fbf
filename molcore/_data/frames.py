"""Tables and columns of other libraries."""

from typing import Any

import pandas as pd
import pyarrow as pa


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table or column, as pandas has it. Anything else stays as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Array):
        return data.to_pandas()
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    is_table = hasattr(data, "schema")
    return (pa.table(data) if is_table else pa.chunked_array(data)).to_pandas()
