"""Which way a derived column may move the outcome, when some of its sources may move it one way only."""

from collections.abc import Mapping

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.model.expressions import Expression, Operation, evaluate, sources


def cells_by_name(dataset: Dataset, rows: int | None = None) -> dict[str, Floats]:
    """Each column's cells, of all rows or the first so many."""
    return dict(zip(dataset.schema.positions, dataset.values[:rows].T, strict=True))


def directions_of(dataset: Dataset, monotone: Mapping[str, int]) -> dict[str, int]:
    """`monotone`, and what follows from it for the dataset's derived columns."""
    directions = dict(monotone)
    for column in dataset.schema.derived_columns:
        if column.expression and (guided := sorted(monotone.keys() & sources(column.expression).keys())):
            direction = direction_through(column.expression, monotone, cells_by_name(dataset))
            if direction is None or (direction and directions.setdefault(column.name, direction) != direction):
                raise InputError(
                    f"Rules on the derived column {column.name!r} cannot keep {' and '.join(map(repr, guided))} "
                    "monotone, whichever way they point. Change the column or drop a constraint."
                )
    return directions


def direction_through(expression: Operation, monotone: Mapping[str, int], cells: Mapping[str, Floats]) -> int | None:
    """1 or -1 if the column may only raise or lower the outcome, 0 if it is free, and None if neither would do.

    Products and ratios are judged by the signs that their operands have in `cells`.
    """
    slopes = ((_slopes(expression, name, cells), monotone.get(name, 0)) for name in sources(expression))
    demands = {slope * direction for signs, direction in slopes for slope in signs} - {0}
    return None if len(demands) > 1 else sum(demands)


def _signs(expression: Expression, cells: Mapping[str, Floats]) -> set[int]:
    values = evaluate(expression, cells)
    return {sign for sign in (1, -1) if np.any(sign * values > 0)}


def _times(first: set[int], second: set[int]) -> set[int]:
    return {one * other for one in first for other in second}


def _slopes(expression: Expression, name: str, cells: Mapping[str, Floats]) -> set[int]:
    """The signs that its derivative by the column `name` can have."""
    if not isinstance(expression, Operation):
        return {1} if expression == name else set()
    operands = expression.operands
    slopes = [_slopes(operand, name, cells) for operand in operands]
    match expression.operator:
        case _ if not any(slopes):
            return set()
        case "sum" | "min" | "max" | "log":
            return set().union(*slopes)
        case "difference":
            return slopes[0] | _times(slopes[1], {-1})
        case "product":
            return _times(slopes[0], _signs(operands[1], cells)) | _times(slopes[1], _signs(operands[0], cells))
        case "ratio" if not slopes[1] or len(_signs(operands[1], cells)) == 1:
            falling = _times(_times(slopes[1], _signs(operands[0], cells)), {-1})
            return _times(slopes[0], _signs(operands[1], cells)) | falling
    return {1, -1}
