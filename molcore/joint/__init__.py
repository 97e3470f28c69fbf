"""The scorers of `JointMOL`, and what it takes to write another."""

import lazy_loader

# Fitting needs LightGBM and much of scikit-learn, and grading with a stored model does not.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
