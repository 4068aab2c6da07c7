"""The page for a rule model or a combiner: its headline figures, and which sections it has."""

from typing import Any

import numpy as np

from rulewright.evaluation.held_out_text import flag_rates
from rulewright.evaluation.metrics import METRICS, Outcomes
from rulewright.evaluation.score_sheet import OVERALL, ScoreSheet, score
from rulewright.evaluation.scoring import training_overlap
from rulewright.evaluation.sheet_figures import Scored, figure_label, figure_text, headline_metrics, scored_for_sheet
from rulewright.export.plots.sets import MOST_CURVES, MOST_PANELS, plot_sets
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.text.combiners import method_text as combiner_method
from rulewright.model.text.declarations import OF_COMBINERS, declaration_lines
from rulewright.model.text.printing import method_text
from rulewright.model.text.words import counted, percent
from rulewright.report import combiners, rules, signing_off
from rulewright.report.page import Card, Page, Section


def _sets_sections(model: Model, rows: Any, target: Any) -> list[Section]:
    count = len(model.tested_columns if isinstance(model, RuleModel) else (*model.signals, *model.context_columns))
    text = "Each line shows how well a value fits a condition, from 0 to 1. The boxes hold rule numbers."
    text += " Behind the lines are the table's rows." * (rows is not None)
    text += f" A panel draws the first {MOST_CURVES} sets on its column." * (model.n_conditions > 2 * MOST_CURVES)
    text += f" These are {MOST_PANELS} of the {count} that the rules test." * (count > MOST_PANELS)
    return [Section("Fuzzy sets", text, plots={"The fuzzy sets": plot_sets(model, rows, target)})] if count else []


def _event_cards(model: Model, outcomes: Outcomes) -> list[Card]:
    positive, threshold = model.schema.positive_index, getattr(model, "threshold", None) or 0.5
    flagged, found, right = flag_rates(outcomes, positive)
    base_rate = percent(float(np.mean(outcomes.truth == positive)))
    shares = {
        f"flagged at a threshold of {100 * threshold:.4g}%": flagged,
        f"of {model.schema.target} = {model.schema.classes[positive]} found": found,
        f"of flags are right (base rate: {base_rate})": right,
    }
    return [Card(percent(share), label) for label, share in shares.items() if np.isfinite(share)]


def _quality_cards(model: Model, scored: Scored, sheet: ScoreSheet) -> list[Card]:
    truth, values, names = scored.outcomes.truth, sheet.metrics.xs(OVERALL)["value"], headline_metrics(model, scored)
    baselines = {}
    if model.schema.classes:
        baselines["accuracy"] = f" (largest class: {np.bincount(truth + 1).max() / len(truth):.1%})"
    elif model.schema.task == "regression" and not model.schema.exposure:
        baselines["rmse"] = f" (guessing the mean: {METRICS['rmse'].text(truth.std())})"
    further = [f"{name}_over_median" for name in names[: 1 + 2 * bool(model.schema.classes)]]
    further += ["at_or_below"] * (getattr(model, "quantile", None) is not None)
    further += ["observed_over_expected"] * bool(model.schema.exposure)
    shown = [name for name in (*names, *further) if np.isfinite(values.get(name, np.nan))]
    return [
        Card(f"{len(truth):,}", "row scored" if len(truth) == 1 else "rows scored"),
        *(Card(figure_text(name, values[name]), figure_label(name) + baselines.get(name, "")) for name in shown),
        *(_event_cards(model, scored.outcomes) if len(model.schema.classes) == 2 else ()),
    ]


def _add_small_print(section: Section, model: Model) -> None:
    """What the printout says beside its rules, or beside a combiner's table of weights."""
    printout = model.printout()
    tabled = not isinstance(model, RuleModel) and model.shares_missing
    settings = declaration_lines(model, OF_COMBINERS) if tabled else printout.settings
    section.code = "\n".join(line for line in settings if not line.startswith(("classes ", "blanks ")))
    section.definitions, section.footnote = printout.definitions, " ".join(printout.notes).replace("`", "")


def _own_sections(model: Model, rows: Any, target: Any, scored: Scored | None) -> tuple[list[Section], list[Section]]:
    """What the model is, which comes before the scores; and how it works, which comes after."""
    source = "the training rows" if rows is None else "this table"
    if not isinstance(model, RuleModel):
        first = [combiners.rules_section(model, rows, source), combiners.trust_section(model, rows)]
        first = first[model.shares_missing and model.n_rules == 1 and not model.rules[0].is_gated :]
        return first, [combiners.members_section(model, rows, scored), *_sets_sections(model, rows, target)]
    measured = model if rows is None else model.measured(rows, target)
    later = rules.importance_sections(model)
    if rows is not None:
        later += rules.effects_sections(model, rows, target) + rules.reasons_sections(model, rows)
    later += _sets_sections(model, rows, None if model.survival else target)
    return [rules.rules_section(measured, None if scored is None else scored.outcomes, source)], later


def model_page(model: Model, rows: Any, target: Any, by: Any = None) -> Page:
    sheet = None if rows is None else score(model, rows, target, by=by)
    scored = None if target is None else scored_for_sheet(model, rows, target)
    sections, later = _own_sections(model, rows, target, scored)
    _add_small_print(sections[0], model)
    cards = [
        Card(f"{model.n_rules:,}", f"rule{'s' * (model.n_rules != 1)}, {counted(model.n_conditions, 'condition')}")
    ]
    if isinstance(model, RuleModel):
        risk = f"Risk of {model.schema.target} = {model.schema.positive}" * (model.link == "odds")
        page = Page("model", risk or f"Rules for {model.schema.target}", method_text(model), cards, sections)
    else:
        page = Page("combiner", f"Rules for {model.schema.target}", combiner_method(model), cards, sections)
    if sheet is not None and scored is not None:
        page.cards += _quality_cards(model, scored, sheet)
        page.sections += [*signing_off.score_sections(model, sheet, scored), signing_off.errors_section(model, scored)]
    elif rows is not None:
        page.summary += f" The table has no values of {model.schema.target!r}, so the answers are not scored."
    page.sections += signing_off.bounds_sections(model, rows, scored)
    page.sections += signing_off.scorecard_sections(model, rows, scored)
    if sheet is not None:
        page.sections += signing_off.drift_sections(model, sheet)
        page.overlap, page.warning = training_overlap(model, rows), signing_off.drift_warning(sheet)
    page.sections += later
    return page
