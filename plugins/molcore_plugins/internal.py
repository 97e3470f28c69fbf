"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore_plugins._conformance import run_checks
from molcore_plugins._registry import Entry, trusted_types
