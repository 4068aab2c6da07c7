"""The learners that have a name."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.family import Recipe

# From the front of the run in benchmarks/shipped/. docs/figures.md has its command.
EVOLVED: Mapping[str, AdditiveRecipe] = {
    "default": AdditiveRecipe(
        cuts="range",
        covering="reweighting",
        shortlist=1,
        branches=2,
        steps=6,
        ridge=0.4,
        adapt=1.5,
        price=1.5,
        patience=3,
        weight_price=0.2,
    ),
    "compact": AdditiveRecipe(
        softness=1.2,
        beam=3,
        shortlist=1,
        branches=0,
        steps=10,
        adapt=1.5,
        price=4.0,
        price_growth=0.15,
        category_price=0.7,
        weight_price=0.2,
    ),
    "accurate": AdditiveRecipe(
        cuts="range",
        covering="reweighting",
        shortlist=1,
        steps=6,
        adapt=1.5,
        price=0.8,
        prunings=1,
        discount=0.9,
        weight_price=0.2,
    ),
}

# Set by hand, on the tables of docs/figures.md, and not yet evolved.
_ADDED: Mapping[str, Mapping[str, Any]] = {
    "default": {"covering": "residuals", "limit": 40, "per_class": 4, "invented": 12, "bargains": 2, "cycles": 10},
    "compact": {"limit": 15, "invented": 8, "cycles": 3},
    "accurate": {"covering": "residuals", "limit": 200, "invented": 12, "bargains": 4, "cycles": 2, "overshoot": 1.2},
}
SHIPPED: Mapping[str, AdditiveRecipe] = {
    name: replace(recipe, plain=True, dates=True, deep_rows=3000, **_ADDED[name]) for name, recipe in EVOLVED.items()
}


def named_learners() -> dict[str, Recipe]:
    """Additive ones first: they are the quicker, and a search runs its first few in full to set the pace."""
    return {**SHIPPED, "additive": AdditiveRecipe(), "stumps": AdditiveRecipe(length=1, price=4.0), **CLASSICS}
