"""The sections of a model's page that its approver asks for: scores, errors, bounds, the scorecard and drift."""

from itertools import pairwise
from math import ceil, floor
from typing import Any

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.evaluation.drift import SCORE
from rulewright.evaluation.metrics import METRICS
from rulewright.evaluation.score_sheet import OVERALL, ScoreSheet, drift_table, metric_table
from rulewright.evaluation.sheet_figures import CHECKED_LEVEL, Scored, checked_bounds, figure_label, headline_metrics
from rulewright.export.plots.quality import (
    calibration_figure,
    confusion_figure,
    means_figure,
    quantiles_figure,
    residuals_figure,
    roc_figure,
    survival_figure,
)
from rulewright.export.scorecard import Scale, cut_off, has_scorecard, scale_text, score_range, whole_points
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.summaries.bands import exposures
from rulewright.model.text.words import percent
from rulewright.report.page import Cell, Section, Table, share_cell

_BY_GROUP = ("observed", "observed_over_expected", "calibration_slope", "at_or_below", "within_interval")
_BANDS, _MOST_SCORE_BANDS, _MOST_DRIFTS, _MOST_NAMED = 5, 12, 8, 4
# Bands of scores stop at these log odds, a risk of about 1 in 400 either way.
_SUREST = 6.0
_FLAGS = ("moderate", "large")


def _group_table(metrics: pd.DataFrame, leading: list[str]) -> Table:
    """A line for each group, with the few figures that it is judged by."""
    present = set(metrics.index.unique("metric"))
    names = [name for name in (*leading, f"{leading[0]}_over_median", *_BY_GROUP) if name in present]
    lines = []
    for group in metrics.index.unique("group"):
        figures: Any = metrics.xs(group)
        cells = (Cell(value, aside=interval) for _, value, interval in metric_table(figures.reindex(names)))
        lines.append([Cell("All" if group == OVERALL else group), Cell(f"{figures['rows'].iloc[0]:,}"), *cells])
    labels = map(figure_label, names)
    return Table(["Group", "Rows", *(label[0].upper() + label[1:] for label in labels)], lines)


def score_sections(model: Model, sheet: ScoreSheet, scored: Scored) -> list[Section]:
    lines = [[Cell(text.strip()) for text in line] for line in metric_table(sheet.metrics.xs(OVERALL))]
    sections = [Section("Scores", table=Table(["Figure", "Value", "95% interval"], lines))]
    if len(sheet.metrics.index.unique("group")) > 1:
        table = _group_table(sheet.metrics, headline_metrics(model, scored)[:2])
        sections.append(Section("By group", "Below each figure is its 95% interval.", table))
    return sections


def errors_section(model: Model, scored: Scored) -> Section:
    outcomes, schema = scored.outcomes, model.schema
    if isinstance(model, RuleModel) and model.survival:
        text = "The rows in thirds by risk: what happened, by Kaplan and Meier's estimate, and what the model says."
        return Section("Survival", text, plots={"Survival by risk": survival_figure(outcomes, model)})
    if scored.levels is not None:
        text = "A quantile is right when that share of the truths lies at or below it, as on the dashed line."
        return Section("Calibration", text, plots={"Calibration": quantiles_figure(outcomes, scored.levels)})
    if schema.exposure:
        text = f"Each dot is a tenth of the {schema.exposure}, by predicted rate. On the dashed line the rate is right."
        return Section("Calibration", text, plots={"Calibration": means_figure(outcomes)})
    if not (classes := schema.classes):
        return Section("Errors", plots={"Residuals": residuals_figure(outcomes)})
    plots = {"Calibration": calibration_figure(outcomes, classes, schema.positive_index)}
    text = "In the calibration, a dot's area shows its rows, and on the dashed line the probabilities are right."
    if len(classes) == 2 and np.ptp(outcomes.truth):
        plots["ROC"] = roc_figure(outcomes, classes, schema.positive_index)
        text += " The dot on the ROC curve is the model's threshold."
    plots["Confusion"] = confusion_figure(outcomes, classes, schema.grades)
    return Section("Right and wrong", text, plots=plots)


def bounds_sections(model: Model, rows: Any, scored: Scored | None) -> list[Section]:
    """By fifths of the rows' predictions, or without rows by the model's own bands of held-out errors."""
    if model.bands is None:
        return []
    expected = np.array(model.bands.centres) if rows is None else model.predict(rows) * exposures(model.schema, rows)
    expected = expected[np.isfinite(expected)] if scored is None else expected[scored.rows]
    if not len(expected) or checked_bounds(model, expected) is None:
        return []
    within, text, lines = None if scored is None else scored.within, METRICS["mae"].text, []
    fifths = np.quantile(expected, np.arange(1, _BANDS) / _BANDS).searchsorted(expected)
    for fifth in np.unique(fifths):
        middle = np.median(expected[fifths == fifth], keepdims=True)
        bounds = " to ".join(map(text, model.bands.bounds(middle, CHECKED_LEVEL)[0]))
        held = None if within is None else float(within[fifths == fifth].mean())
        lines.append([Cell(text(middle[0])), Cell(bounds), share_cell(held)])
    words = f"The bounds come from held-out errors, and are meant to hold for {CHECKED_LEVEL:.0%} of rows."
    words += "" if within is None else f" Here they hold for {percent(float(within.mean()))}."
    words += " Each line is the middle of a fifth of the rows, by prediction." * (rows is not None)
    words += " Bounds on counts are whole, so where counts are small they hold more often." * model.bands.counts
    headings = ["Expected" if model.schema.exposure else "Prediction", f"{CHECKED_LEVEL:.0%} bounds", "Truths within"]
    return [Section("Prediction intervals", words, Table(headings, lines).filled())]


