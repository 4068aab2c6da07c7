"""The sections of a rule model's page that say what it does: its rules, columns, effects and reasons."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats, read_only
from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.resampling import resampled_sentences, resampled_table
from rulewright.export.plots.effects import MOST_EFFECTS, has_effects, plot_effects
from rulewright.export.plots.style import colour
from rulewright.export.scorecard import Scale, has_scorecard, whole_points
from rulewright.model.explaining.reasons import directions, ranked_by_size, ranking
from rulewright.model.explaining.shares import column_shares, is_sum_of_products, typical_fits
from rulewright.model.inference import class_scores
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column
from rulewright.model.text.conditions import blank_fit, blanks_text, predicate_text
from rulewright.model.text.printing import base_text, outcome_text, output_names, single_weight
from rulewright.model.text.reasons import share_unit
from rulewright.model.text.words import number_text, percent, three_digits
from rulewright.report.page import Cell, Section, Table, share_cell

_MOST_COLUMNS = 12
_REASONED_ROWS, _REASONS, _EXAMPLES = 2000, 3, 5


def _premise(rule: Rule, columns: dict[str, Column]) -> Cell:
    parts = tuple(
        (each.column, predicate_text(replace(each, gap=0.0) if blank_fit(each) else each, columns[each.column]))
        for each in rule.conditions
    )
    return Cell("always", conditions=parts)


def _weights_text(model: RuleModel, weights: Sequence[float]) -> str:
    if model.inference == "add":
        return outcome_text(model, weights)
    # A vote has no sign to part it from a class that is a number.
    votes = sorted(zip(weights, output_names(model.schema), strict=True), key=lambda vote: -vote[0])
    return ", ".join(f"{name}: {number_text(weight)}" for weight, name in votes if weight)


def _outcome(model: RuleModel, rule: Rule, interval: str) -> Cell:
    main, largest = int(np.argmax(rule.weights)), np.abs(model.packed.weights).max() or 1
    by_class = model.schema.classes and not model.link_function.subject
    shade = colour(main if by_class else single_weight(model, rule.weights) < 0)
    aside = f"lead {interval}" if interval and model.n_totals > 2 else interval
    return Cell(_weights_text(model, rule.weights), max(map(abs, rule.weights)) / largest, shade, aside=aside)


def _base_rate(outcomes: Outcomes | None, code: int) -> str:
    return "" if outcomes is None else f"all rows: {share_cell(float(np.mean(outcomes.truth == code))).text}"


def _precision(model: RuleModel, rule: Rule, outcomes: Outcomes | None) -> Cell:
    """For a risk it is always of the event, so that a rule that protects reads as a low risk."""
    if rule.precision is None or (model.n_totals > 2 and max(rule.weights) <= 0):  # It is only against some classes.
        return Cell("")
    favoured = int(np.argmax(rule.weights))
    shown = model.schema.positive_index if model.link == "odds" else favoured
    base_rate = "" if model.link == "odds" else _base_rate(outcomes, shown)
    return share_cell(rule.precision if shown == favoured else 1 - rule.precision)._replace(aside=base_rate)


def _rules_table(model: RuleModel, outcomes: Outcomes | None) -> Table:
    columns, sure = model.schema.by_name(), resampled_table(model)[1:]
    start, *points = whole_points(model, Scale())[0] if has_scorecard(model) else [None] * (1 + model.n_rules)
    rows = [
        [
            Cell(str(number)),
            _premise(rule, columns),
            _outcome(model, rule, interval),
            Cell(found),
            share_cell(rule.coverage),
            _precision(model, rule, outcomes),
            Cell("" if earned is None else f"{earned:+d}"),
            Cell(blanks_text(rule.conditions)),
            Cell(", ".join(map(number_text, rule.prefix_certainties))),
        ]
        for number, (rule, (_, interval, found), earned) in enumerate(zip(model.rules, sure, points, strict=True), 1)
    ]
    outcome = "" if model.link == "odds" else _weights_text(model, model.base)
    base = list(map(Cell, ("", base_text(model), outcome, "", "", "", "" if start is None else str(start), "", "")))
    if model.link not in ("ordinal", "hazard"):
        rows = [base, *rows] if model.inference == "add" else [*rows, base]
    precision = "Precision"
    if model.link == "odds":
        precision = "Risk" if outcomes is None else f"Risk ({_base_rate(outcomes, model.schema.positive_index)})"
    return Table(
        ["Rule", "If", "Then", "Found", "Coverage", precision, "Points", "Blanks", "Certainties"], rows
    ).filled()


def rules_section(model: RuleModel, outcomes: Outcomes | None, source: str) -> Section:
    """`source` says on which rows the model's coverage and precision were taken."""
    sentences = [f"Coverage is a rule's mean fit on {source}."]
    if any(rule.precision is not None for rule in model.rules):
        share = (
            "Risk is the share of events"
            if model.link == "odds"
            else "Precision is the share of the first class after Then"
        )
        sentences.append(f"{share} among the rows that it covers.")
    if model.resampled:
        sentences += ["Below each weight is its 95% interval."] * bool(model.resampled.lower)
        sentences += resampled_sentences(model.resampled)
    return Section("Rules", " ".join(sentences), _rules_table(model, outcomes))


