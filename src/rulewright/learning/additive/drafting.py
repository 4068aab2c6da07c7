"""Conditions that people read, as a draft that the search can go on from: the reverse of `readable`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf, log
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.additive.binning import MISSING_BIN, RARE_BIN, Records
from rulewright.learning.additive.deep import deepened
from rulewright.learning.additive.derived import Extra, Values, value_list
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.invention import Columns
from rulewright.learning.additive.optimiser import TunerSettings
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.readable import Premise
from rulewright.learning.additive.rules import CONDITION, POSITIONS, RAMP, SUBSET, ramp_ends
from rulewright.learning.additive.search import Search
from rulewright.learning.additive.whole_ends import has_whole_ends
from rulewright.learning.vectors import TINY
from rulewright.model.packed import corners
from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import AnyOf, Categories, Falling, Known, Missing, Rising, Trapezoid

# The width of a ramp that stands for a crisp edge, as a share of its column's spread.
_CRISP_WIDTH = 1e-3
_PILOT_CONDITIONS = 10
# Added to the price. Rules that were the best of thousands have gained more by chance than one fit's have.
_SURCHARGE = 2.0
# For rules that come without weights.
WEIGHTS_ALONE = TunerSettings(100, 0.01, ramps=False, newest_only=False)


class Found(NamedTuple):
    premises: Sequence[Premise]
    derived: Iterable[Column]  # Those of their columns that the table lacks.


def resumed(
    search: Search, columns: Columns, given: Records, weights: Floats, found: Found, budget: int
) -> tuple[Columns, Draft]:
    """The `found` rules after the `given` ones, tuned to the search's rows, pruned, and grown where that pays."""
    made_deep(search, given, weights, budget)
    columns, rules, _ = drafted(found, columns, search.recipe)
    rules, search.table = np.concatenate([given, rules], dtype=CONDITION), columns.table
    signs = np.array([next((sign for sign in rule["weight_sign"] if sign), 1.0) for rule in rules[len(given) :]])
    weights = np.vstack([weights, np.outer(signs, np.full(weights.shape[1], TINY))])
    draft = search.polished(search.polished(search.tuned(rules, weights, search.count(rules), WEIGHTS_ALONE)))
    draft = search.grown(search.pruned(search.tidied(draft), search.price(), budget), search.price(), budget)
    return columns.without_unused(search.finished(search.polished(draft)))


def made_deep(search: Search, given: Records, weights: Floats, budget: int) -> None:
    """Give the search a deep one's settings, the ridge that suits the table, and a higher price."""
    search.recipe, search.deep = deepened(search.recipe, search.targets.total_weight, search.targets.outputs), True
    search.started(given.copy(), weights.copy(), min(budget, _PILOT_CONDITIONS))
    search.recipe = msgspec.structs.replace(search.recipe, price=search.recipe.price + _SURCHARGE)


def with_extras(columns: Columns, extras: Iterable[Extra], cuts: str) -> Columns:
    """With those that it lacks."""
    present = {*columns.extras, *(column.expression for column in columns.dataset.schema.derived_columns)}
    added = [each for each in dict.fromkeys(extras) if each not in present]
    if not added:
        return columns
    return replace(columns, table=columns.extended(added, len(columns.dataset), cuts), extras=(*columns.extras, *added))


def place_of(columns: Columns, wanted: str | Extra) -> int:
    schema = columns.dataset.schema
    if isinstance(wanted, str):
        return schema.positions[wanted]
    if wanted in columns.extras:
        return columns.first_extra + columns.extras.index(wanted)
    return next(place for place, column in enumerate(schema.columns) if column.expression == wanted)


def drafted(found: Found, columns: Columns, recipe: AdditiveOptions) -> tuple[Columns, Records, list[int]]:
    """The columns that the premises need, their rules, and which they are: the search cannot hold every shape."""
    premises, dataset = found.premises, columns.dataset
    expressions = {each.name: each.expression for each in found.derived}

    def tested(condition: Condition) -> str | Extra | None:
        name = condition.column
        if name in expressions:
            return expressions[name]
        if isinstance(condition.set, AnyOf):
            return value_list(name, dataset.values[:, dataset.schema.positions[name]])
        return None if name in columns.guidance.fuzzy_sets else name

    wanted = [[*map(tested, premise)] for premise in premises]
    columns = with_extras(
        columns, (each for row in wanted for each in row if not isinstance(each, str | None)), recipe.cuts
    )
    rules, held = np.zeros((len(premises), POSITIONS), CONDITION), []
    for number, (premise, sources) in enumerate(zip(premises, wanted, strict=True)):
        parts = [
            _records(condition, source, columns, recipe) if source else []
            for condition, source in zip(premise, sources, strict=True)
        ]
        records = [record for part in parts for record in part]
        if all(parts) and 0 < len(records) < POSITIONS:
            rules[number, : len(records)] = records
            keep_edges_apart(rules[number])
            held.append(number)
    return columns, rules[held], held


