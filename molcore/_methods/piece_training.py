# HANDOVER: tests/core/test_pieces.py patches constants under this name.
import sys

from molcore._methods import pieces

sys.modules[__name__] = pieces
