"""Seeded models of every kind, and rows that sit on their breakpoints, with gaps and unseen categories."""

from math import inf, nextafter

import numpy as np
import pandas as pd

from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import Average, BlendRule, Gate, Linear, Member, Signal
from rulewright.model.expressions import OPERATORS, Operation
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid

HOSTILE = (
    "a=b",
    "select",
    "it's",
    "x AND y",
    "größe",
    "<b>",
    'say "hi"',
    "back\\slash",
    "$x^$ #1",
    "two\nlines",
    "{0}%s",
)
KINDS = ("add", "regression", "sum_vote", "max_vote", "first_match", "stretching")
COMBINERS = ("auto", "profess", "gradient", "weights")
# The grids are coarse so that values often meet breakpoints, and totals often tie.
_GRID = np.arange(-8, 13) / 10
_WEIGHTS = (0.1, 0.2, 0.3, 0.5, 1.0)
_FIRST_DAY = 19_000


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _ramp(rng, grid):
    low, high = np.sort(rng.choice(grid, 2, replace=False)).tolist()
    above, below = nextafter(low, inf), nextafter(high, -inf)
    sharp = [Rising(low, low), Falling(high, high), Rising(above, above), Falling(below, below)]
    return _pick(rng, [Rising(low, high), Falling(low, high)] * 3 + sharp)


def _set(rng, column, bells):
    if rng.random() < 0.12:
        return _pick(rng, [Missing(), Known()])
    if column.kind == "category":
        values = rng.choice(column.categories, rng.integers(1, 4), replace=False).tolist()
        return Categories(tuple(values), bool(rng.random() < 0.4))
    grid = _GRID if column.kind == "number" else _FIRST_DAY + np.arange(21) / 2
    trapezoid = Trapezoid(*np.sort(rng.choice(grid, 4)).tolist())
    others = [trapezoid, trapezoid, AnyOf((_ramp(rng, grid), trapezoid))] + [Gaussian(float(grid[9]), 1.5)] * bells
    return _ramp(rng, grid) if rng.random() < 0.6 else _pick(rng, others)


def _condition(rng, column, bells):
    tested = _set(rng, column, bells)
    nameable = not isinstance(tested, Categories | Missing | Known)
    name = _pick(rng, ["", "", "", "medium", "cold or mild", "not so <i>"]) if nameable else ""
    return Condition(column.name, tested, _pick(rng, [0.0, 0.0, 1.0, 0.25]), name)


def _operation(rng, numbers, date, depth=2):
    name = _pick(rng, list(OPERATORS))
    operator = OPERATORS[name]
    if operator.takes == "date":
        return Operation(name, (date,))
    operands = [
        _operation(rng, numbers, date, depth - 1) if depth and rng.random() < 0.4 else _pick(rng, numbers)
        for _ in range(operator.arity + (operator.variadic and rng.integers(3)))
    ]
    if len(operands) > 1 and rng.random() < 0.3:
        operands[rng.integers(len(operands))] = float(_pick(rng, _GRID))
    return Operation(name, tuple(operands))


def random_rule_model(seed, kind, *, names=HOSTILE, categories=True, n_rules=6, derived=0):
    rng = np.random.default_rng(seed)
    names = rng.permutation(np.array(names, object)).tolist()
    columns = [*map(Column, names[:3]), Column(names[3], "date"), Column("never used")]
    if categories:
        columns.append(Column(names[4], "category", tuple(names[:5]), ((f" {names[0]}", names[0]),)))
    columns += [
        Column(f"{names[0]} derived {n}", expression=_operation(rng, names[:3], names[3])) for n in range(derived)
    ]
    labels = _pick(
        rng, [names[:2], names[:4], names[5:8] or names[:3], [-1, 0, 1], [False, True], [0.5, 2.0], ["1", "2"]]
    )
    schema = Schema(tuple(columns), names[-1], () if kind == "regression" else tuple(sorted(labels)))
    adding, used = kind in ("add", "regression"), [column for column in columns if column.name != "never used"]
    rules = []
    for _ in range(n_rules):
        conditions = tuple(_condition(rng, _pick(rng, used), True) for _ in range(_pick(rng, [0, *[1, 2, 3] * 6])))
        weights = np.zeros(schema.n_outputs)
        for output in rng.choice(len(weights), _pick(rng, [1, 1, 2])):
            weights[output] = _pick(rng, _WEIGHTS) * (_pick(rng, [1, -1, 4]) if adding else 1)
        certainties = tuple(_pick(rng, _WEIGHTS) for _ in conditions) if kind == "stretching" else ()
        rules.append(Rule(conditions, tuple(weights.tolist()), certainties, _pick(rng, [None, 0.41])))
    base = tuple(_pick(rng, _WEIGHTS if output == 0 else (0.0, 0.3)) for output in range(schema.n_outputs))
    inference = {"regression": "add", "stretching": "sum_vote"}.get(kind, kind)
    return RuleModel(schema, tuple(rules), base, inference, _pick(rng, ["product", "minimum"]))


def _average(rng, names, depth):
    parts = (
        _average(rng, names, depth - 1) if depth and rng.random() < 0.5 else _pick(rng, names)
        for _ in range(rng.integers(2, 6))
    )
    return Average(_pick(rng, ["mean", "median", "quad"]), tuple(parts))


