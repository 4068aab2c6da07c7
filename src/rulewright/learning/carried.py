"""Rules that a learner brings to a table, and what it knows of where they came from. None of it is a row."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.model.fingerprint import Fingerprint, fingerprint
from rulewright.model.inputs.cells import category_codes, category_text
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Schema, folded
from rulewright.model.sets import Categories, FuzzySet

# An overlap counts from the first of these standard errors above what chance gives, or from the second below all rows.
_ABOVE_CHANCE, _BELOW_ALL = 2.5, 2.0
# Where more of any new rows would repeat an old one, the two cannot be told apart.
_MOST_REPEATS = 0.5
# Parts are drawn from so many columns. Each is just wide enough to add no more than this share of repeats.
_MOST_PARTS, _PART_COLUMNS, _PART_REPEATS = 6, 40, 0.2
# Parts are asked in several ways, so it takes more standard errors, and this share of the rows that chance leaves.
_PART_ABOVE_CHANCE, _PART_OVERLAP = 3.5, 0.4
# A column looks recoded if under this share of it lies in its old span, or if so many rows' categories are gone.
_LEAST_INSIDE, _MISSED_ROWS = 0.1, 5
_SAMPLE_ROWS = 2000
_CANNOT_TELL = "the learner cannot tell whether its carried rules came from these rows, as"


class Spreads(msgspec.Struct, frozen=True):
    """Standard deviations of how a new site differs from the rules, in the units of the model's totals."""

    shift: float  # Of its level.
    slope: float  # Of a factor on all the weights together.
    weights: tuple[float, ...]  # Of each rule's weight besides.


class Trace(msgspec.Struct, frozen=True):
    """Of the rows behind the rules, as far as these columns show them."""

    columns: tuple[str, ...]
    fingerprint: Fingerprint
    repeats: float  # The share of new rows that would be like an old one by chance.
    target: bool = True  # Whether that is traced with them.
    part: bool = False  # Parts have no column in common, so an edit to one column spoils only one of them.


class Overlap(NamedTuple):
    """The share of a table's rows that a trace knows."""

    chance: float
    share: float
    error: float


class Carried(msgspec.Struct, frozen=True, omit_defaults=True):
    model: RuleModel
    traces: tuple[Trace, ...] = ()  # The one with more columns first, and parts last.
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
        traces = [each for each in self.traces if not each.part and places.keys() >= set(each.columns)]
        if not traces or traces[0].repeats > _MOST_REPEATS:
            cause = (
                "this table lacks some of their columns" if self.traces and not traces else "their rows were too alike"
            )
            return f"{_CANNOT_TELL} {cause}"
        overlaps = [_overlap(each, dataset, places) for each in traces if each.repeats <= _MOST_REPEATS]
        # An edit to a column that the rules use hides the rows from both of those, and from one part.
        used = (self.model.schema.by_name()[name] for name in self.model.used_columns)
        recoded = [each.name for each in used if _looks_recoded(each, dataset, places[each.name])]
        intact = places.keys() - recoded
        parts = [_overlap(each, dataset, places) for each in self.traces if each.part and intact >= set(each.columns)]
        # An edit to a column that no rule uses hides the rows from the first trace. The second counts only where most
        # rows match, so that asking twice seldom refuses a new table.
        (repeats, share, error), *others = overlaps
        if (
            share > repeats + _ABOVE_CHANCE * error
            or any(found > max(chance + _ABOVE_CHANCE * spread, (1 + chance) / 2) for chance, found, spread in others)
            or _parts_show_overlap(parts)
        ):
            return "the learner's carried rules came from these rows, or from many of them"
        if recoded and not parts:
            return f"{_CANNOT_TELL} {recoded[0]!r} seems to have been recoded"
        if recoded:
            _, share, error = _together(parts)
        if share > 1 - _BELOW_ALL * error:
            return "these rows are too few to be sure that the learner's carried rules did not come from them"
        return ""


