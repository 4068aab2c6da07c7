"""A recipe is a learner: frozen, hashable settings that the engine runs."""

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.recipe import CoveringRecipe

Recipe = CoveringRecipe | AdditiveRecipe
