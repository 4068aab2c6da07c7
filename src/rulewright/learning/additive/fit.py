"""One fit of an additive recipe.

A row's score is the sum over rules of weight × membership, and an `Objective` turns scores into a loss. A fit:

1. samples the rows (`sampling`) and bins the columns, with candidate ramps for each (`binning`, `guidance`);
2. grows and prunes rules, one change a round, in the phases of `search` or, given rows enough, of `deep`, which also
   offers new columns (`invention`, `derived`). A round (`growing`)
   - proposes conditions from histograms of the loss's gradient and hessian (`proposals`, `splits`),
   - estimates each proposal's gain beside the present rules by a quadratic model (`quadratic`, `row_sums`),
   - tunes the weights and ramps of the best by L-BFGS (`optimiser`, `penalised_loss`), and keeps it if it pays;
3. rounds the conditions to numbers that people read (`readable`, `plain`);
4. refits the weights of the rounded conditions on all rows (`refit`), so that the printed model is the model.

`rules` says how rules are held meanwhile. `work` counts the cells visited, as a clock that repeats exactly.
"""

import logging
from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import CancelFlag, Floats
from rulewright.learning.additive.binning import ALL_BINS, RARE_BIN, Records
from rulewright.learning.additive.deep import DeepSearch
from rulewright.learning.additive.derived import Values, date_parts, fixed_columns, named
from rulewright.learning.additive.drafting import Found, resumed
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.guidance import condition_budget, guided_table, named_conditions
from rulewright.learning.additive.invention import Columns
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.plain import is_flag, plain_premise
from rulewright.learning.additive.readable import Premise, readable_rule, turn_to_minority, without_repeats
from rulewright.learning.additive.refit import demanded_signs, refit
from rulewright.learning.additive.rules import UNUSED, given_rules
from rulewright.learning.additive.sampling import REFIT_ROWS, SEARCH_ROWS, SearchSample, search_sample, training_sample
from rulewright.learning.additive.search import Search
from rulewright.learning.monotone import directions_of
from rulewright.learning.training import Fit, Training
from rulewright.learning.vectors import TINY
from rulewright.model.schema import Column

# A deep search has at most so many rows, and in a wide table so many cells, but never fewer rows than another.
_DEEP_ROWS, _DEEP_CELLS = 64_000, 3_000_000
# For memory's sake, ramps are last tuned on fewer rows if they are many, or if the table is too large to use whole.
_MANY_CONDITIONS, _FEWER_ROWS = 64, 250_000
# A large table is to fit faster than by boosting, whose time grows with the rows, so it has to earn its cycles.
_LARGE_ROWS, _ROWS_PER_CYCLE = 100_000, 250_000
_UNNAMED = "Rules can name only the %d commonest categories of %r. The others were left unnamed, and count as unseen."