def importance_sections(model: RuleModel) -> list[Section]:
    importances = model.importances()
    shown = importances[importances > 0].nlargest(_MOST_COLUMNS)
    rows = [[Cell(str(name)), Cell(f"{share:.0%}", share / shown.max(), colour(0))] for name, share in shown.items()]
    text = "Each column's part in moving the answers, on the training rows."
    return [Section("What matters most", text, Table(["Column", "Importance"], rows))] if rows else []


def effects_sections(model: RuleModel, rows: Any, target: Any) -> list[Section]:
    if not has_effects(model):
        return []
    text = "The line is the answer for a typical row as one column alone varies. The rings are the table's own rows, "
    text += "whose other columns vary too."
    text += " Where they miss the observed dots, the model is off." * (target is not None)
    text += " Each column is shown by the class that it moves most." * (model.n_totals > 2)
    text += f" These are the {MOST_EFFECTS} that matter most." * (len(model.tested_columns) > MOST_EFFECTS)
    return [Section("What each column does", text, plots={"Effect curves": plot_effects(model, rows, target)})]


def _examples(model: RuleModel, totals: Floats, classes: Any) -> list[int]:
    """Of many classes, the middle row of the commonest. Else rows from the highest answer down."""
    order = np.argsort(-totals, kind="stable")
    if model.n_totals > 2:
        groups = (order[classes[order] == code] for code, _ in Counter(classes.tolist()).most_common(_EXAMPLES))
        return [int(group[len(group) // 2]) for group in groups]
    # A low risk has no reasons that speak for it.
    places = (0.01, 0.25, 0.5, 0.75, 0.99) if ranked_by_size(model) else (0.01, 0.05, 0.1, 0.2, 0.3)
    return list(dict.fromkeys(int(order[int(place * len(order))]) for place in places))


def _answer_text(model: RuleModel, values: Floats, toward: int) -> str:
    scores, classes = class_scores(model.packed, read_only(values)), model.schema.classes
    answers = model.link_function.inverse(scores)[0]
    if not classes:
        return "hazard × " * bool(model.survival) + three_digits(answers[0])
    shown = toward if model.n_totals > 1 else model.choices(scores)[0]
    return f"{percent(answers[shown])} for {model.schema.target} = {classes[shown]}"


def reasons_sections(model: RuleModel, rows: Any) -> list[Section]:
    """Rows are named by number alone, since the page is passed around."""
    if not model.tested_columns:
        return []
    values, most = model.read(rows), _REASONED_ROWS if is_sum_of_products(model) else _REASONED_ROWS // 10
    sample = np.sort(np.random.default_rng(0).choice(len(values), min(most, len(values)), replace=False))
    values = read_only(values[sample])
    classes, names = directions(model, values), model.tested_columns
    shares, start = column_shares(model, values, typical_fits(model, None if model.summary else rows), classes)
    ranked, factors = ranking(model, shares, _REASONS), model.link_function.multiplies

    def reason(row: int, at: int) -> tuple[str, str]:
        share = shares[row, at]
        text = f"× {three_digits(np.exp(min(share, 700)))}" if factors else three_digits(share, signed=True)
        return names[at], text

    lines = [
        [
            Cell(f"{sample[row] + 1:,}"),
            Cell(_answer_text(model, values[row : row + 1], classes[row])),
            Cell("none", conditions=tuple(reason(row, at) for at in ranked[:, row] if at < len(names)), joiner=""),
        ]
        for row in _examples(model, start + shares.sum(axis=1), classes)
    ]
    moved = model.link_function.subject or ("answer" if model.ceiling is None else "product before the ceiling")
    unit = "its class's lead" if model.inference == "add" else "its class's probability"
    unit = unit if model.n_totals > 2 else share_unit(model, classes[0])
    text = "Examples from this table. Each reason is a column, with "
    text += f"the factor by which it moves the {moved}" if factors else f"what it adds to {unit}"
    text += ", compared with a typical row."
    firsts = Counter(names[at] for at in ranked[0] if at < len(names))
    usual = ", ".join(f"{name} ({percent(count / firsts.total())})" for name, count in firsts.most_common(_REASONS))
    table = Table(["Row", "Answer", "Reasons, the largest first"], lines)
    footnote = f"The first reason is most often {usual}." * bool(firsts)
    return [Section("Reasons", text, table, footnote=footnote)]
