"""The learners that have a name."""

from collections.abc import Mapping
from functools import partial

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.family import Recipe

_plain = partial(AdditiveRecipe, plain=True, dates=True, deep_rows=3000)

# The first two won their runs in benchmarks/shipped/. docs/figures.md says why the third is not its run's winner.
SHIPPED: Mapping[str, AdditiveRecipe] = {
    "default": _plain(
        cuts="range",
        softness=1.2,
        shortlist=1,
        branches=2,
        steps=7,
        ridge=0.5,
        adapt=2.0,
        price=1.5,
        category_price=1.2,
        patience=3,
        weight_price=0.2,
        limit=40,
        deep_length=6,
        invented=9,
        bargains=1,
        cycles=11,
        overshoot=1.1,
        per_class=4,
    ),
    "compact": _plain(
        cuts="range",
        softness=2.0,
        pull=2.5,
        beam=2,
        branches=0,
        steps=6,
        ridge=0.4,
        adapt=1.5,
        price=4.0,
        price_growth=0.5,
        category_price=0.8,
        join_price=2.0,
        patience=4,
        weight_price=0.4,
        limit=15,
        invented=6,
        operator_price=1.5,
        cycles=12,
    ),
    "accurate": _plain(
        cuts="range",
        softness=1.2,
        shortlist=1,
        branches=2,
        steps=7,
        ridge=0.5,
        adapt=2.0,
        price=0.8,
        patience=3,
        prunings=1,
        discount=0.9,
        weight_price=0.2,
        limit=200,
        deep_length=6,
        invented=12,
        bargains=4,
        cycles=6,
        overshoot=1.2,
    ),
}


def named_learners() -> dict[str, Recipe]:
    """Additive ones first: they are the quicker, and a search runs its first few in full to set the pace."""
    return {**SHIPPED, "additive": AdditiveRecipe(), "stumps": AdditiveRecipe(length=1, price=4.0), **CLASSICS}
