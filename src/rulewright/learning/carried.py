"""Rules that a learner brings to a table, and what it knows of where they came from. None of it is a row."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.model.fingerprint import Fingerprint, fingerprint
from rulewright.model.inputs.cells import category_text
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Schema, folded
from rulewright.model.sets import Categories, FuzzySet

# An overlap counts from the first of these standard errors above what chance gives, or from the second below all rows.
_ABOVE_CHANCE, _BELOW_ALL = 2.5, 2.0
# Where more of any new rows would repeat an old one, the two cannot be told apart.
_MOST_REPEATS = 0.5


class Spreads(msgspec.Struct, frozen=True):
    """Standard deviations of how a new site differs from the rules, in the units of the model's totals."""

    shift: float  # Of its level.
    slope: float  # Of a factor on all the weights together.
    weights: tuple[float, ...]  # Of each rule's weight besides.


class Trace(msgspec.Struct, frozen=True):
    """Of the rows behind the rules, as far as these columns and the target show them."""

    columns: tuple[str, ...]
    fingerprint: Fingerprint
    repeats: float  # The share of new rows that would be like an old one by chance.


class Carried(msgspec.Struct, frozen=True, omit_defaults=True):
    model: RuleModel
    traces: tuple[Trace, ...] = ()  # The one with more columns first.
    spreads: Spreads | None = None
    sites: int = 1

    def __post_init__(self) -> None:
        if self.model.inference != "add" or self.model.conjunction != "product":
            raise InputError("A learner can carry only rules that add up, and whose AND is the product.")
        spreads = self.spreads
        if spreads and len(spreads.weights) != self.model.n_rules:
            raise InputError("The carried rules need one spread each.")
        if spreads and not all(0 < each < np.inf for each in (spreads.shift, spreads.slope, *spreads.weights)):
            raise InputError("The spreads of carried rules must be above 0.")

    def count_in(self, model: RuleModel) -> int:
        """How many of a model's rules have the conditions of a carried one."""

        def premise(rule: Rule) -> frozenset[object]:
            return frozenset((folded(each.column), _loosely(each.set)) for each in rule.conditions)

        own = set(map(premise, self.model.rules))
        return sum(premise(rule) in own for rule in model.rules)

    def doubt(self, dataset: Dataset) -> str:
        """Why these rows may have helped to make the rules, or nothing if they did not."""
        places = same_columns(self.model.schema, dataset.schema)
        needs = (self.model.schema.sources_of(each.column for each in rule.conditions) for rule in self.model.rules)
        if not any(places.keys() >= set(columns) for columns in needs):
            return ""
        traces = [each for each in self.traces if places.keys() >= set(each.columns)]
        if not traces or traces[0].repeats > _MOST_REPEATS:
            cause = (
                "this table lacks some of their columns" if self.traces and not traces else "their rows were too alike"
            )
            return f"the learner cannot tell whether its carried rules came from these rows, as {cause}"
        overlaps = [
            (each.repeats, *each.fingerprint.overlap(*_traced(dataset, [places[name] for name in each.columns])))
            for each in traces
            if each.repeats <= _MOST_REPEATS
        ]
        # An edit to a column that no rule uses hides the rows from the first trace. The second counts only where most
        # rows match, so that asking twice seldom refuses a new table.
        (repeats, share, error), *others = overlaps
        if share > repeats + _ABOVE_CHANCE * error or any(
            found > max(chance + _ABOVE_CHANCE * spread, (1 + chance) / 2) for chance, found, spread in others
        ):
            return "the learner's carried rules came from these rows, or from many of them"
        if share > 1 - _BELOW_ALL * error:
            return "these rows are too few to be sure that the learner's carried rules did not come from them"
        return ""


def _loosely(fuzzy_set: FuzzySet) -> object:
    """Each table lists and spells its categories in its own way."""
    if isinstance(fuzzy_set, Categories):
        return frozenset(map(folded, fuzzy_set.values)), fuzzy_set.negated
    return fuzzy_set


def same_columns(carried: Schema, table: Schema) -> dict[str, int]:
    """Where the table has each of the carried model's own columns, under its name and of its kind."""
    loose = {folded(name): table.positions[name] for name in table.source_positions}
    exact = {name: table.positions[name] for name in table.source_positions}
    found = ((column, exact.get(column.name, loose.get(folded(column.name)))) for column in carried.columns)
    return {
        column.name: place
        for column, place in found
        if place is not None and not column.expression and table.columns[place].kind == column.kind
    }


def traces_of(model: RuleModel, rows: Dataset) -> tuple[Trace, ...]:
    """All the columns tell rows apart best, but a later table need only have those that the rules use."""
    traces = []
    for names in dict.fromkeys((tuple(model.schema.source_positions), model.used_columns)):
        values, columns = _traced(rows, [rows.schema.positions[name] for name in names])
        if found := fingerprint(values, columns):
            alone = ~pd.DataFrame(values).duplicated(keep=False)  # Good and Turing's estimate.
            traces.append(Trace(names, found, round(1 - float(alone.mean()), 2)))
    return tuple(traces)


def _traced(dataset: Dataset, places: Sequence[int]) -> tuple[Floats, list[Column]]:
    schema = dataset.schema
    target = Column(
        schema.target, "category" if schema.classes else "number", tuple(map(category_text, schema.classes))
    )
    return np.column_stack([dataset.values[:, places], dataset.target]), [
        *(schema.columns[at] for at in places),
        target,
    ]
