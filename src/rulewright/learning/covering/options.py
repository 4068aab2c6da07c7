"""The building blocks of covering learners."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from rulewright.learning.covering.formulas import HEURISTICS, is_relative, tidy_formula
from rulewright.learning.family import Option, Recipe

# No rule has more selectors than this.
LONGEST_RULE = 32


def _is_crisp(options: "CoveringOptions") -> bool:
    return not options.has_terms


def _is_list(options: "CoveringOptions") -> bool:
    return options.is_list


def _says_selectors(options: "CoveringOptions") -> str:
    if options.has_terms:
        kept = {
            "single": "one term or category",
            "ranges": "all terms to one side, one category or all but one",
            "exclusion": "all terms or categories but one",
        }
        return f"a selector keeps {kept[options.selectors]}"
    kept = {"single": "one category", "ranges": "one category or all but one", "exclusion": "all but one category"}
    return f"a selector keeps one side of a cut, or {kept[options.selectors]}"


def _says_seed(options: "CoveringOptions") -> str:
    if options.seed == "none":
        return "start from the empty rule"
    seed = "a random uncovered row" if options.seed == "random" else "the most typical uncovered row"
    return f"start from the rule of {seed}" if options.remove else f"start from the empty rule, always covering {seed}"


def _says_score(options: "CoveringOptions") -> str:
    score = options.score
    return f"score = {score}: {HEURISTICS[score]}" if score in HEURISTICS else f"score = {score}"


class CoveringOptions(Recipe, frozen=True, cache_hash=True):
    """The stages, in the order that they run.

    A new option goes last, with the empty word for a default that changes nothing, so that stored learners stay as
    they were.
    """

    outline: ClassVar[Mapping[str, tuple[int, str]]] = {
        "sets": (0, ""),
        "selectors": (0, ""),
        "classes": (0, ""),
        "cover": (1, ""),
        "start": (2, ""),
        "search": (2, "while the score does not fall"),
        "move": (3, ""),
        "score": (3, ""),
        "enough": (3, ""),
        "demand": (3, ""),
        "prune": (2, ""),
        "accept": (2, ""),
        "remove": (2, "set aside the rows that it covers"),
        "optimise": (1, ""),
        "fuzzify": (0, ""),
        "post-prune": (0, ""),
        "predict": (0, ""),
        "stretch": (0, ""),
    }

    order: Annotated[
        Literal["each_class", "rarest_first", "best_first"],
        Option(
            {"forEachClass": "each_class", "rarestClassFirst": "rarest_first", "bestRuleFirst": "best_first"},
            says={
                "each_class": "for each class, against all others",
                "rarest_first": "make a list whose first match predicts; for each class but the largest, rarest first",
                "best_first": "make a list whose first match predicts; taking the best rule of any class",
            },
            step="classes",
        ),
    ] = "each_class"

    sets: Annotated[
        Literal["cuts", "intervals", "triangles", "trapezoids"],
        Option(
            {name: name for name in ("cuts", "intervals", "triangles", "trapezoids")},
            says={
                "cuts": "cut each numeric column at any value",
                "intervals": "cut each numeric column into intervals of equal count",
                "triangles": "give each numeric column fuzzy triangles",
                "trapezoids": "give each numeric column fuzzy trapezoids",
            },
            step="sets",
        ),
    ] = "cuts"
    placement: Annotated[
        Literal["quantiles", "clusters"],
        Option(
            {"atQuantiles": "quantiles", "atClusters": "clusters"},
            idle=_is_crisp,
            says={"quantiles": "placed at its quantiles", "clusters": "placed by fuzzy c-means"},
            step="sets",
        ),
    ] = "quantiles"
    terms: Annotated[
        int,
        Option(gene="terms", low=2, high=9, idle=lambda options: options.sets == "cuts", says="{} in all", step="sets"),
    ] = 5
    alpha: Annotated[
        float,
        Option(gene="alpha", low=0.01, high=1.0, idle=_is_crisp, says="covering rows that fit by {}", step="sets"),
    ] = 0.5
    selectors: Annotated[
        Literal["single", "ranges", "exclusion"],
        Option(
            {"singleTerms": "single", "termRanges": "ranges", "excludeTerms": "exclusion"},
            says=_says_selectors,
            step="selectors",
        ),
    ] = "single"

    seed: Annotated[
        Literal["none", "random", "typical"],
        Option({"emptyRule": "none", "randomSeed": "random", "bestSeed": "typical"}, says=_says_seed, step="start"),
    ] = "none"
    include: Annotated[
        int,
        Option(
            {"IncludeNothing": 0, "Include1Selector": 1, "Include2Selectors": 2},
            says={1: "try adding a selector", 2: "try adding up to two selectors"},
            step="move",
        ),
    ] = 1
    remove: Annotated[
        int,
        Option(
            {"": 0, "Remove1Selector": 1, "Remove2Selectors": 2},
            says={1: "try removing a selector", 2: "try removing up to two selectors"},
            step="move",
        ),
    ] = 0
    # A heuristic's name, or a formula.
    score: Annotated[
        str,
        Option(
            {name: name for name in HEURISTICS}, formula="quality", tidy=tidy_formula, says=_says_score, step="score"
        ),
    ] = "laplace"
    inverted: Annotated[
        bool,
        Option(
            {"": False, "inverted": True},
            # Inversion measures what a refinement sheds, which says nothing of a removal or of a gain.
            idle=lambda options: options.remove or is_relative(options.score),
            says="inverted when choosing a step",
            step="score",
        ),
    ] = False
    beam: Annotated[
        int, Option({"greedy": 1}, gene="beam", low=1, high=100, says="keep the best {} rule(s)", step="move")
    ] = 1
    max_length: Annotated[
        int,
        Option(
            {"": LONGEST_RULE}, gene="maxLength", low=1, high=LONGEST_RULE, says="demand length <= {}", step="demand"
        ),
    ] = LONGEST_RULE
    enough_purity: Annotated[
        float,
        Option(
            {"": 1.0},
            gene="enoughPurity",
            low=0.0,
            high=1.0,
            says="refine a rule of purity {} no further",
            step="enough",
        ),
    ] = 1.0

    min_cover: Annotated[
        float, Option(gene="minCover", low=0.0, high=1e6, says="demand p >= {}", silent_at=0, step="demand")
    ] = 2.0
    min_purity: Annotated[
        float, Option({"": 0.0}, gene="minPurity", low=0.0, high=1.0, says="demand purity >= {}", step="demand")
    ] = 0.0
    significance: Annotated[
        float,
        Option({"": 1.0}, gene="significance", low=1e-9, high=1.0, says="demand significance at {}", step="demand"),
    ] = 1.0
    prune: Annotated[
        Literal["none", "last", "final_run", "any"],
        Option(
            {"noPrune": "none", "dropLast": "last", "dropFinalRun": "final_run", "dropAny": "any"},
            says={
                "last": "drop its last selector where that helps on a held-out third of the rows",
                "final_run": "drop a final run of selectors where that helps on a held-out third of the rows",
                "any": "drop any selectors where that helps on a held-out third of the rows",
            },
            step="prune",
        ),
    ] = "none"

    accept: Annotated[
        Literal["all", "majority", "description_length"],
        Option(
            {"acceptAll": "all", "acceptMajority": "majority", "descriptionLength": "description_length"},
            says={
                "majority": "reject it unless most of what it covers is of the class",
                "description_length": "reject it if it is mostly wrong, or the description length is 64 bits above "
                "its lowest",
            },
            step="accept",
        ),
    ] = "all"
    cover: Annotated[
        float,
        Option(
            {"allCovered": 1.0},
            gene="covered",
            low=0.01,
            high=1.0,
            says=lambda options: f"until {100 * options.cover:g}% of the rows are covered, or no rule is found",
            step="cover",
        ),
    ] = 1.0
    remove_negatives: Annotated[
        bool,
        Option(
            {"": False, "removeNegatives": True},
            idle=_is_list,
            says={False: "if they are of the class"},
            step="remove",
        ),
    ] = False
    passes: Annotated[
        int,
        Option(
            {"": 0},
            gene="optimise",
            low=0,
            high=10,
            idle=lambda options: options.order == "best_first",
            says="{} time(s): replace, revise or delete each rule by description length, and cover what is left",
            step="optimise",
        ),
    ] = 0

    post_prune: Annotated[
        Literal["none", "rules", "conditions"],
        Option(
            {"noPost": "none", "dropRules": "rules", "dropConditions": "conditions"},
            says={
                "rules": "drop each rule that training accuracy does not need",
                "conditions": "drop each condition that its crisp rule's Laplace accuracy does not need",
            },
            step="post-prune",
        ),
    ] = "none"
    fuzzify: Annotated[
        bool,
        Option(
            {"": False, "fuzzify": True},
            idle=lambda options: options.has_terms,
            says="widen each cut into the ramp that keeps its rule purest",
            step="fuzzify",
        ),
    ] = False
    conjunction: Annotated[
        Literal["minimum", "product"],
        Option(
            {"andMinimum": "minimum", "andProduct": "product"},
            idle=lambda options: not (options.has_terms or options.fuzzify),
            says="take AND as the {}",
            step="predict",
        ),
    ] = "minimum"
    vote: Annotated[
        Literal["max", "sum"],
        Option(
            {"maxVote": "max", "sumVote": "sum"},
            idle=_is_list,
            says={
                "max": "predict by the largest fit × certainty factor",
                "sum": "predict by the sum of fit × certainty factor",
            },
            step="predict",
        ),
    ] = "sum"
    stretch: Annotated[
        bool,
        Option(
            {"": False, "stretch": True},
            idle=_is_list,
            says="if no rule fires, cut each before its first failing condition and take the best",
            step="stretch",
        ),
    ] = False

    @property
    def is_list(self) -> bool:
        return self.order != "each_class"

    @property
    def has_terms(self) -> bool:
        return self.sets in ("triangles", "trapezoids")
