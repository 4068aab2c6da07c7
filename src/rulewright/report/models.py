"""The page for a rule model or a combiner."""

import re
from typing import Any

import numpy as np

from rulewright.evaluation.figures import flags, percent
from rulewright.evaluation.metrics import METRICS, Outcomes, headlines, metric_for
from rulewright.evaluation.scoring import outcomes_of, scored, training_overlap
from rulewright.export.plots.quality import (
    calibration_figure,
    confusion_figure,
    residuals_figure,
    roc_figure,
    survival_figure,
)
from rulewright.export.plots.sets import MOST_CURVES, MOST_PANELS, plot_importances, plot_sets
from rulewright.export.plots.style import colour
from rulewright.export.plots.trust import plot_blends, plot_trust
from rulewright.learning.training import Loss
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import medians, with_median
from rulewright.model.encoding import encode_target
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.text.combiners import blend_text, gates_text, premise_parts
from rulewright.model.text.combiners import method_text as combiner_method
from rulewright.model.text.conditions import predicate_text
from rulewright.model.text.printing import method_text, outcome_text, single_weight
from rulewright.report.page import Card, Cell, Page, Section, Table
from rulewright.report.signing_off import effects_sections, score_sections


def _share(share: float | None) -> Cell:
    return Cell("") if share is None else Cell(f"{share:.1%}" if share < 0.01 else f"{share:.0%}", share)


def _without_blank_columns(table: Table) -> Table:
    kept = [at for at in range(len(table.headings)) if any(row[at].text or row[at].conditions for row in table.rows)]
    return Table([table.headings[at] for at in kept], [[row[at] for at in kept] for row in table.rows])


def _rules_table(model: RuleModel) -> Table:
    columns, rows = model.schema.by_name(), []
    largest = np.abs(model.packed.weights).max(initial=0) or 1
    for number, rule in enumerate(model.rules, 1):
        conditions = tuple((each.column, predicate_text(each, columns[each.column])) for each in rule.conditions)
        main = int(np.argmax(rule.weights))
        lowers = single_weight(model, rule.weights) < 0
        shade = colour(main if model.schema.classes and not model.link_function.subject else lowers)
        outcome = Cell(outcome_text(model, rule.weights), abs(rule.weights[main]) / largest, shade)
        premise = Cell("always", conditions=conditions)
        rows.append([Cell(str(number)), premise, outcome, _share(rule.coverage), _share(rule.precision)])
    adding = model.inference == "add"
    base = [Cell(text) for text in ("", "always" if adding else "otherwise", outcome_text(model, model.base), "", "")]
    rows = rows if model.link_function.subject else [base, *rows] if adding else [*rows, base]
    return Table(["Rule", "If", "Then", "Coverage", "Precision"], rows)


def _base_rates(model: RuleModel, outcomes: Outcomes) -> str:
    """What each precision is to be held against."""
    favoured = np.unique(model.packed.weights.argmax(axis=1)).tolist()
    shares = [
        f"{percent(float(np.mean(outcomes.truth == code)))} are {model.schema.classes[code]}" for code in favoured
    ]
    return f" Of all these rows, {', '.join(shares)}." * bool(shares)


def _unbroken(blend: str) -> str:
    """A line may break before a term's sign, but not within the term."""
    return re.sub(r"(?<=[-+×]) | (?=×)", "\N{NO-BREAK SPACE}", blend)


def _blends_table(model: CombinerModel, rows: Any) -> Table:
    shares = [rule.coverage for rule in model.rules]
    if rows is not None:
        measured = model.trace(model.read(rows), model.read_context(rows)).shares
        shares = (np.nansum(measured, axis=1) / max(1, np.isfinite(measured[0]).sum())).tolist()
    lines, weighed = [], any(rule.certainty != 1 for rule in model.rules)
    for number, (rule, share) in enumerate(zip(model.rules, shares, strict=True), 1):
        gates = tuple(premise_parts(rule, model.schema))
        blend, certainty = blend_text(rule.blend, model.schema), f"{rule.certainty:g}" if weighed else ""
        lines.append(
            [
                Cell(str(number)),
                Cell(gates_text(rule, model.schema), conditions=gates),
                Cell(_unbroken(blend)),
                Cell(certainty),
                _share(share),
            ]
        )
    return Table(["Rule", "If", "Then", "Certainty", "Mean share"], lines)


def _members_section(model: CombinerModel, rows: Any, target: Any) -> Section:
    importances: Any = dict.fromkeys(model.input_names) if rows is None else model.importances(rows).to_dict()
    losses, metric = dict.fromkeys(model.input_names, ""), METRICS["log_loss" if model.schema.classes else "rmse"]
    if target is not None:
        truth, predictions = encode_target(target, model.schema), model.read(rows)
        predictions = with_median(predictions, medians(predictions))
        alone = {name: scored(truth, predictions[:, :, at]) for at, name in enumerate(model.input_names)}
        losses |= {name: metric.text(metric.score(each)) for name, each in alone.items() if len(each.truth)}
    roles = model.roles
    lines = []
    for name, share in importances.items():
        weight = Cell(f"{share:.0%}, subtracted") if share and share < 0 else _share(share)
        lines.append([Cell(name), Cell(roles.get(name, "")), weight, Cell(losses[name])])
    headings = ["Model", "Role", "Share of the weight", f"Its own {metric.label}"]
    return Section(
        "The models",
        "A contributor is part of a blend, and a selector helps to choose among the rules.",
        _without_blank_columns(Table(headings, lines)),
        footnote=f"Not needed: {', '.join(model.dropped)}." if model.dropped else "",
    )


