"""Whether gated rules beat the fixed blend, and the rules that they then are."""

from typing import NamedTuple

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.gating import SHRINKAGES, Gating
from rulewright.combining.auto.limits import MAX_RULES, SPELLS_TO_RESCALE, WORTH_A_RULE
from rulewright.combining.auto.plain import PlainChoice, mixed
from rulewright.combining.auto.ramps import Ramps
from rulewright.combining.auto.stack import Stack
from rulewright.combining.auto.validation import Record, Validation
from rulewright.combining.auto.wording import premises_of, rounded_blend
from rulewright.combining.table import PredictionTable
from rulewright.model.combiner_rules import BlendRule

# Gates must win by so many standard errors. Chosen wrongly, they cost a small table much and a large one little.
_SMALL_TABLE, _MARGIN_IF_SMALL, _MARGIN = 500, 2.0, 1.0
# Over time, what a gate has learned may not last.
_MARGIN_OVER_TIME = 1.3
# With context, the rules are also what the reader is after: each must save this share of the loss.
_WORTH_A_RULE_WITH_CONTEXT = 0.01
# Growth stops when going on as the last so many rules did would not lead to a new best.
_PATIENCE = 2


class GatedChoice(NamedTuple):
    # The last fold's search, and its ramps.
    gating: Gating
    ramps: Ramps
    shrinkage: float
    record: Record


def is_free(table: PredictionTable) -> bool:
    return table.spells() >= SPELLS_TO_RESCALE


def _gating(table: PredictionTable, stack: Stack, fitted: Candidates, plain: PlainChoice) -> Gating:
    fixed = mixed(stack, fitted, plain.mixture)
    return Gating(stack, fixed, fitted.hessian, table.context, is_free(table))


def choose_gated(validation: Validation, plain: PlainChoice, rival: Record, seed: int) -> GatedChoice | None:
    """Grow rules on every fold in step, each search seeing only its training rows. None if they do not pay."""
    table, (trains, tests) = validation.table, zip(*validation.splits, strict=True)
    searches = [_gating(table, train, fitted, plain) for train, fitted in zip(trains, plain.fits, strict=True)]
    price = _WORTH_A_RULE_WITH_CONTEXT if table.context else WORTH_A_RULE
    best, lowest, path = None, rival.losses.mean(), [plain.record.losses.mean()]
    for n_rules in range(1, MAX_RULES):
        grown = [search.grow(seed) for search in searches]
        totals = zip(*map(Gating.tested, searches, tests, grown), strict=True)
        options = zip(SHRINKAGES, map(validation.of_totals, totals), strict=True)
        newest = GatedChoice(searches[-1], grown[-1], *min(options, key=lambda each: each[1].losses.mean()))
        path.append(newest.record.losses.mean() * (1 + price * n_rules))
        if path[-1] < lowest:
            best, lowest = newest, path[-1]
        elif n_rules >= _PATIENCE:
            pace = max(path[-1 - _PATIENCE] - path[-1], 0) / _PATIENCE
            if path[-1] - pace * (MAX_RULES - 1 - n_rules) > lowest:
                break
    margin = _MARGIN if table.truth.time is None else _MARGIN_OVER_TIME
    margin = _MARGIN_IF_SMALL if len(table) < _SMALL_TABLE or not is_free(table) else margin
    if best and validation.lead(best.record, rival) > margin and validation.loss(best.record) < validation.loss(rival):
        return best
    return None


def search_again(validation: Validation, plain: PlainChoice, gated: GatedChoice, seed: int) -> GatedChoice:
    """As many rules as validation chose, found on all its rows."""
    gating = _gating(validation.table, validation.stack, candidates(validation.stack), plain)
    *_, ramps = (gating.grow(seed) for _ in range(gated.ramps.n_rules))
    return gated._replace(gating=gating, ramps=ramps)


def gated_rules(table: PredictionTable, gated: GatedChoice, seed: int) -> list[BlendRule]:
    """Round the gates, and then fit the blends on the whole table."""
    gating = gated.gating
    ramps, premises = premises_of(gating, gated.ramps, table.names)
    stack = gating.stack.units.final_stack(table, 1 + ramps.n_rules, seed)
    blends, shares = gating.blends(stack, ramps, gated.shrinkage)
    first, *others = (rounded_blend(stack, *each, table.names) for each in zip(blends, shares, strict=True))
    rules = (BlendRule(gates, blend, conditions=tests) for (gates, tests), blend in zip(premises, others, strict=True))
    return [BlendRule((), first, otherwise=True), *rules]
