# HANDOVER
# ruff: noqa
from molcore.internal import Spellings, usual_spellings
