"""A table's numbers as parts of formulas, and which formulas of them a reader could make sense of."""

from functools import reduce
from math import inf, prod

import numpy as np

from rulewright.compiled import Floats
from rulewright.design.formulas.forms import leaves
from rulewright.learning.additive.derived import share_a_unit, stems
from rulewright.learning.additive.invention import Columns
from rulewright.model.expressions import Expression, Operation, operations

# As many as a condition may name categories.
MOST_LEAVES = 12
# Arithmetic on fewer distinct values would be on a code and not a quantity.
_FEWEST_BINS = 6
_OF_ONE_UNIT = ("sum", "difference", "min", "max", "distance")


def weight_of(formula: Expression) -> float | None:
    """The 0.5 of `0.5 × a`."""
    match formula:
        case Operation("product", (float() as weight, _)):
            return weight
    return None


class Quantities:
    def __init__(self, columns: Columns, rows: int) -> None:
        schema, records = columns.dataset.schema, columns.own.columns
        numbers = {name: schema.positions[name] for name in schema.source_positions}
        places = {
            name: at
            for name, at in numbers.items()
            if schema.columns[at].kind == "number" and records[at]["bins"] >= _FEWEST_BINS
        }
        self.names, values = list(places), columns.dataset.values[:, list(places.values())].T
        self.lowest = dict(zip(places, np.fmin.reduce(values, axis=1).tolist(), strict=True))
        self.cells = dict(zip(places, np.ascontiguousarray(values[:, :rows]), strict=True))
        scaled = np.nan_to_num(columns.own.scaled[list(places.values()), :rows]).clip(-3, 3).astype(np.float64)
        # Without the extremes, and with the median where a value is missing: (numbers, rows).
        self.tame: Floats = (scaled - scaled.mean(axis=1, keepdims=True)) * records["spread"][
            list(places.values()), None
        ]
        self._deviations = dict(zip(places, (self.tame.std(axis=1) + 1e-300).tolist(), strict=True))
        self._rows, self._stems = dict(zip(places, self.tame, strict=True)), {name: stems(name) for name in places}
        self._correlations: dict[tuple[str, str], float] = {}

    def sound(self, formula: Expression) -> bool:
        """It adds like to like unless a weight converts it, multiplies no negatives, and never divides by 0."""
        if not isinstance(formula, Operation):
            return isinstance(formula, str)
        if leaves(formula) > MOST_LEAVES or weight_of(formula) or not self._weights_are_terms(formula):
            return False
        return all(map(self._sound_operation, operations(formula)))

    def _weights_are_terms(self, formula: Operation) -> bool:
        for operation in operations(formula):
            for each in operation.operands:
                stray = isinstance(each, float) and (
                    each is not operation.operands[0] or operation.operator != "product"
                )
                if stray or (weight_of(each) and operation.operator not in ("sum", "difference")):
                    return False
        return True

    def _sound_operation(self, operation: Operation) -> bool:
        operands = operation.operands
        if operation.operator == "product":
            return bool(weight_of(operation)) or all(self.lower_bound(each) >= 0 for each in operands)
        if operation.operator in ("ratio", "log"):
            return self.lower_bound(operands[-1]) > 0
        terms = _terms(operation)
        names = [each for each in terms if isinstance(each, str)]
        if len(names) < len(terms):
            return len(terms) == 1 or all(isinstance(each, Operation) and each.operator == "log" for each in terms)
        return len(names) < 2 or all(any(self._alike(one, other) for other in names if other != one) for one in names)

    def _alike(self, one: str, other: str) -> bool:
        first, second = self._deviations[one], self._deviations[other]
        if (one, other) not in self._correlations:
            self._correlations[one, other] = float((self._rows[one] * self._rows[other]).mean()) / first / second
        return share_a_unit(first / second, self._correlations[one, other], self._stems[one] & self._stems[other])

    def lower_bound(self, formula: Expression) -> float:
        """Only its sign is exact."""
        if not isinstance(formula, Operation):
            return self.lowest.get(formula, -inf) if isinstance(formula, str) else formula
        bounds = [*map(self.lower_bound, formula.operands)]
        match formula.operator:
            case "sum":
                return sum(bounds)
            case "product" | "ratio" if min(bounds) >= 0:
                return prod(bounds)
            case "min" | "max":
                return reduce(min if formula.operator == "min" else max, bounds)
        return 0.0 if formula.operator == "distance" else -inf


def _terms(formula: Expression) -> list[Expression]:
    """The parts that must share its unit. A weighted term need not."""
    if isinstance(formula, Operation) and formula.operator in _OF_ONE_UNIT:
        return [term for each in formula.operands for term in _terms(each)]
    return [] if weight_of(formula) else [formula]
