"""Whom a combiner trusts, and where."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.export.plots.style import MUTED, colour, draw_matrix, panels, short
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import weight_vector
from rulewright.model.combiner_rules import Blend, Linear
from rulewright.model.storage import model_of
from rulewright.model.text.combiners import signal_text

_MOST_MODELS = 20
_MOST_LINES = 5
_MOST_SIGNALS = 6
_MOST_ROWS = 20_000


def _combiner(model: Any) -> CombinerModel:
    model = model_of(model)
    if not isinstance(model, CombinerModel):
        raise InputError("This plot is for a combiner.")
    return model


def _nominal_weights(blend: Blend | str, model: CombinerModel) -> Floats:
    """Any average is taken as a mean here."""
    if isinstance(blend, str):
        return 1.0 * (np.arange(len(model.members) + 1) == model.positions[blend])
    if isinstance(blend, Linear):
        return weight_vector(blend, model.positions)
    return np.mean([_nominal_weights(part, model) for part in blend.parts], axis=0)


def plot_blends(model: Any) -> Figure:
    """Each rule's weight on each model. The parts of a median or a quadratic mean are shown as equals."""
    model = _combiner(model)
    weights = np.array([_nominal_weights(rule.blend, model) for rule in model.rules])[:, : len(model.input_names)]
    shown = np.argsort(-np.abs(weights).sum(axis=0), kind="stable")[:_MOST_MODELS]
    weights, names = weights[:, shown], [short(model.input_names[position], 18) for position in shown]
    texts = np.where(weights, np.char.mod("%.2f", weights), "")
    with panels(width=min(10.5, 2 + 0.8 * len(names)), height=1.3 + 0.3 * model.n_rules) as (figure, (axes,)):
        rules = [f"rule {number + 1}" for number in range(model.n_rules)]
        draw_matrix(axes, weights / (np.abs(weights).max() or 1), texts, rules, names)
        axes.set_title("Each rule's weights")
    return figure


def plot_trust(model: Any, rows: Any) -> Figure:
    """The main models' mean weights along each signal that the rules test, or along the answer if they test none."""
    model = _combiner(model)
    predictions, context = model.read(rows), model.read_context(rows)
    sample = slice(None, None, 1 + len(predictions) // _MOST_ROWS)
    predictions, context = predictions[sample], None if context is None else context[sample]
    trace = model.trace(predictions, context)
    answered = ~np.isnan(trace.answers[:, 0])
    weights = model.model_weights(predictions, trace).mean(axis=1)[answered, : len(model.input_names)]
    shown = np.argsort(-np.abs(weights).sum(axis=0), kind="stable")[:_MOST_LINES]
    columns = zip(model.context_columns, () if context is None else context.T, strict=True)
    along = {column.name: cells for column, cells in columns if column.kind == "number"}
    along |= {signal_text(signal, model.schema): trace.signals[signal] for signal in model.signals}
    along = dict(list(along.items())[:_MOST_SIGNALS]) or {"the answer": trace.answers[:, -1]}
    with panels(len(along), height=2.8) as (figure, grid):
        for axes, (name, values) in zip(grid, along.items(), strict=True):
            values = values[answered]
            groups = [
                group for group in np.array_split(np.argsort(values)[: np.isfinite(values).sum()], 12) if len(group)
            ]
            centres = [np.median(values[group]) for group in groups]
            axes.axhline(0, color=MUTED, lw=0.6)
            lines = [
                axes.plot(centres, [weights[group, member].mean() for group in groups], ".-", color=colour(rank))[0]
                for rank, member in enumerate(shown)
            ]
            axes.set(xlabel=short(name, 40), ylabel="Mean weight")
        names = [f" {short(model.input_names[member], 18)}" for member in shown]
        figure.legend(lines, names, loc="outside upper center", ncols=min(2 * len(along), _MOST_LINES))
    return figure
