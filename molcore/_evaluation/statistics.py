from molcore._statistics import *  # noqa: F403