def _combiner_sections(model: CombinerModel, rows: Any, target: Any) -> list[Section]:
    plots = {"Each rule's weight on each model": plot_blends(model)}
    if rows is not None:
        plots["The models' mean weights along each signal"] = plot_trust(model, rows)
    text = "Where several rules fit a row, their weights are mixed in proportion to their strengths."
    text += " The lines follow the models with the most weight along what the rules test." * (rows is not None)
    return [Section("Whom it trusts where", text, plots=plots), _members_section(model, rows, target)]


def _sets_section(model: Model, rows: Any, target: Any) -> list[Section]:
    count = len(model.tested_columns if isinstance(model, RuleModel) else (*model.signals, *model.context_columns))
    text = "Each line shows how well a value fits a condition, from 0 to 1. The boxes hold rule numbers."
    text += " Behind the lines are the table's rows." * (rows is not None)
    text += f" A panel draws the first {MOST_CURVES} sets on its column." * (model.n_conditions > 2 * MOST_CURVES)
    text += f" These are {MOST_PANELS} of the {count} that the rules test." * (count > MOST_PANELS)
    return [Section("Fuzzy sets", text, plots={"The fuzzy sets": plot_sets(model, rows, target)})] if count else []


def _quality_cards(model: Model, outcomes: Outcomes) -> list[Card]:
    cards = [Card(f"{len(outcomes.truth):,}", "row scored" if len(outcomes.truth) == 1 else "rows scored")]
    truth = outcomes.truth
    loss = Loss(model.loss or "auto", model.quantile) if isinstance(model, RuleModel) else Loss()
    if model.schema.task == "survival" or loss.name != "auto":
        baselines, names = {}, list(headlines(model.schema, loss))
    elif model.schema.classes:
        baselines = {"accuracy": f" (largest class: {np.bincount(truth + 1).max() / len(truth):.1%})"}
        names = ["accuracy", "balanced_accuracy", "log_loss", *["auc"] * (len(model.schema.classes) == 2)]
    else:
        baselines = {"rmse": f" (the mean: {METRICS['rmse'].text(truth.std())})"}
        names = ["rmse", "mae", "r2"] if truth.std() else ["rmse", "mae"]
    metrics = [metric_for(name, model.schema, loss) for name in names]
    cards += [Card(m.text(m.score(outcomes)), m.label + baselines.get(m.name, "")) for m in metrics]
    if isinstance(model, RuleModel) and model.threshold is not None:
        flagged, found, _ = flags(outcomes, model.schema.positive_index)
        cards.append(Card(percent(flagged), f"flagged at a threshold of {100 * model.threshold:.4g}%"))
        cards += [Card(percent(found), f"of {model.schema.positive} found")] * bool(np.isfinite(found))
    return cards


def _quality_section(model: Model, outcomes: Outcomes) -> Section:
    if isinstance(model, RuleModel) and model.survival:
        return Section("Survival", plots={"Survival by risk": survival_figure(outcomes, model)})
    if not (classes := model.schema.classes):
        return Section("Errors", plots={"Residuals": residuals_figure(outcomes)})
    calibration = calibration_figure(outcomes, classes, model.schema.positive_index)
    plots = {"Confusion": confusion_figure(outcomes, classes), "Calibration": calibration}
    if len(classes) == 2 and np.ptp(outcomes.truth):
        plots["ROC"] = roc_figure(outcomes, classes, model.schema.positive_index)
    return Section("Right and wrong", plots=plots)


def model_page(model: Model, rows: Any, target: Any) -> Page:
    outcomes = None if target is None else outcomes_of(model, rows, target)
    # Taken first, while the rules still hold their coverage of the training rows.
    scores = score_sections(model, rows, target)
    source = "the training rows" if rows is None else "this table"
    if isinstance(model, RuleModel):
        model = model if rows is None else model.measured(rows, target)
        kind, summary, table = "model", method_text(model), _rules_table(model)
        text = f"Coverage is a rule's mean fit on {source}"
        text += "; precision is the share of that fit in the rule's class." if model.n_totals > 1 else "."
        text += _base_rates(model, outcomes) if outcomes is not None and model.n_totals > 1 else ""
        sections = _sets_section(model, rows, None if model.survival else target)
        if model.used_columns:
            sections.append(Section("What matters most", plots={"Column importances": plot_importances(model)}))
        sections += effects_sections(model, rows, target)
    else:
        kind, summary, table = "combiner", combiner_method(model), _blends_table(model, rows)
        text = f"A rule's share is its part in the answer, averaged over {source}."
        sections = _combiner_sections(model, rows, target) + _sets_section(model, rows, target)
    printout = model.printout()
    rules = Section(
        "Rules",
        text,
        _without_blank_columns(table),
        footnote=" ".join([*(f"{line}." for line in (*printout.definitions, *printout.settings)), *printout.notes]),
    )
    cards = [Card(f"{model.n_rules:,}", "rules"), Card(f"{model.n_conditions:,}", "conditions")]
    page = Page(kind, f"Rules for {model.schema.target}", summary, cards, [rules, *sections])
    if outcomes is not None:
        page.cards += _quality_cards(model, outcomes)
        page.sections.append(_quality_section(model, outcomes))
    elif rows is not None:
        page.summary += f" The table has no column {model.schema.target!r}, so the answers are not scored."
    page.sections += scores
    page.overlap = None if rows is None else training_overlap(model, rows)
    return page
