# FORWARD molcore._storage.old_encoders
# ruff: noqa
from molcore._storage.old_encoders import *
