"""Fuzzy sets over the data, and the columns' importances."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from msgspec.structs import astuple

from rulewright.compiled import Floats, read_only
from rulewright.export.plots.style import COLOURS, INK, MUTED, colour, panels, short
from rulewright.model.combiner import CombinerModel
from rulewright.model.inference import rule_fits
from rulewright.model.inputs.encoding import encode_target
from rulewright.model.packed import pack_conditions
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.sets import AnyOf, Categories, FuzzySet, Gaussian, Known, Missing
from rulewright.model.storage import model_of
from rulewright.model.text.combiners import signal_text

MOST_PANELS = 12
MOST_CURVES = 5
_MOST_BARS = 12
_BINS = 30
_DASHES = ("-", "--", ":", "-.")
# Each set that is tested on a column, with the numbers of the rules that test it.
Tested = dict[FuzzySet, list[int]]


def _bounds(shape: FuzzySet) -> list[float]:
    match shape:
        case AnyOf(parts):
            return [bound for part in parts for bound in _bounds(part)]
        case Gaussian(centre, width):
            return [centre - width, centre, centre + width]
    return list(astuple(shape))


def _badge(axes: Axes, x: float, y: float, rules: list[int], side: str = "center") -> None:
    text = ", ".join(map(str, rules[:4])) + " …" * (len(rules) > 4)
    box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": INK, "lw": 0.6}
    axes.text(x, y, text, ha=side, va="center", size=8, bbox=box, in_layout=False)


def _span(cells: Floats, bounds: list[float]) -> tuple[float, float]:
    """The data without its wildest values, and every bound that is not far outside it."""
    low, high = np.quantile(cells, [0.002, 0.998]) if len(cells) else (min(bounds or [0]), max(bounds or [0]))
    near = [bound for bound in bounds if low - (high - low) / 2 <= bound <= high + (high - low) / 2]
    low, high = min([low, *near]), max([high, *near])
    width = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    margin = width * (0.04 if len(cells) else 0.2)
    return low - margin, high + margin


def _draw_histogram(axes: Axes, groups: list[Floats], span: tuple[float, float]) -> None:
    stacks = np.cumsum([np.zeros(_BINS), *(np.histogram(cells, _BINS, span)[0] for cells in groups)], axis=0)
    stacks *= 0.9 / (stacks.max() or 1)
    for position in range(len(groups)):
        shade = colour(position) if len(groups) > 1 else MUTED
        edges = np.linspace(*span, _BINS + 1)
        axes.stairs(stacks[position + 1], edges, baseline=stacks[position], fill=True, color=shade, alpha=0.45, lw=0)


def _draw_numbers(axes: Axes, column: Column, tested: Tested, groups: list[Floats]) -> None:
    shapes = [shape for shape in tested if not isinstance(shape, Missing | Known)][:MOST_CURVES]
    bounds = [bound for shape in shapes for bound in _bounds(shape)]
    cells = np.concatenate(groups)
    span = _span(cells[np.isfinite(cells)], bounds)
    _draw_histogram(axes, groups, span)
    grid = np.unique([*np.linspace(*span, 300), *np.clip(bounds, *span)])
    packed = pack_conditions(([Condition(column.name, shape)] for shape in shapes), [column], True)
    for position, (shape, fits) in enumerate(zip(shapes, rule_fits(packed, read_only(grid[:, None])), strict=True)):
        axes.plot(grid, fits, _DASHES[position % len(_DASHES)], color=INK, lw=1.3)
        # Labels sit on their curves at staggered heights, so that curves which cross keep them apart.
        height = 0.85 - 0.17 * position
        crossing = int(np.argmax(np.diff(fits > height)))
        side = ("left", "center", "right")[np.searchsorted([0.1, 0.9], (grid[crossing] - span[0]) / np.ptp(span))]
        _badge(axes, grid[crossing], height if np.diff(fits > height).any() else fits[crossing], tested[shape], side)
    axes.set(xlim=span, ylim=(0, 1.05), yticks=[0, 1])
    axes.locator_params("x", nbins=5)
    if column.kind == "date":  # Matplotlib's dates are also days since 1970.
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _draw_categories(axes: Axes, column: Column, tested: Tested, groups: list[Floats]) -> None:
    names = [*column.categories, *["(other)"] * any((cells == UNSEEN).any() for cells in groups)]
    size = len(names)
    counts = np.array([np.bincount(cells[cells == cells].astype(int) % size, minlength=size) for cells in groups])
    lists = {shape: numbers for shape, numbers in tested.items() if isinstance(shape, Categories)}
    named = {value for shape in lists for value in shape.values}
    order = sorted(range(size), key=lambda code: (names[code] not in named, -counts[:, code].sum()))
    shown = sorted(order[:_MOST_BARS])
    stacks = np.cumsum(counts[:, shown], axis=0)
    for position, (count, stack) in enumerate(zip(counts[:, shown], stacks, strict=True)):
        shade = colour(position) if len(groups) > 1 else MUTED
        axes.barh(range(len(shown)), count, left=stack - count, color=shade, alpha=0.45)
    for place, code in enumerate(shown):
        fitting = [shape for shape in lists if (names[code] in shape.values) != shape.negated]
        if numbers := sorted(number for shape in fitting for number in lists[shape]):
            _badge(axes, 1.15 * stacks.max(initial=1), place, numbers)
    axes.set_yticks(range(len(shown)), [short(names[code], 14) for code in shown])
    axes.set(xlim=(0, 1.3 * stacks.max(initial=1)), ylim=(len(shown) - 0.4, -0.6), xticks=[])


def _rule_panels(model: RuleModel, rows: Any) -> list[tuple[Column, Tested, Floats]]:
    values = np.empty((0, len(model.matrix_columns))) if rows is None else model.read(rows)
    tested: dict[str, Tested] = {name: {} for name in model.tested_columns}
    for number, rule in enumerate(model.rules, 1):
        for condition in rule.conditions:
            tested[condition.column].setdefault(condition.set, []).append(number)
    columns, shares = model.schema.by_name(), model.importances()
    ranked = sorted(tested, key=lambda name: -shares[list(model.schema.sources_of([name]))].sum())[:MOST_PANELS]
    return [(columns[name], tested[name], values[:, model.matrix_columns.index(name)]) for name in ranked]


def _signal_panels(model: CombinerModel, rows: Any) -> list[tuple[Column, Tested, Floats]]:
    columns: dict[Any, Column] = {column.name: column for column in model.context_columns}
    values: dict[Any, Floats] = {}
    if rows is not None:
        context = model.read_context(rows)
        values |= zip(columns, () if context is None else context.T, strict=True)
        values |= model.trace(model.read(rows), context).signals
    columns |= {signal: Column(signal_text(signal, model.schema)) for signal in model.signals}
    tested: dict[Any, Tested] = {key: {} for key in columns}
    for number, rule in enumerate(model.rules, 1):
        for gate in rule.gates:
            tested[gate.signal].setdefault(gate.set, []).append(number)
        for condition in rule.conditions:
            tested[condition.column].setdefault(condition.set, []).append(number)
    return [(column, tested[key], values.get(key, np.empty(0))) for key, column in columns.items()][:MOST_PANELS]


def plot_sets(model: Any, rows: Any = None, target: Any = None) -> Figure:
    """A panel for each of the main columns: the sets that rules test, marked with the rules' numbers, over the rows."""
    model = model_of(model)
    drawn = _rule_panels(model, rows) if isinstance(model, RuleModel) else _signal_panels(model, rows)
    classes = model.schema.classes
    by_class = rows is not None and target is not None and 0 < len(classes) <= len(COLOURS)
    truth = encode_target(target, model.schema) if by_class else None
    with panels(len(drawn), width=3.5, height=2.2) as (figure, grid):
        for axes, (column, tested, cells) in zip(grid, drawn, strict=True):
            groups = [cells] if truth is None else [cells[truth == code] for code in range(len(classes))]
            (_draw_categories if column.kind == "category" else _draw_numbers)(axes, column, tested, groups)
            axes.set_title(short(column.name, 24))
            if gaps := np.isnan(cells).sum():
                axes.set_xlabel(f"{gaps:,} missing", color=MUTED, size=8, loc="right", labelpad=1)
        if by_class:
            swatches = [Patch(color=colour(code), alpha=0.45, lw=0) for code in range(len(classes))]
            figure.legend(swatches, [f" {short(label, 16)}" for label in classes], loc="outside upper right", ncols=8)
    return figure


def plot_importances(model: Any, rows: Any = None) -> Figure:
    """A combiner needs rows; a rule model without them goes by its training rows."""
    importances = model_of(model).importances(rows)
    shown = importances[importances > 0].nlargest(_MOST_BARS)
    with panels(width=7.5, height=0.5 + 0.26 * max(len(shown), 2)) as (figure, (axes,)):
        bars = axes.barh(range(len(shown)), shown, color=colour(0))
        axes.bar_label(bars, [f"{share:.0%}" for share in shown], padding=3)
        axes.set_yticks(range(len(shown)), [short(name) for name in shown.index])
        axes.set(xticks=[], xmargin=0.12, title="Importance")
        axes.spines["bottom"].set_visible(False)
        axes.invert_yaxis()
    return figure
