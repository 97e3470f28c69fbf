# FORWARD molcore._evaluation.scores
# ruff: noqa
from molcore._evaluation.scores import *
