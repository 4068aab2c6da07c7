"""Which of a learner's carried rules a table can take, in that table's own names."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace as with_fields
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats, read_only
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.learning.additive.derived import named
from rulewright.learning.additive.guidance import demanded_sign
from rulewright.learning.additive.readable import Premise
from rulewright.learning.carried import same_columns
from rulewright.learning.monotone import cells_by_name, direction_through
from rulewright.learning.objectives import objective_for
from rulewright.learning.objectives.amounts import Amount
from rulewright.learning.objectives.rates import Deviance
from rulewright.learning.training import Loss, Training
from rulewright.model.expressions import Expression, Operation
from rulewright.model.inputs.cells import category_codes, category_text, recoded
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition
from rulewright.model.schema import UNSEEN, Column, Schema, folded
from rulewright.model.sets import Categories, Known, Missing
from rulewright.model.text.words import counted

_UNNAMED_TARGET = Schema(()).target


class Premises(NamedTuple):
    """Conditions on a table's columns and on `derived` ones that it lacks, each with its monotone direction."""

    premises: list[Premise]
    derived: dict[Column, int]

    def joined(self, premises: Iterable[Premise], derived: Iterable[Column], training: Training) -> "Premises":
        """With more at the end. One expression is one column, and two never share a name."""
        dataset, added, names = training.dataset, dict(self.derived), {}
        for column in derived:
            present = [*dataset.schema.columns, *added]
            same = next((each for each in present if each.expression == column.expression), None)
            if same is None and column.expression:
                taken = [each.name for each in present]
                clash = folded(column.name) in map(folded, taken)
                same = (
                    named([column.expression], taken)[0] if clash else Column(column.name, expression=column.expression)
                )
                direction = direction_through(column.expression, training.guidance.monotone, cells_by_name(dataset))
                added[same] = direction or 0
            names[column.name] = (same or column).name
        renamed = [tuple(replace(each, column=names.get(each.column, each.column)) for each in one) for one in premises]
        return Premises(self.premises + renamed, added)

    def signs(self, training: Training) -> Floats:
        """What monotone columns demand of each weight: 1, -1, 0 for nothing, or NaN if no weight would do."""
        monotone = {**training.guidance.monotone, **{column.name: sign for column, sign in self.derived.items()}}

        def sign(premise: Premise) -> float:
            try:
                return demanded_sign(premise, monotone)
            except InputError:
                return np.nan

        return np.array([*map(sign, self.premises)])


def unsuited(model: RuleModel, dataset: Dataset, loss: Loss) -> str:
    """Why none of the model's rules can serve for this outcome, or nothing if they can."""
    ours, theirs, objective = model.schema, dataset.schema, objective_for(dataset, loss)
    if ours.task != theirs.task or (theirs.target != _UNNAMED_TARGET and folded(ours.target) != folded(theirs.target)):
        return f"they are for the {ours.task} of {ours.target!r}, and not the {theirs.task} of {theirs.target!r}"
    places = class_places(ours, theirs)
    if UNSEEN in places or len(set(places)) < len(places):
        return f"they are for the classes {', '.join(map(category_text, ours.classes))}, and this table has others"
    if ours.grades and (np.diff([ours.ranks[places[at]] for at in np.argsort(theirs.ranks)]) < 0).any():
        return "they have the grades in another order"
    if (ours.exposure is None) != (theirs.exposure is None):
        return f"they were learned with{'out' * (ours.exposure is None)} an exposure"
    multiplies = model.link == "log"
    if isinstance(objective, Deviance) and not multiplies:
        return f"they add up, and under the {objective.name} loss rules multiply"
    if isinstance(objective, Amount) and loss.multiplies not in (None, multiplies):
        return "they multiply, and these are to add up" if multiplies else "they add up, and these are to multiply"
    if isinstance(objective, Amount) and multiplies and not objective.may_multiply(dataset):
        return f"they multiply, which needs a {theirs.target!r} that is mostly above 0 and never below"
    return ""


def class_places(carried: Schema, table: Schema) -> list[int]:
    """Each of the table's classes among the carried ones, of which a small site may lack some."""
    labels = Column(carried.target, "category", tuple(map(category_text, carried.classes)))
    return [int(code) if code >= 0 else UNSEEN for code in category_codes(map(category_text, table.classes), labels)]


