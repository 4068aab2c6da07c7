"""Each column's share of the difference between a row and a typical one: its Shapley value.

The players are the tested columns, so a derived column is one. A column that is left out fits each of its conditions
as a typical row does, which is as well as the training rows do on average. Where rules add and AND multiplies, that is
the mean total when the columns left out are drawn, each on its own, from the training rows.
"""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import pairwise, product
from math import comb, inf, prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError, option
from rulewright.model.inference import class_scores, rule_fits
from rulewright.model.packed import TRAPEZOIDS, PackedRules
from rulewright.model.rule_base import RuleBase

Positions = NDArray[np.intp]

# With more columns, a model that is no sum of products has its shares estimated, from orders and their reverses.
MOST_ENUMERATED = 9
_ORDERS = 16
_BLOCK_CELLS = 1 << 17
_LEAST_BLOCK_ROWS = 1024


class Shares(NamedTuple):
    """For each row, `typical` and its shares add up to its total, or for votes to its probability."""

    shares: Floats  # (rows, tested columns)
    typical: Floats  # (rows,)


def is_sum_of_products(model: RuleBase) -> bool:
    return model.inference == "add" and model.conjunction == "product"


def factors(model: RuleBase) -> Iterator[dict[int, list[int]]]:
    """For each rule: by position in `tested_columns`, the conditions on that column, counted through all the rules."""
    players = {name: position for position, name in enumerate(model.tested_columns)}
    first = 0
    for rule in model.rules:
        grouped: dict[int, list[int]] = {}
        for index, condition in enumerate(rule.conditions, first):
            grouped.setdefault(players[condition.column], []).append(index)
        first += len(rule.conditions)
        yield grouped


def _memberships(model: RuleBase, values: Floats) -> Floats:
    """(conditions, rows)"""
    conditions = model.packed.conditions
    return rule_fits(conditions._replace(rule_start=np.arange(len(conditions.column) + 1, dtype=np.int32)), values)


def mean_fits(model: RuleBase, values: Floats) -> Floats:
    """Each condition's mean fit. Those of a rule on one column, joined by AND, give the mean of their joint fit."""
    if not len(values):
        raise InputError("A typical row can only be taken from at least one row.")
    shared = [indices for rule in factors(model) for indices in rule.values() if len(indices) > 1]
    pairs, multiplied = [pair for indices in shared for pair in pairwise(indices)], model.conjunction == "product"
    means = np.zeros(len(model.packed.conditions.column))
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // max(len(means), 1))
    for first in range(0, len(values), step):
        memberships = _memberships(model, values[first : first + step])
        for earlier, later in pairs:
            joined = memberships[later]
            (np.multiply if multiplied else np.minimum)(memberships[earlier], joined, out=joined)
        means += memberships.sum(axis=1)
    means /= len(values)
    for earlier, later in reversed(pairs) if multiplied else ():
        means[later] /= means[earlier] or 1
    return means


def typical_fits(model: RuleBase, rows: Any = None) -> Floats:
    """Of `rows`, or else of the training rows."""
    if rows is not None:
        return mean_fits(model, model.read(rows))
    if model.summary is None:
        raise InputError(
            "This model holds no typical row, since it is text or an earlier release made it. "
            f"Give rows to stand for the training rows, as {option('typical')}."
        )
    return np.array(model.summary.typical_fits, np.float64)


def contrasts(model: RuleBase) -> Floats:
    """Row c weighs the totals to give class c's lead over the mean of the others: with two, its log odds."""
    count = model.n_totals
    return np.eye(count) - (1 - np.eye(count)) / max(count - 1, 1)


