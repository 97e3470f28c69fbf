"""The conformance kit: the contract of each kind of plugin, as checks that anyone can run.

from molcore_plugins.testing import check_plugin

def test_conforms():
    check_plugin("forest")    # an installed name or package, or the object itself
"""

from typing import Any

from molcore_plugins._conformance import run_checks

__all__ = ["check_plugin"]


def check_plugin(plugin: Any) -> None:
    """Raise AssertionError, naming every check that `plugin` fails."""
    failed = [f"{name}: {error}" for name, error in run_checks(plugin) if error]
    if failed:
        raise AssertionError("\n".join(failed))
