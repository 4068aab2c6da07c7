"""The settings of a learner whose rules add up."""

from typing import Literal

import msgspec


class AdditiveRecipe(msgspec.Struct, frozen=True, tag="additive"):
    """Prices and penalties are in the units of the loss: natural logarithms of likelihood, summed over rows."""

    # Candidate ramps span a share of the rows or a share of the column's range, or have no width.
    cuts: Literal["quantile", "range", "crisp"] = "quantile"
    # The width that ramps are pulled toward, as a multiple of the column's spread, and how strongly.
    softness: float = 1.0
    pull: float = 3.0
    # The next rule is sought on the loss's gradient and curvature, or on rows weighted by their error.
    covering: Literal["residuals", "reweighting"] = "residuals"
    shared_rules: bool = True  # One rule may give weights to several classes.
    length: int = 2  # The most columns that a rule tests.
    beam: int = 1  # Partial rules that are extended.
    shortlist: int = 3  # Extensions of each that are weighed against the rules already there.
    branches: int = 1  # Present rules, or parts of them, from which each round also grows a new rule.
    revisit: int = 0  # Present rules that each round tries to extend or to vary.
    # What is fitted again after each change: the changed rule's weights, all weights, or ramps too.
    refit: Literal["newest", "weights", "ramps"] = "ramps"
    steps: int = 8
    ridge: float = 0.3
    # The ridge is multiplied by (usual / found) ** adapt, comparing the strength of the first rules' weights.
    adapt: float = 0.0
    # A condition must gain price × (rows / 500) ** price_growth, and more for each category it could list.
    price: float = 2.0
    price_growth: float = 0.3
    category_price: float = 0.5
    join_price: float = 0.0  # More for each condition after a rule's first.
    patience: int = 2  # The most promising changes that are tuned before a round gives up.
    # Backward pruning: grow at `discount` times the price, prune at the whole price, so many times.
    prunings: int = 0
    discount: float = 0.7
    # With shared rules, a class's weight is dropped unless it gains this much.
    weight_price: float = 0.5

    def idle(self) -> set[str]:
        """The settings that have no effect, given the others."""
        unused = {
            "softness": self.cuts == "crisp",
            "pull": self.cuts == "crisp",
            "beam": self.length == 1,
            "branches": self.length == 1,
            "discount": not self.prunings,
            "weight_price": not self.shared_rules,
        }
        return {name for name, idle in unused.items() if idle}

    def canonical(self) -> "AdditiveRecipe":
        """The same learner, with every idle setting at its default."""
        changes = {name: getattr(AdditiveRecipe(), name) for name in self.idle()}
        if self.cuts == "crisp" and self.refit == "ramps":
            changes["refit"] = "weights"
        return msgspec.structs.replace(self, **changes)
