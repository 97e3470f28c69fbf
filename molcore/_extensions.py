# HANDOVER
from molcore._registry import import_plugins  # noqa: F401