@cache
def quadrature(n_factors: int) -> list[tuple[float, float]]:
    """Points from 0 to 1 and their weights, which integrate a product of `n_factors` - 1 straight lines exactly."""
    points, weights = np.polynomial.legendre.leggauss((n_factors + 1) // 2)
    return list(zip(((points + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def _product_shares(model: RuleBase, memberships: Floats, typical: Floats, toward: Positions) -> Shares:
    """A factor's share is its step from the typical fit, times the mean of the other factors' product along the way."""
    leads = contrasts(model)
    weights = model.packed.weights @ leads.T
    shares = np.zeros((len(model.tested_columns), memberships.shape[1]))
    fits, usual_products = typical.tolist(), []
    for weighted, rule in zip((weight[toward] for weight in weights), factors(model), strict=True):
        usual = [prod(fits[index] for index in indices) for indices in rule.values()]
        usual_products.append(prod(usual))
        joint = (reduce(mul, (memberships[index] for index in indices)) for indices in rule.values())
        steps = [each - fit for each, fit in zip(joint, usual, strict=True)]
        for point, mass in quadrature(len(rule)) if rule else ():
            along = [fit + point * step for fit, step in zip(usual, steps, strict=True)] if len(rule) > 1 else []
            scale = weighted if mass == 1 else mass * weighted
            for place, player in enumerate(rule):
                shares[player] += reduce(mul, along[:place] + along[place + 1 :], scale * steps[place])
    return Shares(shares.T, (leads @ model.packed.base + np.array(usual_products) @ weights)[toward])


def _on_memberships(rules: PackedRules) -> PackedRules:
    """The same rules, for a matrix that holds each condition's membership."""
    count = len(rules.conditions.column)
    conditions = rules.conditions._replace(
        column=np.arange(count, dtype=np.int32),
        shape=np.full(count, TRAPEZOIDS, np.int32),
        number_start=4 * np.arange(count + 1, dtype=np.int32),
        numbers=np.tile([0.0, 1.0, inf, inf], count),
    )
    return rules._replace(conditions=conditions)


def lone_scores(model: RuleBase, values: Floats, typical: Floats, name: str) -> Floats:
    """The scores of a typical row that has each row's value in this one column."""
    own = [each.column == name for rule in model.rules for each in rule.conditions]
    rules = _on_memberships(model.packed)
    blocks = (_memberships(model, values[first : first + 4096]).T for first in range(0, len(values), 4096))
    return np.concatenate([class_scores(rules, read_only(np.where(own, each, typical).copy())) for each in blocks])


@cache
def _coalitions(count: int) -> tuple[NDArray[np.bool_], Floats]:
    """Sets of players from the empty one on, and what each set's worth counts in each player's share."""
    if count <= MOST_ENUMERATED:
        sets = np.array(list(product([False, True], repeat=count)), bool).reshape(2**count, count)
        by_size = np.array([1 / (count * comb(count - 1, size)) for size in range(count)] + [0.0])
        sizes = sets.sum(axis=1, keepdims=True)
        return sets, np.where(sets, by_size[sizes - 1], -by_size[sizes])
    generator = np.random.default_rng(0)
    counted: dict[frozenset[int], Floats] = {}
    for drawn in (generator.permutation(count).tolist() for _ in range(_ORDERS)):
        for order in (drawn, drawn[::-1]):
            for before, after in pairwise(frozenset(order[:size]) for size in range(count + 1)):
                for members, sign in ((before, -1), (after, 1)):
                    counted.setdefault(members, np.zeros(count))[order[len(before)]] += sign / (2 * _ORDERS)
    sets = np.array([[player in members for player in range(count)] for members in counted])
    return sets, np.array(list(counted.values()))


def _general_shares(model: RuleBase, memberships: Floats, typical: Floats, toward: Positions) -> Shares:
    """The model is run on each set of columns."""
    rules, leads, rows = _on_memberships(model.packed), contrasts(model), np.arange(len(toward))
    players = [model.tested_columns.index(each.column) for rule in model.rules for each in rule.conditions]
    given = np.ascontiguousarray(memberships.T)

    def worth(members: NDArray[np.bool_]) -> Floats:
        scores = class_scores(rules, read_only(np.where(members[players], given, typical)))
        return (scores @ leads.T if model.inference == "add" else model.link_function.inverse(scores))[rows, toward]

    sets, counts = _coalitions(len(model.tested_columns))
    worths = np.array([worth(members) for members in sets])
    return Shares((worths - worths[0]).T @ counts, worths[0])


def column_shares(model: RuleBase, values: Floats, typical: Floats, toward: Positions) -> Shares:
    """`toward` has each row's class, or 0 where the model has one total."""
    method = _product_shares if is_sum_of_products(model) else _general_shares
    step = max(_BLOCK_CELLS // max(len(typical), 1), 2048)
    blocks = (slice(first, first + step) for first in range(0, len(values) or 1, step))
    parts = [method(model, _memberships(model, values[rows]), typical, toward[rows]) for rows in blocks]
    return Shares(*map(np.concatenate, zip(*parts, strict=True)))
