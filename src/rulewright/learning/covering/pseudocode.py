"""A covering recipe as pseudocode."""

from collections.abc import Iterator

from rulewright.learning.covering.formulas import HEURISTICS
from rulewright.learning.covering.recipe import LONGEST_RULE, CoveringRecipe

_LOOPS = {
    "each_class": "for each class, against all others:",
    "rarest_first": "for each class but the largest, rarest first:",
    "best_first": "for all classes at once, taking the best rule of any:",
}
_SELECTORS = {
    "single": "one term or category",
    "ranges": "all terms to one side, one category or all but one",
    "exclusion": "all terms or categories but one",
}
_CRISP_SELECTORS = {
    "single": "one category",
    "ranges": "one category or all but one",
    "exclusion": "all but one category",
}
_PRUNING = {"last": "its last selector", "final_run": "a final run of selectors", "any": "any selectors"}
_ACCEPTANCE = {
    "majority": "reject it unless most of what it covers is of the class",
    "description_length": "reject it if it is mostly wrong, or the description length is 64 bits above its lowest",
}
_POST_PRUNING = {
    "rules": "drop each rule that training accuracy does not need",
    "conditions": "drop each condition that a rule's Laplace accuracy does not need",
}


def covering_pseudocode(recipe: CoveringRecipe) -> str:
    until = "all" if recipe.cover == 1 else f"{100 * recipe.cover:g}%"
    lines = [
        *_vocabulary(recipe),
        _LOOPS[recipe.order],
        f"    until {until} of the rows are covered, or no rule is found:",
        *(f"        {line}" for line in (*_search(recipe), *_settling(recipe))),
    ]
    if recipe.passes:
        times = "once" if recipe.passes == 1 else f"{recipe.passes} times"
        lines.append(f"    {times}: replace, revise or delete each rule by description length, and cover what is left")
    return "\n".join([*lines, *_finishing(recipe)])


def _vocabulary(recipe: CoveringRecipe) -> Iterator[str]:
    if recipe.has_terms:
        where = "at its quantiles" if recipe.placement == "quantiles" else "by fuzzy c-means"
        yield f"give each numeric column {recipe.terms} fuzzy {recipe.sets}, placed {where}"
        yield f"a selector keeps {_SELECTORS[recipe.selectors]}; it covers rows that fit by {recipe.alpha:g} or more"
    else:
        where = "at any value" if recipe.sets == "cuts" else f"between {recipe.terms} intervals of equal count"
        yield f"a selector cuts a number {where}, or keeps {_CRISP_SELECTORS[recipe.selectors]}"


def _search(recipe: CoveringRecipe) -> Iterator[str]:
    seed = "a random uncovered row" if recipe.seed == "random" else "the most typical uncovered row"
    if recipe.seed == "none":
        yield "start from the empty rule"
    else:
        yield (
            f"start from the rule of {seed}" if recipe.remove else f"start from the empty rule, always covering {seed}"
        )
    counts = {1: "a selector", 2: "up to two selectors"}
    moves = [f"{verb} {counts[count]}" for verb, count in (("add", recipe.include), ("remove", recipe.remove)) if count]
    kept = "the best rule" if recipe.beam == 1 else f"the best {recipe.beam} rules"
    yield f"while the score does not fall: {' or '.join(moves)}, keeping {kept}"
    formula = f"{recipe.score}: {HEURISTICS[recipe.score]}" if recipe.score in HEURISTICS else recipe.score
    yield f"    score = {formula}" + (", inverted when choosing a step" if recipe.inverted else "")
    if recipe.enough_purity < 1:
        yield f"    a rule of purity {recipe.enough_purity:g} is refined no further"
    demands = [
        f"p >= {recipe.min_cover:g}" if recipe.min_cover else "",
        f"purity >= {recipe.min_purity:g}" if recipe.min_purity else "",
        f"significance at {recipe.significance:g}" if recipe.significance < 1 else "",
        f"length <= {recipe.max_length}" if recipe.max_length < LONGEST_RULE else "",
    ]
    if any(demands):
        yield f"    a rule needs {', '.join(filter(None, demands))}"


def _settling(recipe: CoveringRecipe) -> Iterator[str]:
    if recipe.prune in _PRUNING:
        yield f"drop {_PRUNING[recipe.prune]} where that helps on a held-out third of the rows"
    if recipe.accept in _ACCEPTANCE:
        yield _ACCEPTANCE[recipe.accept]
    yield f"set aside the {'rows' if recipe.is_list or recipe.remove_negatives else 'positive rows'} that it covers"


def _finishing(recipe: CoveringRecipe) -> Iterator[str]:
    if recipe.post_prune == "conditions":
        yield _POST_PRUNING["conditions"]
    if recipe.fuzzify:
        yield "widen each cut into the ramp that keeps its rule purest"
    if recipe.post_prune == "rules":
        yield _POST_PRUNING["rules"]
    conjunction = f"; AND is the {recipe.conjunction}" if recipe.has_terms or recipe.fuzzify else ""
    if recipe.is_list:
        yield f"predict by the first rule that matches{conjunction}"
    else:
        yield f"predict by the {'largest' if recipe.vote == 'max' else 'sum'} of fit × certainty factor{conjunction}"
    if recipe.stretch:
        yield "if no rule fires, cut each before its first failing condition and take the best"
