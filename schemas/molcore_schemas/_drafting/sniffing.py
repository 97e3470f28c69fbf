# FORWARD molcore_schemas._drafting.survey
# ruff: noqa
from molcore_schemas._drafting.survey import *