def _records(condition: Condition, source: str | Extra, columns: Columns, recipe: AdditiveOptions) -> list[Any]:
    """One for each edge or subset. Empty if the condition tells no rows apart, or the search makes no such shape."""
    place, fuzzy_set = place_of(columns, source), condition.set
    prepared = columns.table.columns[place]
    if isinstance(fuzzy_set, Rising | Falling | Trapezoid):
        start, top, fall, end = corners(fuzzy_set)
        edges = [(1.0, start, top), (-1.0, -end, -fall)]
        ramps = [ramp(place, prepared, *edge, recipe) for edge in edges if _splits(prepared, *edge)]
        for each in ramps:
            each["or_missing"] = condition.gap > 0.5
        return ramps
    subset = np.zeros(1, CONDITION)[0]
    subset["kind"], subset["column"] = SUBSET, place
    members, codes = (
        subset["members"][1 : prepared["bins"]],
        prepared["bin_category"][1 : min(prepared["bins"], RARE_BIN)],
    )
    if isinstance(fuzzy_set, Categories) and prepared["categorical"]:
        names = columns.dataset.schema.columns[place].categories
        members[:] = fuzzy_set.negated
        members[: len(codes)] = [(names[code] in fuzzy_set.values) != fuzzy_set.negated for code in codes]
    elif isinstance(fuzzy_set, AnyOf) and isinstance(source, Values):
        runs, values = [corners(part)[1:3] for part in fuzzy_set.parts], (*source.values, inf)
        members[: len(codes)] = [any(low <= values[code] <= high for low, high in runs) for code in codes]
    elif isinstance(fuzzy_set, Known | Missing) and prepared["has_missing"]:
        members[:] = isinstance(fuzzy_set, Known)
    else:
        return []
    subset["members"][MISSING_BIN] = condition.gap > 0.5
    return [subset] if members.any() or subset["members"][MISSING_BIN] else []


def _splits(prepared: Any, sign: float, start: float, end: float) -> bool:
    """Whether an edge leaves out any of the column's values, and takes in any."""
    lowest, highest = sorted(
        sign * (prepared["origin"] + prepared["spread"] * prepared[at]) for at in ("lowest", "highest")
    )
    slack = 1e-6 * prepared["spread"]
    return bool(prepared["ramps"] and end > lowest + slack and start < highest + slack * (1 if start == end else -1))


def ramp(place: int, prepared: Any, sign: float, start: float, end: float, recipe: AdditiveOptions) -> Any:
    """A condition that rises from `start` to `end` of sign × the column's values."""
    whole, spread = bool(prepared["whole"]), float(prepared["spread"])
    if end <= start:
        start = end - (1.0 if whole else _CRISP_WIDTH * spread)
    low, high = ((edge - sign * float(prepared["origin"])) / spread for edge in (start, end))
    condition = np.zeros(1, CONDITION)[0]
    condition["kind"], condition["column"], condition["sign"] = RAMP, place, sign
    condition["centre"], condition["log_width"] = (low + high) / 2, log(max(high - low, 1e-6))
    condition["lowest"], condition["highest"] = sorted((sign * prepared["lowest"], sign * prepared["highest"]))
    condition["fixed"] = recipe.plain and whole and has_whole_ends(start, end)
    condition["weight_sign"] = sign * prepared["monotone"]
    # The usual width is that of the nearest candidate ramp.
    widths = 1 / prepared["ramp_slope"][: max(prepared["ramps"], 1)].clip(1e-30)
    nearest = np.argmin(np.abs(prepared["ramp_start"][: len(widths)] + widths / 2 - sign * condition["centre"]))
    condition["log_usual_width"] = log(widths[nearest]) - prepared["ramp_excess"][nearest] + log(recipe.softness)
    return condition


def keep_edges_apart(rule: Records) -> None:
    """An interval's two ramps may meet but not cross, as in `append_condition`."""
    seen: dict[int, Any] = {}
    for condition in rule:
        if (
            condition["kind"] == RAMP
            and (other := seen.setdefault(int(condition["column"]), condition)) is not condition
        ):
            peak = (ramp_ends(other)[1] - ramp_ends(condition)[1]) / 2
            other["highest"], condition["highest"] = peak, -peak
