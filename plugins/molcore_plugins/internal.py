"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore import internal as _core
from molcore.internal import dump_estimator
from molcore_plugins._conformance import run_checks
from molcore_plugins._registry import Entry, trusted_types


def load_estimator(files):  # type: ignore[no-untyped-def]
    return _core.load_estimator(files, trusted_types)


def load_format_1(data):  # type: ignore[no-untyped-def]
    return load_estimator({"estimator.skops": data})
