"""Words and figures as the report writes them."""

MODEL_NAMES = {
    "model": "This model",
    "default": "The default method",
    "flat": "Flat model",
    "median": "Ignoring the findings",
}


def percent(share: float) -> str:
    """In whole points, but with a decimal where that would round a share to none or to all."""
    near_end = 0 < share < 0.0995 or 0.99 < share < 1
    if not near_end:
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}".replace(".0%", "%")
