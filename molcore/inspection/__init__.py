"""What drives a model's grades, as data frames and plots."""

import lazy_loader

# Some of these need LightGBM, which grading with another model does not.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
