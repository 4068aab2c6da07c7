"""The sections of a model's page that its approver asks for: scores with intervals, effects, and drift."""

from typing import Any

import numpy as np

from rulewright.evaluation.score_sheet import OVERALL, drift_table, metric_table, score
from rulewright.export.plots.effects import MOST_EFFECTS, has_effects, plot_effects
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.report.page import Cell, Section, Table


def _table(headings: list[str], lines: list[list[str]]) -> Table:
    return Table(headings, [[Cell(text.strip()) for text in line] for line in lines])


def effects_sections(model: Model, rows: Any, target: Any) -> list[Section]:
    if rows is None or not isinstance(model, RuleModel) or not has_effects(model):
        return []
    text = "The line is the answer for a typical row as one column alone varies. The dots are the table's own rows, "
    text += "whose other columns vary too: where the rings miss the observed dots, the model is off."
    text += f" These are the {MOST_EFFECTS} that matter most." * (len(model.tested_columns) > MOST_EFFECTS)
    return [Section("What each column does", text, plots={"Effect curves": plot_effects(model, rows, target)})]


def score_sections(model: Model, rows: Any, target: Any) -> list[Section]:
    if rows is None or (target is None and not isinstance(model, RuleModel)):
        return []
    sheet, sections = score(model, rows, target), []
    if target is not None:
        table = _table(["Figure", "Value", "95% interval"], metric_table(sheet.metrics.xs(OVERALL)))
        sections.append(Section("Scores", table=table))
    if len(sheet.drift):
        headings, *lines = drift_table(sheet.drift)
        moved = sheet.coverage[np.isin(sheet.coverage["drift"], ("moderate", "large"))]
        changes = zip(moved.index, moved["coverage_then"], moved["coverage_now"], strict=True)
        footnote = " ".join(f"Rule {number} covered {then:.0%}, and now {now:.0%}." for number, then, now in changes)
        text = "How far these rows are from the training rows. A stability index (PSI) above 0.1 is worth a look."
        sections.append(Section("Drift", text, _table(headings, lines), footnote=footnote))
    return sections
