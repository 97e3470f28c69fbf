"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore.internal import Entry
from molcore_plugins._registry import trusted_types
from molcore_plugins.testing import run_checks
