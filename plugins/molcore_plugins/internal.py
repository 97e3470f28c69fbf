"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore_plugins._conformance import run_checks
from molcore_plugins._registry import Entry
from molcore_plugins._storage.format_1 import load_format_1
from molcore_plugins._storage.values import dump_estimator, load_estimator
