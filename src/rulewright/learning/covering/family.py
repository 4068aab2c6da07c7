"""The building blocks of covering learners."""

from rulewright.learning.covering.formulas import HEURISTICS, tidy_formula
from rulewright.learning.covering.pseudocode import covering_pseudocode
from rulewright.learning.covering.recipe import LONGEST_RULE, CoveringRecipe
from rulewright.learning.family import Family, Setting

_SETTINGS = (
    Setting("order", {"forEachClass": "each_class", "rarestClassFirst": "rarest_first", "bestRuleFirst": "best_first"}),
    Setting("sets", {name: name for name in ("cuts", "intervals", "triangles", "trapezoids")}),
    Setting("placement", {"atQuantiles": "quantiles", "atClusters": "clusters"}),
    Setting("terms", gene="terms", low=2, high=9),
    Setting("alpha", gene="alpha", low=0.01, high=1.0),
    Setting("selectors", {"singleTerms": "single", "termRanges": "ranges", "excludeTerms": "exclusion"}),
    Setting("seed", {"emptyRule": "none", "randomSeed": "random", "bestSeed": "typical"}),
    Setting("include", {"IncludeNothing": 0, "Include1Selector": 1, "Include2Selectors": 2}),
    Setting("remove", {"": 0, "Remove1Selector": 1, "Remove2Selectors": 2}),
    Setting("score", {name: name for name in HEURISTICS}, formula="quality", tidy=tidy_formula),
    Setting("inverted", {"": False, "inverted": True}),
    Setting("beam", {"greedy": 1}, gene="beam", low=1, high=100),
    Setting("max_length", {"": LONGEST_RULE}, gene="maxLength", low=1, high=LONGEST_RULE),
    Setting("enough_purity", {"": 1.0}, gene="enoughPurity", low=0.0, high=1.0),
    Setting("min_cover", gene="minCover", low=0.0, high=1e6),
    Setting("min_purity", {"": 0.0}, gene="minPurity", low=0.0, high=1.0),
    Setting("significance", {"": 1.0}, gene="significance", low=1e-9, high=1.0),
    Setting("prune", {"noPrune": "none", "dropLast": "last", "dropFinalRun": "final_run", "dropAny": "any"}),
    Setting("accept", {"acceptAll": "all", "acceptMajority": "majority", "descriptionLength": "description_length"}),
    Setting("cover", {"allCovered": 1.0}, gene="covered", low=0.01, high=1.0),
    Setting("remove_negatives", {"": False, "removeNegatives": True}),
    Setting("passes", {"": 0}, gene="optimise", low=0, high=10),
    Setting("post_prune", {"noPost": "none", "dropRules": "rules", "dropConditions": "conditions"}),
    Setting("fuzzify", {"": False, "fuzzify": True}),
    Setting("conjunction", {"andMinimum": "minimum", "andProduct": "product"}),
    Setting("vote", {"maxVote": "max", "sumVote": "sum"}),
    Setting("stretch", {"": False, "stretch": True}),
)

COVERING = Family(CoveringRecipe, _SETTINGS, covering_pseudocode, idle=CoveringRecipe.idle_settings)
