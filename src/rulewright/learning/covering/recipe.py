"""The settings that make one covering learner."""

from typing import Any, Literal

import msgspec

from rulewright.learning.covering.formulas import is_relative

# No rule has more selectors than this.
LONGEST_RULE = 32


class CoveringRecipe(msgspec.Struct, frozen=True, cache_hash=True):
    """The stages, in the order that they run. docs/grammar.md gives the word for each setting."""

    # Each class against all others; or an ordered list, built class by class or by the best rule of any class.
    order: Literal["each_class", "rarest_first", "best_first"] = "each_class"

    # What a condition on a number can be: a cut at any value, a cut between `terms` intervals, or a fuzzy term.
    sets: Literal["cuts", "intervals", "triangles", "trapezoids"] = "cuts"
    placement: Literal["quantiles", "clusters"] = "quantiles"
    terms: int = 5
    # A fuzzy term covers the rows that fit it at least this well.
    alpha: float = 0.5
    # A selector keeps one term or category, all terms to one side, or all but one.
    selectors: Literal["single", "ranges", "exclusion"] = "single"

    seed: Literal["none", "random", "typical"] = "none"
    # Selectors added and removed in one step. A seeded search that removes starts from the seed's own rule.
    include: int = 1
    remove: int = 0
    # A heuristic's name, or a formula.
    score: str = "laplace"
    inverted: bool = False
    beam: int = 1
    max_length: int = LONGEST_RULE
    # Refinement ends once a rule is this pure.
    enough_purity: float = 1.0

    # Pre-pruning: what a rule must reach to be chosen. A significance level of 1 is no test.
    min_cover: float = 2.0
    min_purity: float = 0.0
    significance: float = 1.0
    # Growing on two thirds of the rows and cutting back on the rest.
    prune: Literal["none", "last", "final_run", "any"] = "none"

    accept: Literal["all", "majority", "description_length"] = "all"
    # Covering ends once this share of the class is covered.
    cover: float = 1.0
    # Whether covered rows of other classes are set aside too. In a list they always are.
    remove_negatives: bool = False
    passes: int = 0

    post_prune: Literal["none", "rules", "conditions"] = "none"
    fuzzify: bool = False
    conjunction: Literal["minimum", "product"] = "minimum"
    vote: Literal["max", "sum"] = "sum"
    stretch: bool = False

    @property
    def is_list(self) -> bool:
        return self.order != "each_class"

    @property
    def has_terms(self) -> bool:
        return self.sets in ("triangles", "trapezoids")

    def idle_settings(self) -> list[str]:
        """The settings that have no effect, given the others."""
        idle = ["fuzzify"] if self.has_terms else ["placement", "alpha"]
        if self.sets == "cuts":
            idle.append("terms")
        if not (self.has_terms or self.fuzzify):
            idle.append("conjunction")
        if self.is_list:
            idle += ["remove_negatives", "vote", "stretch"]
        if self.order == "best_first":
            idle.append("passes")
        # Inversion measures what a refinement sheds, which says nothing of a removal or of a gain.
        if self.remove or is_relative(self.score):
            idle.append("inverted")
        return idle

    def canonical(self) -> "CoveringRecipe":
        """The one recipe that stands for all that learn alike. A search that could not move is repaired."""
        changes: dict[str, Any] = {name: getattr(_DEFAULTS, name) for name in self.idle_settings()}
        if not self.include and not self.remove:
            changes["include"] = 1
        if self.remove and not self.include and self.seed == "none":
            changes["seed"] = "typical"
        if self.order == "best_first" and self.accept == "description_length":
            changes["accept"] = "majority"
        return msgspec.structs.replace(self, **changes)


_DEFAULTS = CoveringRecipe()
