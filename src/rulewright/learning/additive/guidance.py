"""A user's knowledge as the search takes it: monotone columns, named sets, given rules and a limit on size."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulewright.compiled import Floats, read_only
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.learning.additive.binning import Table, prepare_table
from rulewright.learning.training import Guidance, Training
from rulewright.learning.vectors import Singles, padded
from rulewright.model.inference import rule_fits
from rulewright.model.inputs.encoding import append_derived
from rulewright.model.packed import PackedConditions, count_conditions, pack_conditions
from rulewright.model.rule_base import count_operators
from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import Falling, Known, Missing, Rising

# Without `max_conditions`: more than this is not a model that anyone reads.
MOST_CONDITIONS = 120
_DIRECTIONS: Mapping[type, int] = {Rising: 1, Falling: -1}
_CHUNK = 16384


def demanded_sign(conditions: Sequence[Condition], monotone: Mapping[str, int]) -> float:
    """1 or -1 if the rule keeps its columns monotone only with a weight of that sign, 0 if with any."""
    signs = set()
    for condition in conditions:
        direction = monotone.get(condition.column, 0)
        if direction and not isinstance(condition.set, Known | Missing):
            slope = _DIRECTIONS.get(type(condition.set))
            signs |= {direction * slope} if slope else {1, -1}
        if len(signs) > 1:
            raise InputError(
                f"A given rule cannot keep {condition.column!r} monotone: with any weight it would both raise and "
                "lower the outcome. Change the rule or drop the constraint."
            )
    return float(sum(signs))


def condition_budget(training: Training, limit: int, per_class: int) -> int:
    """The conditions that may be learned beside those of the given rules. The last two are the recipe's."""
    guidance, schema = training.guidance, training.dataset.schema
    if guidance.max_conditions is None:
        classes = len(schema.classes) if schema.task == "classification" else 0
        return max(limit, min(per_class * classes, MOST_CONDITIONS)) if limit else MOST_CONDITIONS
    rules = (rule.conditions for rule in guidance.initial_rules)
    given = count_conditions(pack_conditions(rules, schema.columns, True))
    given += count_operators(column for column in schema.derived_columns if column.name in _given_columns(guidance))
    if given > guidance.max_conditions:
        raise InputError(f"The given rules have {given} conditions, more than the limit of {guidance.max_conditions}.")
    return guidance.max_conditions - given


def _given_columns(guidance: Guidance) -> set[str]:
    return {condition.column for rule in guidance.initial_rules for condition in rule.conditions}


def named_conditions(guidance: Guidance) -> list[Condition]:
    """The user's sets. A monotone column can use only those that rise or fall."""
    return [
        Condition(column, fuzzy_set, name=name)
        for column, sets in guidance.fuzzy_sets.items()
        for name, fuzzy_set in sets.items()
        if type(fuzzy_set) in _DIRECTIONS or not guidance.monotone.get(column)
    ]


def membership_matrix(conditions: PackedConditions, dataset: Dataset, derived: Sequence[Column] = ()) -> Singles:
    """Each row's membership of each rule, as prediction computes it: (rules, padded rows).

    `derived` columns follow the dataset's. They are worked out piece by piece, to spare a copy of the table.
    """
    memberships = np.zeros((len(conditions.rule_start) - 1, padded(len(dataset))), np.float32)
    for first in range(0, len(dataset), _CHUNK):
        chunk = dataset.values[first : first + _CHUNK]
        chunk = read_only(append_derived(chunk, dataset.schema, derived)[0]) if derived else chunk
        memberships[:, first : first + len(chunk)] = rule_fits(conditions, chunk)
    return memberships


def guided_table(dataset: Dataset, guidance: Guidance, cuts: str, emphasis: Floats | float = 1.0) -> Table:
    """The dataset's columns, then one for each named set; `scaled` also ends with the membership of each given rule.

    Bins are cut as if the rows weighed `emphasis` times as much.
    """
    columns, named, values = dataset.schema.columns, named_conditions(guidance), dataset.values
    if named:
        memberships = membership_matrix(pack_conditions(zip(named), columns, True), dataset)
        values = np.hstack([values, memberships.T[: len(values)]])
    categories = [max(len(each.categories), each.kind == "category") * (not each.ordered) for each in columns]
    table = prepare_table(values, dataset.weights * emphasis, categories + [0] * len(named), cuts)
    table.counts[: len(dataset)] = np.maximum(dataset.weights, 1)
    places = {column.name: place for place, column in enumerate(columns)}
    for column in dataset.schema.derived_columns:
        if column.name not in _given_columns(guidance):  # Those are paid for already.
            table.columns[places[column.name]]["operators"] = count_operators([column])
    for name, direction in guidance.monotone.items():
        table.columns[places[name]]["monotone"] = direction
    for name in guidance.fuzzy_sets:
        table.columns[places[name]]["ramps"] = 0
    for place, condition in enumerate(named, start=len(columns)):
        column, table.scaled[place] = table.columns[place], memberships[place - len(columns)]
        column["bin_value"] = column["origin"] + column["spread"] * column["bin_value"]
        column["ramps"], column["ramp_start"][0], column["ramp_slope"][0] = 1, 0, 1
        column["named"], column["source"] = True, places[condition.column]
        column["monotone"] = demanded_sign([condition], guidance.monotone)
    if not guidance.initial_rules:
        return table
    given = pack_conditions((rule.conditions for rule in guidance.initial_rules), columns, True)
    return table._replace(scaled=np.vstack([table.scaled, membership_matrix(given, dataset)]))