def _overlap(trace: Trace, dataset: Dataset, places: dict[str, int]) -> Overlap:
    traced = _traced(dataset, [places[name] for name in trace.columns], trace.target)
    return Overlap(trace.repeats, *trace.fingerprint.overlap(*traced))


def _together(parts: Sequence[Overlap]) -> Overlap:
    chances, shares, errors = np.array(parts).T
    weights = 1 / (errors**2 + 1e-12)
    return Overlap(weights @ chances / weights.sum(), weights @ shares / weights.sum(), weights.sum() ** -0.5)


def _parts_show_overlap(parts: Sequence[Overlap]) -> bool:
    """Any one of them, or all together, or all but the one that an edit may have spoiled."""
    ranked = sorted(parts, key=lambda each: each.share)
    return any(
        share > chance + max(_PART_ABOVE_CHANCE * error, _PART_OVERLAP * (1 - chance))
        for chance, share, error in (*parts, *(_together(each) for each in (ranked, ranked[1:]) if each))
    )


def _looks_recoded(known: Column, dataset: Dataset, place: int) -> bool:
    """Whether the table's column has other units or other words than the rules know."""
    cells = dataset.values[:, place]
    cells = cells[~np.isnan(cells)]
    if known.kind == "category":
        found = {*category_codes(dataset.schema.columns[place].categories, known)}
        gone = sum(share for code, share in enumerate(known.shares[:-1]) if code not in found)
        return gone * len(cells) >= _MISSED_ROWS and gone >= sum(known.shares[:-1]) / 2
    if known.kind == "date" or not known.span:
        return False
    return bool(np.count_nonzero((cells >= known.span[0]) & (cells <= known.span[1])) < _LEAST_INSIDE * len(cells))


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
    wholes = [(names, True) for names in dict.fromkeys((tuple(model.schema.source_positions), model.used_columns))]
    parts = [*islice(_parts(rows, wholes[0][0]), _MOST_PARTS)]
    traces = []
    for number, (names, target) in enumerate([*wholes, *parts]):
        part = number >= len(wholes)
        values, columns = _traced(rows, [rows.schema.positions[name] for name in names], target)
        if found := fingerprint(values, columns, crowding=ceil(len(parts) / 2) if part else 1):
            traces.append(Trace(names, found, _repeats(values), target, part))
    return tuple(traces)


def _parts(rows: Dataset, names: Sequence[str]) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Groups of columns that each tell the rows apart, and whether the target goes with them.

    Classes go with each, since a table with other classes takes no rules. A number may be recoded, so it stands alone.
    """
    places, classes = rows.schema.positions, bool(rows.schema.classes)
    sample = rows.sample(_SAMPLE_ROWS, 0).values
    varied = sorted(names, key=lambda name: -len(np.unique(sample[:, places[name]])))[:_PART_COLUMNS]

    def repeats(group: Sequence[str], target: bool) -> float:
        return _repeats(_traced(rows, [places[name] for name in group], target)[0])

    most = min(repeats(varied, True) + _PART_REPEATS, _MOST_REPEATS)
    if not classes and repeats((), True) <= most:
        yield (), True
    group: list[str] = []
    for name in varied:
        group.append(name)
        # Whole numbers alone may count days or rows, as another site's would.
        counter = len(group) == 1 and not (sample[:, places[name]] % 1 > 0).any()
        if not counter and repeats(group, classes) <= most:
            yield tuple(group), classes
            group = []


def _repeats(values: Floats) -> float:
    """Good and Turing's estimate."""
    return round(float(pd.DataFrame(values).duplicated(keep=False).mean()), 2)


def _traced(dataset: Dataset, places: Sequence[int], with_target: bool) -> tuple[Floats, list[Column]]:
    schema = dataset.schema
    values, columns = dataset.values[:, places], [schema.columns[at] for at in places]
    if not with_target:
        return values, columns
    classes = tuple(map(category_text, schema.classes))
    target = Column(schema.target, "category" if classes else "number", classes)
    return np.column_stack([values, dataset.target]), [*columns, target]
