"""What gates may test: the models' outputs, and the columns of context."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.stack import Stack
from rulewright.compiled import Floats
from rulewright.model.combiner_inference import signal_values
from rulewright.model.combiner_rules import Signal, SignalKind
from rulewright.model.schema import Column
from rulewright.model.sets import Categories, Falling, Rising

# A crisp test is a signal of plus or minus this, which every ramp turns into 1 or 0.
CRISP = 1e3
_MOST_SINGLES, _MOST_STEPS = 8, 12
_LEAST_ROWS_OF_A_CATEGORY = 10


class Output(NamedTuple):
    """A signal, with its model as a position."""

    kind: SignalKind
    member: int | None
    output: int

    def signal(self, names: list[str]) -> Signal:
        return Signal(self.kind, "" if self.member is None else names[self.member], self.output)

    def values(self, stack: Stack, fixed: Floats) -> Floats:
        """`fixed` is the fixed blend's totals."""
        if self.kind == "blend":
            return stack.answers(fixed)[:, self.output]
        return signal_values(Signal(self.kind, output=self.output), stack.columns, self.member or 0)


class Context(NamedTuple):
    """A column of numbers; or whether it is past a step; or whether a column of categories has one of some codes."""

    position: int
    column: Column
    codes: tuple[int, ...] = ()
    step: tuple[float, ...] = ()  # The values on its two sides.

    @property
    def is_crisp(self) -> bool:
        return bool(self.codes or self.step)

    def crisp_set(self, rising: bool) -> Categories | Rising | Falling:
        if self.codes:
            return Categories(tuple(self.column.categories[code] for code in self.codes), negated=not rising)
        below, above = self.step
        return Rising(above, above) if rising else Falling(below, below)

    def values(self, stack: Stack, fixed: Floats) -> Floats:
        cells = stack.context[:, self.position]
        if not self.is_crisp:
            return cells
        inside = np.isin(cells, self.codes) if self.codes else cells >= self.step[1]
        return np.where(np.isnan(cells), np.nan, np.where(inside, CRISP, -CRISP))


Source = Output | Context


def _category_sets(cells: Floats, gradients: Floats) -> list[tuple[int, ...]]:
    """The categories that ask most for weights of their own, and the two main ways to split them by what they ask."""
    known = ~np.isnan(cells)
    codes, group, counts = np.unique(cells[known].astype(int), return_inverse=True, return_counts=True)
    if len(codes) < 2:
        return []
    sums = np.column_stack([np.bincount(group, each[known]) for each in gradients])
    asked = (sums - np.outer(counts, sums.sum(axis=0) / counts.sum())) / np.sqrt(counts)[:, None]
    common = counts >= _LEAST_ROWS_OF_A_CATEGORY
    sides = [np.arange(len(codes)) == at for at in np.argsort(-(asked**2).sum(axis=1))[:_MOST_SINGLES]]
    for direction in np.linalg.svd(asked, full_matrices=False)[0].T[:2]:
        sides.append(min(direction > 0, direction <= 0, key=np.count_nonzero))
    return list(dict.fromkeys(tuple(codes[side & common].tolist()) for side in sides if (side & common).any()))


def output_sources(stack: Stack, members: list[int], with_blend: bool) -> list[Source]:
    outputs, several = [1] if stack.n_outputs == 2 else range(stack.n_outputs), stack.columns.shape[2] > 2
    sources: list[Source] = [Output("blend", None, output) for output in outputs if with_blend]
    sources += [Output("disagreement", None, 0)] * several
    kinds: tuple[SignalKind, ...] = ("prediction", "departure") if several else ("prediction",)
    return sources + [Output(kind, member, output) for kind in kinds for member in members or [0] for output in outputs]


def context_sources(stack: Stack, context: tuple[Column, ...], gradients: Floats) -> list[Source]:
    """`gradients` is (coefficients, rows), and tells which categories are alike."""
    sources: list[Source] = []
    for position, column in enumerate(context):
        cells = stack.context[:, position]
        if column.kind == "category":
            sources += [Context(position, column, codes) for codes in _category_sets(cells, gradients)]
        elif len(values := np.unique(cells[~np.isnan(cells)])) > 1:
            sources += [Context(position, column)] * (len(values) > 2)
            if len(values) <= _MOST_STEPS:
                sources += [Context(position, column, step=step) for step in pairwise(values.tolist())]
    return sources
