from molcore._measures import *  # noqa: F403
