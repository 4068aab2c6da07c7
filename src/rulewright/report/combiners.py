"""The sections of a combiner's page that say what it does: its rules, and whom it trusts where."""

import re
from typing import Any

import numpy as np

from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.sheet_figures import Scored, headline_metrics, metric_on
from rulewright.export.plots.style import colour
from rulewright.export.plots.trust import plot_blends, plot_trust
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import answers, medians, weight_vector, with_median
from rulewright.model.combiner_rules import Linear
from rulewright.model.text.combiners import blend_text, gates_text, premise_parts
from rulewright.model.text.words import number_text
from rulewright.report.page import Cell, Section, Table, share_cell


def _unbroken(blend: str) -> str:
    """A line may break before a term's sign, but not within the term."""
    return re.sub(r"(?<=[-+×]) | (?=×)", "\N{NO-BREAK SPACE}", blend)


def rules_section(model: CombinerModel, rows: Any, source: str) -> Section:
    shares = [rule.coverage for rule in model.rules]
    if rows is not None:
        shares = list(model.trace(model.read(rows), model.read_context(rows)).mean_shares)
    weighed = any(rule.certainty != 1 for rule in model.rules)
    lines = [
        [
            Cell(str(number)),
            Cell(gates_text(rule, model.schema), conditions=tuple(premise_parts(rule, model.schema))),
            Cell("" if model.shares_missing else _unbroken(blend_text(rule.blend, model.schema))),
            Cell(f"{rule.certainty:g}" if weighed else ""),
            share_cell(share),
        ]
        for number, (rule, share) in enumerate(zip(model.rules, shares, strict=True), 1)
    ]
    table = Table(["Rule", "If", "Then", "Certainty", "Mean share"], lines).filled()
    text = "Each rule has its own weights on the models, which follow below. " * model.shares_missing
    return Section("Rules", f"{text}A rule's share is its part in the answer, averaged over {source}.", table)


def _weights_table(model: CombinerModel) -> Table:
    """As the printout has it, with the heaviest model first."""
    blends = [rule.blend for rule in model.rules if isinstance(rule.blend, Linear)]
    weights = np.array([weight_vector(blend, model.positions) for blend in blends]).T
    largest = np.abs(weights).max() or 1
    lines = [
        [
            Cell(model.input_names[at]),
            *(Cell(f"{each:.4g}", abs(each) / largest, colour(each < 0)) for each in weights[at].tolist()),
        ]
        for at in np.argsort(-np.abs(weights).sum(axis=1), kind="stable")
        if weights[at].any()
    ]
    labels = [f" for {label}" for label in model.schema.classes] or [""]
    for label, offsets in zip(labels, zip(*(blend.offsets for blend in blends), strict=True), strict=True):
        lines += [[Cell(f"the offset{label}"), *(Cell(number_text(each)) for each in offsets)]] * any(offsets)
    headings = [f"Rule {at + 1}" for at in range(len(blends))] if len(blends) > 1 else ["Weight"]
    return Table(["Model", *headings], lines)


def trust_section(model: CombinerModel, rows: Any) -> Section:
    plots = {} if model.shares_missing else {"Each rule's weight on each model": plot_blends(model)}
    text = "Each rule's weight on each model." if model.n_rules > 1 else "The weights are the same on every row."
    if model.n_rules > 1:
        text += " Where several rules fit a row, their weights are mixed in proportion to their strengths."
        if rows is not None:
            plots["The models' mean weights along each signal"] = plot_trust(model, rows)
            text += " The lines follow the models with the most weight along what the rules test."
    return Section("Whom it trusts", text, _weights_table(model) if model.shares_missing else None, plots)


def _own_scores(model: CombinerModel, rows: Any, scored: Scored) -> tuple[str, dict[str, tuple[str, str]]]:
    """The metric's label; and for each model its score, and the combiner's on the rows that the model answered."""
    name, predictions, scores = headline_metrics(model, scored)[0], model.read(rows)[scored.rows], {}
    name = "log_loss" if model.schema.classes else name
    predictions = with_median(predictions, medians(predictions))
    for at, member in enumerate(model.input_names):
        if (present := ~np.isnan(predictions[:, 0, at])).any():
            part = scored.take(present)
            alone = Outcomes.of(part.outcomes.truth, answers(predictions[present, :, at], None))
            metric = metric_on(name, model, part)
            scores[member] = metric.text(metric.score(alone)), metric.text(metric.score(part.outcomes))
    return metric_on(name, model, scored).label, scores


def members_section(model: CombinerModel, rows: Any, scored: Scored | None) -> Section:
    importances: Any = dict.fromkeys(model.input_names) if rows is None else model.importances(rows).to_dict()
    label, scores = ("", {}) if scored is None else _own_scores(model, rows, scored)
    # A model that skips the hard rows would look better than it is.
    gappy, roles, lines = len({ours for _, ours in scores.values()}) > 1, model.roles, []
    for name, share in importances.items():
        weight = share_cell(-share)._replace(aside="subtracted") if share and share < 0 else share_cell(share)
        own, ours = scores.get(name, ("", ""))
        lines.append([Cell(name), Cell(roles.get(name, "")), weight, Cell(own), Cell(ours * gappy)])
    headings = ["Model", "Role", "Share of the weight", f"Its own {label}", "The combiner's, on its rows"]
    return Section(
        "The models",
        "A contributor is part of a blend or of the median, and a selector helps to choose among the rules.",
        Table(headings, lines).filled(),
        footnote=f"Not needed: {', '.join(model.dropped)}." if model.dropped else "",
    )
