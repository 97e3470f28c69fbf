from molcore._storage import stored  # noqa: F401