def with_carried_categories(model: RuleModel, dataset: Dataset) -> Dataset:
    """A small site lacks some of the categories that the rules name, and its later rows will not."""
    columns, values, own = list(dataset.schema.columns), dataset.values, model.schema.by_name()
    for name, place in same_columns(model.schema, dataset.schema).items():
        ours, theirs = own[name], columns[place]
        if ours.ordered and ours.categories != theirs.categories:
            codes = np.array(category_codes(theirs.categories, ours))
            if (codes >= 0).all() and ((np.diff(codes) > 0).all() if theirs.ordered else len({*codes}) == len(codes)):
                values = values.copy()
                values[:, place] = recoded(values[:, place], codes.tolist())
                columns[place] = replace(theirs, categories=ours.categories, spellings=(), ordered=True)
        elif not theirs.ordered:
            codes = np.array(category_codes(ours.categories, theirs))
            absent = [category for category, code in zip(ours.categories, codes, strict=True) if code == UNSEEN]
            columns[place] = replace(theirs, categories=(*theirs.categories, *absent))
    return with_fields(dataset, schema=replace(dataset.schema, columns=tuple(columns)), values=read_only(values))


def usable_rules(model: RuleModel, training: Training) -> tuple[list[int], Premises]:
    """Which of the model's rules the table and the user allow. The premises open with the user's own rules."""
    dataset, guidance = training.dataset, training.guidance
    columns = {name: dataset.schema.columns[at] for name, at in same_columns(model.schema, dataset.schema).items()}
    absent = [name for name in model.used_columns if name not in columns]
    names, derived = {name: column.name for name, column in columns.items()}, []
    for column in model.derived_columns:
        if names.keys() >= set(model.schema.sources_of([column.name])):
            derived.append(replace(column, expression=_renamed(column.expression or "", names)))
    cells = cells_by_name(dataset)
    derived = [
        each
        for each in derived
        if each.expression and direction_through(each.expression, guidance.monotone, cells) is not None
    ]
    own, columns = model.schema.by_name(), columns | {column.name: column for column in derived}
    found = {}
    for place, rule in enumerate(model.rules):
        premise = [_condition(each, own[each.column], columns.get(each.column)) for each in rule.conditions]
        if all(premise) and _allowed(usable := tuple(filter(None, premise)), training):
            found[place] = usable
    given = Premises([rule.conditions for rule in guidance.initial_rules], {})
    joined = given.joined(found.values(), derived, training)
    kept = ~np.isnan(joined.signs(training))
    places = [place for place, keep in zip(found, kept[len(given.premises) :], strict=True) if keep]
    if lost := model.n_rules - len(places):
        cause = "do not suit this table or what is required of its model"
        if absent:
            cause = f"need {', '.join(map(repr, absent))}, which this table lacks, forbids or reads as another kind"
        logging.getLogger(__name__).warning(
            "The learner does without %d of its %s: they %s.", lost, counted(model.n_rules, "carried rule"), cause
        )
    return places, joined._replace(premises=[each for each, keep in zip(joined.premises, kept, strict=True) if keep])


def _renamed(expression: Expression, names: Mapping[str, str]) -> Expression:
    if isinstance(expression, Operation):
        return replace(expression, operands=tuple(_renamed(each, names) for each in expression.operands))
    return names[expression] if isinstance(expression, str) else expression


def _condition(condition: Condition, ours: Column, theirs: Column | None) -> Condition | None:
    """As the table spells it. Words that depend on the rows are chosen afresh."""
    if theirs is None:
        return None
    fuzzy_set = condition.set
    if isinstance(fuzzy_set, Categories):
        listed = tuple(theirs.categories[int(code)] for code in category_codes(fuzzy_set.values, theirs) if code >= 0)
        return Condition(theirs.name, replace(fuzzy_set, values=listed), condition.gap) if listed else None
    # A ramp over ordered categories goes by their places.
    if ours.ordered and not (theirs.ordered and ours.categories == theirs.categories):
        return None
    return Condition(theirs.name, fuzzy_set, condition.gap)


def _allowed(premise: Premise, training: Training) -> bool:
    guidance, tested = training.guidance, {condition.column for condition in premise}
    if len(tested) > (guidance.max_rule_length or len(tested)):
        return False
    if not guidance.missing_rules and any(isinstance(each.set, Missing | Known) for each in premise):
        return False
    sets = guidance.fuzzy_sets
    return all(each.column not in sets or each.set in sets[each.column].values() for each in premise)
