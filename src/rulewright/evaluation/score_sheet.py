"""A model on one table: its metrics with intervals, overall and by group, and how far the rows have drifted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.data.dataset import sample_weights
from rulewright.errors import InputError, option
from rulewright.evaluation.drift import MODERATE, SCORE, drift_of
from rulewright.evaluation.intervals import Estimate
from rulewright.evaluation.scoring import by_task, quantile_tasks, training_overlap
from rulewright.evaluation.sheet_figures import (
    figure_label,
    figure_text,
    figures_of,
    fitting_metrics,
    has_expectation,
    scored_for_sheet,
)
from rulewright.model.inputs.cells import category_text, is_gap
from rulewright.model.inputs.frames import frame_of
from rulewright.model.storage import Model, model_of
from rulewright.model.text.words import aligned_lines, counted, name_text, quoted

OVERALL = "(all)"
_MOST_GROUPS = 200
_WIDEST_ALIGNED = 70


@dataclass(frozen=True, eq=False, repr=False)
class ScoreSheet:
    """What `score` found. Printing it shows all of it.

    Attributes
    ----------
    metrics : pandas.DataFrame
        By `group` and `metric`: the `value`, its 95% interval from `lower` to `upper`, and the group's `rows`. The
        group of all rows is "(all)". What the rows cannot tell is NaN. Without a target it has only `expected`.
    drift : pandas.DataFrame
        For "(score)" and each column or model in use: `psi`, `missing_then`, `missing_now`, the share of values
        `far_outside` the training range, and the `drift`: "none", "moderate" or "large".
    coverage : pandas.DataFrame
        For each rule: `conditions`, `coverage_then`, `coverage_now` and `drift`.
    overlap : str
        Whether these rows were trained on.
    """

    metrics: pd.DataFrame
    drift: pd.DataFrame = field(default_factory=pd.DataFrame)
    coverage: pd.DataFrame = field(default_factory=pd.DataFrame)
    overlap: str = ""

    def to_frame(self) -> pd.DataFrame:
        """List every figure.

        Returns
        -------
        pandas.DataFrame
            A line for each: its `figure`, what it is `of` (a group, a column or a rule's number), and its `value`,
            with `lower`, `upper` and `rows` for a metric, and `then` and `drift` where they apply.
        """
        lines: list[Any] = (
            self.metrics.reset_index().rename(columns={"metric": "figure", "group": "of"}).to_dict("records")
        )
        for name, line in self.drift.iterrows():
            lines.append({"figure": "psi", "of": name, "value": line["psi"], "drift": line["drift"]})
        for number, line in self.coverage.iterrows():
            figures = {"value": line["coverage_now"], "then": line["coverage_then"], "drift": line["drift"]}
            lines.append({"figure": "coverage", "of": str(number), **figures})
        return pd.DataFrame(lines, columns=["figure", "of", "value", "lower", "upper", "rows", "then", "drift"])

    def __repr__(self) -> str:
        parts = [[self.overlap], *_metric_lines(self.metrics), _drift_lines(self.drift), _coverage_lines(self.coverage)]
        return "\n\n".join(filter(None, map("\n".join, parts)))


def metric_table(figures: Any) -> list[list[str]]:
    """For one group's lines of `metrics`: each figure's name, value and interval."""
    table = []
    for name, (value, lower, upper, _) in zip(figures.index, figures.to_numpy().tolist(), strict=True):
        interval = "" if np.isnan(lower) else f"{figure_text(name, lower)} to {figure_text(name, upper)}"
        table.append([f"  {figure_label(name)}", figure_text(name, value), interval])
    return table


def _group_text(group: str) -> str:
    return group if group.isprintable() else quoted(group)


def _metric_lines(metrics: pd.DataFrame) -> Iterator[list[str]]:
    for group in metrics.index.unique("group") if len(metrics) else ():
        frame = metrics.xs(group)
        title = f"{'All' if group == OVERALL else _group_text(group)}: {counted(int(frame['rows'].iloc[0]), 'row')}"
        yield aligned_lines([[title, "", "95% interval" * bool(frame["lower"].notna().any())], *metric_table(frame)], 1)


def drift_table(drift: pd.DataFrame) -> list[list[str]]:
    table = [["Since training", "PSI", "Missing then", "now", "Far outside", "Drift"]]
    for name, (index, *shares, word) in zip(drift.index, drift.to_numpy().tolist(), strict=True):
        title = "the score" if name == SCORE else name_text(name)
        word = word if word != "none" else "chance" * (index > MODERATE)
        table.append([f"  {title}", f"{index:.3f}", *(f"{share:.0%}" for share in shares), word])
    return table


def _drift_lines(drift: pd.DataFrame) -> list[str]:
    if drift.empty:
        return ["Drift is not measured: the model holds no figures of its training columns."]
    return aligned_lines(drift_table(drift), 1)


def _coverage_lines(coverage: pd.DataFrame) -> list[str]:
    table = [["Rule", "", "Covered then", "now", "Drift"]]
    for number, (premise, then, now, word) in zip(coverage.index, coverage.to_numpy().tolist(), strict=True):
        shares = ["" if np.isnan(then) else f"{then:.1%}", f"{now:.1%}"]
        table.append([f"  {number}", premise, *shares, word * (word in ("moderate", "large"))])
    return aligned_lines(table, 2, _WIDEST_ALIGNED) if len(coverage) else []


def _groups(by: Any, n_rows: int) -> dict[str, Any]:
    """Each group's rows, in the order of its values."""
    groups: dict[str, Any] = {OVERALL: np.ones(n_rows, bool)}
    if by is None:
        return groups
    if np.shape(by) != (n_rows,):
        raise InputError(f"Give {option('by')} one value for each of the {n_rows:,} rows.")
    codes, values = pd.factorize(pd.Series(by), use_na_sentinel=False)
    if len(values) > _MOST_GROUPS:
        raise InputError(f"{option('by')} has {len(values):,} values, and at most {_MOST_GROUPS} groups are scored.")
    names = np.array(["(missing)" if pd.isna(each) or is_gap(each) else category_text(each).strip() for each in values])
    numbers = pd.to_numeric(pd.Series(names), errors="coerce")
    for name in names[np.lexsort((names, numbers))].tolist():
        groups[f'"{name}"' if name == OVERALL else name] = (names == name)[codes]
    return groups


def _expectations(model: Model, rows: Any, groups: dict[str, Any], weights: Floats) -> Iterator[tuple[Any, ...]]:
    """All that there is to say without a target."""
    if not has_expectation(model.schema) or quantile_tasks(model, rows) is not None:
        return
    classes = model.schema.classes
    expected = model.predict_proba(rows)[:, model.schema.positive_index] if classes else model.predict(rows)
    for group, members in groups.items():
        if (kept := members & (weights > 0) & ~np.isnan(expected)).any():
            yield group, "expected", *Estimate(float(np.average(expected[kept], weights=weights[kept]))), kept.sum()


def _estimates(
    model: Model, rows: Any, target: Any, groups: dict[str, Any], weights: Floats, chosen: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    scored = scored_for_sheet(model, rows, target)
    outcomes = scored.outcomes._replace(weights=scored.outcomes.weights * weights[scored.rows])
    scored, names = scored._replace(outcomes=outcomes), chosen or fitting_metrics(model, scored)
    for group, members in groups.items():
        if (kept := members[scored.rows] & (outcomes.weights > 0)).any():
            for name, figure in figures_of(model, names, scored.take(kept)).items():
                yield group, name, *figure, kept.sum()


def score(
    model: Any, rows: Any, target: Any = None, *, by: Any = None, sample_weight: Any = None, metric: Any = ()
) -> ScoreSheet:
    """Score a model on a table, and measure how far the table has drifted from the training rows.

    Parameters
    ----------
    model : RuleModel, CombinerModel, fitted estimator, str or path-like
        The model, or its file.
    rows : data frame, mapping or array-like
        As for `predict`, with any column of exposures or events that the model was learned with. Forecasts in long
        form have the target, groups and weights beside each line.
    target : array-like of shape (n_rows,), optional
        The true answers. Rows without one count for drift only.
    by : array-like of shape (n_rows,), optional
        A group for each row. Each group is scored as well.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts in the metrics.
    metric : str or sequence of str, optional
        The metrics to take, in place of all that fit the model. Calibration and KS are always there.

    Returns
    -------
    ScoreSheet
        The frames `metrics`, `drift` and `coverage`.
    """
    loaded, chosen = model_of(model), [metric] if isinstance(metric, str) else metric
    rows, target, by, sample_weight = by_task(loaded, rows, target, by, sample_weight)
    if not (n_rows := frame_of(rows).n_rows):
        raise InputError("The table is empty: it has no rows.")
    groups, weights = _groups(by, n_rows), sample_weights(sample_weight, n_rows)
    if target is None:
        if chosen:
            raise InputError(f"A metric needs the true values of {loaded.schema.target!r}.")
        lines, overlap = _expectations(loaded, rows, groups, weights), ""
    else:
        _, verdict, reason = training_overlap(loaded, rows)
        lines, overlap = _estimates(loaded, rows, target, groups, weights, chosen), f"{verdict} {reason}"
    titles = ["group", "metric", *Estimate._fields, "rows"]
    metrics = pd.DataFrame(list(lines), columns=titles).set_index(titles[:2])
    return ScoreSheet(metrics, *drift_of(loaded, rows), overlap)