def fit_additive(recipe: AdditiveOptions, training: Training, cancel: CancelFlag, found: Found | None = None) -> Fit:
    """With rules that were `found` before, the search goes on from those."""
    whole, budget = training.dataset, condition_budget(training, recipe.limit, recipe.per_class)
    deep = found is not None or 0 < recipe.deep_rows <= whole.weights.sum()
    longest = training.guidance.max_rule_length or 99
    recipe = replace(recipe, length=min(recipe.length, longest), deep_length=min(recipe.deep_length, longest))
    if len(whole) > _LARGE_ROWS:
        recipe = replace(recipe, cycles=min(recipe.cycles, len(whole) // _ROWS_PER_CYCLE))
    sample, columns = prepared_table(recipe, training, deep)
    given, signs, start = _given(training, sample.rows.targets.outputs)
    rules = given_rules(signs, len(columns.own.columns))

    search = Search(recipe, sample.rows.objective, sample.rows.targets, columns.table, cancel, float(recipe.ridge))
    if found is not None:
        columns, draft = resumed(search, columns, rules, start, found, budget)
    elif deep:
        deep_search = DeepSearch(search, sample.rows, columns)
        draft, columns = deep_search.run(rules, start, budget), deep_search.columns
    else:
        draft = search.run(rules, start, budget)
    draft = search.without_exceptions(draft)
    turn_to_minority(draft.rules, draft.weights, search.table, sample.rows.dataset.weights)
    draft.weights[0] += sample.shift
    if sample.thinned or len(whole) > _most_rows(training, deep):
        draft = _tuned_on_all_rows(search, draft, columns, training, prune=sample.thinned)

    learned, tested = readable_rules(recipe, draft.rules[len(start) :], columns)
    derived = {column: direction for column, direction in tested.items() if column.name not in whole.schema.positions}
    learned, merged = without_repeats(learned, draft.weights[len(start) :])
    weights = np.vstack([draft.weights[: len(start)], *merged])
    weight_penalty = recipe.weight_price if recipe.shared_rules else None
    fit = refit(
        training, given + learned, weights, search.ridge, weight_penalty, product=True, steps=20, derived=derived
    )
    return fit._replace(work=fit.work + int(search.work))


def _most_rows(training: Training, deep: bool) -> int:
    return max(SEARCH_ROWS, min(_DEEP_ROWS, _DEEP_CELLS // training.dataset.values.shape[1])) if deep else SEARCH_ROWS


def prepared_table(recipe: AdditiveOptions, training: Training, deep: bool) -> tuple[SearchSample, Columns]:
    """The search's rows and their table, which also has the recipe's own derived columns and the parts of dates."""
    most, guidance = _most_rows(training, deep), training.guidance
    sample = training.shared(("additive search rows", deep), lambda: search_sample(training, most, shuffled=deep))

    def prepare() -> Columns:
        dataset = sample.rows.dataset
        dataset = dataset.with_derived(fixed_columns(recipe.derived, dataset, guidance.monotone))
        if recipe.dates:
            dataset = dataset.with_derived(date_parts(dataset, guidance.monotone.keys() | guidance.fuzzy_sets.keys()))
        guided = with_fields(guidance, monotone=directions_of(dataset, guidance.monotone))
        table = guided_table(dataset, guided, recipe.cuts, sample.emphasis)
        return Columns(dataset, guided, table, table)

    # Evolution may breed any number of derived columns, so a table that has some is not kept.
    return sample, prepare() if recipe.derived else training.shared(
        ("additive table", recipe.cuts, deep, recipe.dates), prepare
    )


def _tuned_on_all_rows(search: Search, draft: Draft, columns: Columns, training: Training, *, prune: bool) -> Draft:
    """Where events are common among thinned rows, a condition can pay by the luck of the draw, so those are pruned."""
    many = np.count_nonzero(draft.rules["kind"] != UNUSED) > _MANY_CONDITIONS
    dataset, _, search.targets, _ = training_sample(
        training, _FEWER_ROWS if many or len(training.dataset) > REFIT_ROWS else REFIT_ROWS
    )
    search.table = columns.on_rows(dataset, draft.rules)
    draft = search.polished(draft)
    return search.finished(search.pruned(draft, search.price(), draft.conditions) if prune else draft)


def readable_rules(
    recipe: AdditiveOptions, rules: Records, columns: Columns
) -> tuple[list[Premise], dict[Column, int]]:
    """The rules' conditions, and the columns that they test, each with its monotone direction."""
    schema, records = columns.dataset.schema, columns.table.columns
    described: dict[int, Column | Values] = dict(enumerate(schema.columns))
    invented = {}
    for place, extra in enumerate(columns.extras, columns.first_extra):
        if isinstance(extra, Values):
            described[place] = extra
        else:
            invented[place] = extra
    described |= zip(invented, named([*invented.values()], schema.positions), strict=True)
    sets = dict(enumerate(named_conditions(columns.guidance), len(schema.columns)))
    premises = [readable_rule(rule, records, described, sets, recipe.cuts == "crisp", recipe.plain) for rule in rules]
    names = {condition.column for premise in premises for condition in premise}
    tested = {each: records[at] for at, each in described.items() if isinstance(each, Column) and each.name in names}
    for column, record in tested.items():
        if record["bins"] == ALL_BINS:
            logging.getLogger(__name__).info(_UNNAMED, RARE_BIN - 1, column.name)
    if recipe.plain:
        flags = {column.name for column, record in tested.items() if is_flag(record)}
        premises = [plain_premise(premise, flags) for premise in premises]
    return premises, {column: int(record["monotone"]) for column, record in tested.items()}


def fit_weights(training: Training, *, product: bool) -> Fit:
    """Weights for the initial rules, and no other rules."""
    given, _, start = _given(training, training_sample(training, REFIT_ROWS).targets.outputs)
    plain = AdditiveOptions()
    return refit(training, given, start, plain.ridge, plain.weight_price, product=product, steps=200)


def _given(training: Training, outputs: int) -> tuple[list[Premise], list[float], Floats]:
    """The given rules, the signs that their weights must have, and weights to start from: (1 + rules, outputs)."""
    premises = [rule.conditions for rule in training.guidance.initial_rules]
    signs = demanded_signs(premises, training)
    return premises, signs, np.array([[TINY * (sign or 1)] * outputs for sign in (0, *signs)])
