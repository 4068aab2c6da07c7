"""The learners that have a name."""

from collections.abc import Mapping

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.family import Recipe

# From the front of the run in benchmarks/shipped/. docs/figures.md has its command.
EVOLVED: Mapping[str, Recipe] = {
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


def named_learners() -> dict[str, Recipe]:
    """Additive ones first: they are the quicker, and a search runs its first few in full to set the pace."""
    return {**EVOLVED, "additive": AdditiveRecipe(), "stumps": AdditiveRecipe(length=1, price=4.0), **CLASSICS}
