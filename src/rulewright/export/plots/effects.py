"""What each column does to the answer, beside what happened."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError
from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.scoring import scored_rows
from rulewright.evaluation.sheet_figures import loss_of
from rulewright.export.plots.style import INK, binned_means, colour, panels, short
from rulewright.model.explaining.reasons import squared_shares
from rulewright.model.explaining.shares import lone_scores, typical_fits
from rulewright.model.inference import class_scores
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import UNSEEN, Column, Schema
from rulewright.model.storage import model_of

MOST_EFFECTS = 9
_BINS, _MOST_CATEGORIES, _POINTS = 10, 8, 200
_LABELS = ("A typical row with this value", "Predicted, by bin", "Observed, by bin")


def has_effects(model: Any) -> bool:
    return isinstance(model, RuleModel) and bool(model.tested_columns)


def _by_bin(bins: Any, weights: Floats, level: float | None, *series: Floats) -> list[Floats]:
    """Each one's mean. The last two are the predictions and the truths.

    For a model of the quantile `level`, the last is where the predictions would have to be to hold that share below.
    """
    means = binned_means(bins, weights, *series)
    if level is not None:
        errors = series[-1] - series[-2]
        means[-1] = means[-2] + [np.quantile(errors[bins == each], level) for each in np.unique(bins)]
    return means


def _draw_bins(axes: Axes, places: Any, predicted: Floats, observed: Floats) -> None:
    axes.plot(places, predicted, "o", ms=6, mfc="none", color=colour(1), label=_LABELS[1])
    if not np.isnan(observed).all():
        axes.plot(places, observed, "o", ms=3.5, color=INK, label=_LABELS[2])


def _draw_numbers(
    axes: Axes, column: Column, cells: Floats, weights: Floats, series: Floats, level: float | None
) -> None:
    """The curve leaves out the last hundredth at each end, where a few values would take most of the axis."""
    known = np.flatnonzero(np.isfinite(cells))
    if not len(known):
        return
    order = known[np.argsort(cells[known])]
    curve = order[np.linspace(len(order) // 100, len(order) - 1 - len(order) // 100, _POINTS).astype(np.intp)]
    bins = cells[order[len(order) * np.arange(1, _BINS) // _BINS]].searchsorted(cells[order])
    inside = cells[order].clip(cells[curve[0]], cells[curve[-1]])
    places, predicted, observed = _by_bin(bins, weights[order], level, inside, *series[1:, order])
    along = [cells[curve], places]
    if column.kind == "date":
        along = [np.round(days * 86_400).astype("datetime64[s]") for days in along]
        axes.tick_params(axis="x", labelrotation=35)
    else:
        axes.locator_params(axis="x", nbins=5)
    axes.plot(along[0], series[0, curve], color=colour(0), label=_LABELS[0])
    _draw_bins(axes, along[1], predicted, observed)


def _draw_categories(
    axes: Axes, column: Column, cells: Floats, weights: Floats, series: Floats, level: float | None
) -> None:
    """The commonest ones."""
    names = [*column.categories, "(missing)", "(other)"]
    codes = np.where(np.isnan(cells), UNSEEN - 1, cells).astype(np.intp) % len(names)
    shown = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: min(_MOST_CATEGORIES, len(set(codes.tolist())))])
    kept = np.isin(codes, shown)
    effect, predicted, observed = _by_bin(codes[kept], weights[kept], level, *series[:, kept])
    axes.plot(effect, "_", ms=16, mew=2, color=colour(0), label=_LABELS[0])
    _draw_bins(axes, range(len(shown)), predicted, observed)
    axes.set_xticks(range(len(shown)), [short(names[code], 14) for code in shown], rotation=35, ha="right")
    axes.set_xlim(-0.5, len(shown) - 0.5)


def _observed(model: RuleModel, outcomes: Outcomes) -> tuple[Floats, Floats]:
    """What happened, laid out as the (rows, outputs) answers are, and the rows' weights."""
    truth, weights = outcomes.truth, outcomes.weights
    if model.survival:
        # A hazard ratio is a rate of events, whose exposure is the baseline's cumulative hazard.
        longest = model.survival[-1][0]
        exposure = np.maximum(model.baseline_hazards(truth["time"].clip(0, longest)), 1e-9)
        return ((truth["event"] & (truth["time"] <= longest)) / exposure)[:, None], weights * exposure
    classes = model.schema.classes
    return truth[:, None] == np.arange(len(classes)) if classes else truth[:, None], weights


def _measure(schema: Schema, effects: Floats) -> tuple[Floats, str]:
    """What each output counts in the figure that is drawn, and its name.

    Of more than two classes it is the one that the column moves most.
    """
    if len(schema.grades) > 2:
        return np.array(schema.ranks, np.float64), "Mean grade"
    if count := len(schema.classes):
        shown = schema.positive_index if count == 2 else int(effects.std(axis=0).argmax())
        return np.eye(count)[shown], f"Share that is {short(schema.classes[shown], 16)}"
    if schema.exposure:
        return np.ones(1), f"{short(schema.target, 12)} per {short(schema.exposure, 12)}"
    return np.ones(1), "Hazard ratio" if schema.task == "survival" else short(schema.target)


def plot_effects(model: Any, rows: Any, target: Any = None) -> Figure:
    """For the columns that matter most: the answer for a typical row as that column alone varies, and the rows' mean
    prediction and outcome in each tenth or category."""
    model = model_of(model)
    if not has_effects(model):
        raise InputError("Effects are for a rule model that tests a column.")
    schema, values, inverse = model.schema, model.read(rows), model.link_function.inverse
    typical = typical_fits(model, None if model.summary else rows)
    observed, weights = np.full((len(values), schema.n_outputs), np.nan), np.ones(len(values))
    if target is not None:
        outcomes, kept = scored_rows(model, rows, target)
        if schema.grades:  # One that the model does not know has no place among them.
            kept[kept], outcomes = outcomes.truth >= 0, outcomes.take(outcomes.truth >= 0)
        values, (observed, weights) = read_only(values[kept]), _observed(model, outcomes)
    predicted = inverse(class_scores(model.packed, values))
    players = np.argsort(-squared_shares(model, values, typical), kind="stable")[:MOST_EFFECTS]
    with panels(len(players), width=3.5, height=2.7) as (figure, all_axes):
        for axes, player in zip(all_axes, players, strict=True):
            column = schema.by_name()[model.tested_columns[player]]
            effects = inverse(lone_scores(model, values, typical, column.name))
            counts, unit = _measure(schema, effects)
            series = np.array([each @ counts for each in (effects, predicted, observed)])
            draw = _draw_categories if column.kind == "category" else _draw_numbers
            cells = values[:, model.matrix_columns.index(column.name)]
            draw(axes, column, cells, weights, series, loss_of(model).level)
            axes.set(title=short(column.name), ylabel=unit)
            if len(schema.grades) > 2:
                step = -(-len(schema.grades) // _MOST_CATEGORIES)
                axes.set_yticks(range(0, len(schema.grades), step), [short(each, 10) for each in schema.grades[::step]])
        figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=min(len(players), 3))
    return figure