def _linear(rng, names, outputs):
    models = tuple(rng.choice(np.array(names, object), rng.integers(0, 4), replace=False))
    offsets = tuple(_pick(rng, [0.0, 0.25, -0.5]) for _ in range(outputs))
    return Linear(models, tuple(_pick(rng, _WEIGHTS) * _pick(rng, [1, 1, -1]) for _ in models), offsets)


def _gate(rng, names, outputs, bell):
    kind = "prediction" if bell else _pick(rng, ["prediction", "departure", "blend", "disagreement"])
    model = _pick(rng, names) if kind in ("prediction", "departure") else ""
    signal = Signal(kind, model, 0 if kind == "disagreement" else int(rng.integers(outputs)))
    if bell:
        return Gate(signal, Gaussian(float(_pick(rng, _GRID)), _pick(rng, [0.01, 0.3])), _pick(rng, ["low", "medium"]))
    return Gate(signal, _pick(rng, [Rising, Falling])(*np.sort(rng.choice(_GRID, 2, replace=False)).tolist()))


def _table_of_weights(rng, schema, members, dropped):
    """As `auto` makes them: with the median, context, `otherwise`, and for numbers a reach and a lowest answer."""
    names, outputs = [member.name for member in members], schema.n_outputs
    season = Column("season", expression=Operation("day_of_year", ("issued",)))
    context = (Column("place", "category", ("06", "US", "it's")), Column("ahead"), Column("issued", "date"), season)
    conditions = [
        Condition("place", Categories(("06", "it's"), negated=bool(rng.integers(2)))),
        Condition("ahead", Trapezoid(-1.0, 0.0, 0.5, 1.0)),
        Condition("season", Rising(0.0, 300.0)),
    ]

    def blend():
        weights = {name: _pick(rng, _WEIGHTS) * _pick(rng, [1, 1, -1]) for name in names if rng.random() < 0.6}
        return Linear(
            tuple(weights), tuple(weights.values()), _linear(rng, names, outputs).offsets, _pick(rng, [0, 0.2])
        )

    rules = [BlendRule((), blend(), otherwise=True)]
    for condition in conditions:
        gates = (_gate(rng, names, outputs, False),) * int(rng.integers(2))
        rules.append(BlendRule(gates, blend(), conditions=(condition,)))
    settings = {"reach": 1.5, "margin": 0.1, "nonnegative": _pick(rng, ["always", "with the median"])}
    schema = Schema((*schema.columns, *context), schema.target, schema.classes)
    floor, settings = _pick(rng, [None, 1.0]), {} if schema.classes else settings
    return CombinerModel(schema, members, tuple(rules), (dropped,), floor, shares_missing=True, **settings)


def random_combiner(seed, method, *, names=(*HOSTILE, "blend", "7up")):
    rng = np.random.default_rng(seed)
    *names, dropped = rng.permutation(np.array(names, object)).tolist()[:5]
    classes = [(), ("no", "it's"), (1, 2, 3)][seed % 3]
    lone = len(classes) < 2 + seed % 2
    members = tuple(Member(name, (name,) if lone else tuple(f"{name}_{label}" for label in classes)) for name in names)
    schema = Schema((*(Column(name) for member in members for name in member.columns), Column(dropped)), "y", classes)
    outputs = schema.n_outputs
    if method == "gradient":
        return CombinerModel(schema, members, (BlendRule((), _average(rng, names, 2)),), (dropped,), origin=-1.0)
    if method == "weights":
        return _table_of_weights(rng, schema, members, dropped)
    rules = [BlendRule((), _linear(rng, names, outputs), 0.1, 0.5)] * (method == "auto")
    for _ in range(4):
        gates = tuple(_gate(rng, names, outputs, method == "profess") for _ in range(rng.integers(1, 3)))
        blend = _linear(rng, names, outputs) if method == "auto" else _average(rng, names, 0)
        rules.append(BlendRule(gates, blend, _pick(rng, [1.0, 0.5])))
    return CombinerModel(schema, members, tuple(rules), (dropped,), 0.001 if classes and method == "auto" else None)


def _cells(rng, column, count):
    if column.kind == "category":
        spellings = [*column.categories, *(seen for seen, _ in column.spellings), "never seen", "", None]
        return pd.Series(rng.choice(np.array(spellings, object), count), dtype=object)
    gaps = rng.random(count) < 0.15
    if column.kind == "date":
        return pd.Series(pd.to_datetime(_FIRST_DAY * 24 + 6 * rng.integers(-2, 44, count), unit="h")).mask(gaps)
    return pd.Series(np.where(rng.random(count) < 0.6, rng.choice(_GRID, count), rng.normal(0.2, 1, count))).mask(gaps)


def random_rows(model, seed, count=120):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {column.name: _cells(rng, column, count) for column in model.schema.columns if not column.expression}
    )
    if isinstance(model, CombinerModel) and model.schema.classes:
        for member in model.members:
            chances = rng.dirichlet([0.5] * model.schema.n_outputs, count)
            chances[1] = [1.0] + [1e-250] * (model.schema.n_outputs - 1)
            for name, cells in zip(member.columns[::-1], chances.T[::-1], strict=False):
                rows[name] = np.where(rng.random(count) < 0.1, np.nan, cells)
    rows.iloc[0] = None
    rows.iloc[2:3, 0] = np.inf
    return rows
