"""What drives a model's grades, as data frames and plots."""

from molcore.inspection._context import context_attributions, context_effects
from molcore.inspection._effects import draw_effect, feature_effects, kept_directions, plot_effects
from molcore.inspection._pieces import heat_maps, top_pieces
from molcore.inspection._rule import ContextGain, context_gain
from molcore.inspection._values import values_by_case
from molcore.inspection._variants import attributions, could_be_worse, finding_shares, raised_by

__all__ = [
    "ContextGain",
    "attributions",
    "context_attributions",
    "context_effects",
    "context_gain",
    "could_be_worse",
    "draw_effect",
    "feature_effects",
    "finding_shares",
    "heat_maps",
    "kept_directions",
    "plot_effects",
    "raised_by",
    "top_pieces",
    "values_by_case",
]
