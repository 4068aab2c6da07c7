"""The learners that have a name."""

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.recipe import Recipe


def named_learners() -> dict[str, Recipe]:
    return {
        "default": AdditiveRecipe(price=1.0, join_price=1.5, pull=3.0, adapt=2.0, length=3, prunings=0),
        "compact": AdditiveRecipe(price=5.0),
        "accurate": AdditiveRecipe(price=1.0),
        "additive": AdditiveRecipe(),
        "stumps": AdditiveRecipe(length=1, price=4.0),
        **CLASSICS,
    }
