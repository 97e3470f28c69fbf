"""Max-ordinal learning: estimators for cases that are graded by their worst finding."""

import lazy_loader

# scikit-learn and LightGBM take seconds to import, and validating data needs neither.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
