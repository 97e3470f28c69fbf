"""Questions put to a stored model: how good is it, and why this grade? They need no server."""