def _risk_lines(scale: Scale, scores: Floats, counted: bool, events: Any) -> list[list[Cell]]:
    """Bands of scores that double or quadruple the odds. The outer ones are open."""
    low, high = np.clip(np.quantile(scores, [0.01, 0.99]), scale.points(_SUREST), scale.points(-_SUREST))
    step = scale.pdo * ceil(max(high - low, 1) / scale.pdo / _MOST_SCORE_BANDS)
    cuts = step * np.arange(floor(low / step) + 1, max(ceil(high / step), floor(low / step) + 2))
    bands, risks, lines = cuts.searchsorted(scores, "right"), [percent(scale.risk(cut)) for cut in cuts], []
    names = [f"under {cuts[0]:g}", *(f"{a:g} to {b:g}" for a, b in pairwise(cuts)), f"from {cuts[-1]:g}"]
    stated = [f"over {risks[0]}", *map(" to ".join, pairwise(risks)), f"up to {risks[-1]}"]
    for band, texts in enumerate(zip(names, stated, strict=True)):
        own = bands == band
        seen = "" if events is None or not own.any() else percent(float(events[own].mean()))
        lines.append([*map(Cell, (*texts, f"{own.sum():,}" * counted, seen))])
    return lines


def scorecard_sections(model: Model, rows: Any, scored: Scored | None) -> list[Section]:
    if not (isinstance(model, RuleModel) and has_scorecard(model) and model.rules):
        return []
    scale, positive = Scale(), model.schema.positive_index
    (start, *points), slack = whole_points(model, scale)
    scores = np.array(score_range(start, points), float)
    if rows is not None:
        totals = model.scores(rows)[slice(None) if scored is None else scored.rows]
        scores = scale.points(0) - scale.unit * (totals[:, positive] - totals[:, 1 - positive])
    lines = _risk_lines(scale, scores, rows is not None, None if scored is None else scored.outcomes.truth == positive)
    text = "A row's score is the start, plus each rule's points times its fit. The model predicts "
    text += f"{model.schema.target} = {model.schema.classes[positive]} below {cut_off(model, scale):.1f} points. "
    text += f"{scale_text(scale)} Whole points move a score by at most {slack}."
    return [Section("Scorecard", text, Table(["Score", "Risk", "Rows", "Observed"], lines).filled())]


def drift_warning(sheet: ScoreSheet) -> str:
    large = sheet.drift[sheet.drift["drift"] == "large"].sort_values("psi", ascending=False, kind="stable").index
    names = ", ".join("the score" if name == SCORE else name for name in large[:_MOST_NAMED])
    names += f" and {len(large) - _MOST_NAMED} more" * (len(large) > _MOST_NAMED)
    return f"These rows have drifted far from the training rows, in {names}." * bool(len(large))


def _drift_table(drift: pd.DataFrame) -> Table:
    """What is nothing in every line has no column."""
    gappy, far = ((drift[names].to_numpy() > 0.005).any() for names in (["missing_then", "missing_now"], "far_outside"))
    lines = [
        [
            *map(Cell, (name.strip(), index)),
            Cell(word or "none", alarm=word in _FLAGS),
            *map(Cell, (f"{then} → {now}" if gappy else "", outside if far else "")),
        ]
        for name, index, then, now, outside, word in drift_table(drift)[1:]
    ]
    return Table(["Of", "PSI", "Drift", "Missing, then → now", "Far outside the range"], lines).filled()


def drift_sections(model: Model, sheet: ScoreSheet) -> list[Section]:
    if sheet.drift.empty:
        return []
    drift = sheet.drift.sort_values("psi", ascending=False, kind="stable")
    shown = drift["drift"].isin(_FLAGS) | (drift.index == SCORE) | (np.arange(len(drift)) < _MOST_DRIFTS)
    moved = sheet.coverage[sheet.coverage["drift"].isin(_FLAGS)]
    changes = zip(moved.index, moved["coverage_then"], moved["coverage_now"], strict=True)
    notes = ["The others have not drifted."] * (not shown.all())
    notes += [f"Rule {number} covered {then:.0%}, and now {now:.0%}." for number, then, now in changes]
    text = "How far these rows are from the training rows. A stability index (PSI) above 0.1 is worth a look, "
    text += "unless chance gives as much with so few rows."
    text += " A model is watched by where it stands among the others." * (not isinstance(model, RuleModel))
    return [Section("Drift", text, _drift_table(drift[shown]), footnote=" ".join(notes))]
