"""Python runs this in every process that the tests start, as conftest.py puts it on PYTHONPATH.

Prefect, MLflow and Dask spend a quarter of their start in the garbage collector. `mol` avoids that
with the same setting.
"""

import gc

gc.set_threshold(200_000)
