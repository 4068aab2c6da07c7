"""Why a row got its answer, in words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import answers as answers_of
from rulewright.model.combiner_inference import medians, pooled
from rulewright.model.explaining.rule_models import UNSEEN_TEXT, rule_parts
from rulewright.model.inference import class_scores, winners
from rulewright.model.inputs.encoding import encode_as_written
from rulewright.model.links import LARGEST_EXPONENT
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import UNSEEN, Column, Schema
from rulewright.model.text.combiners import gates_text, signal_text
from rulewright.model.text.conditions import premise_text
from rulewright.model.text.printing import base_text, output_names, single_weight
from rulewright.model.text.words import aligned_lines, date_text, name_text, number_text

_WIDEST_ALIGNED = 90


def grid(rows: list[list[str]], left: int = 0) -> list[str]:
    """Cells in columns: the first `left` + 1 aligned left, and the numbers after them right."""
    return aligned_lines(rows, left + 1, _WIDEST_ALIGNED)


def value_text(value: float, column: Column) -> str:
    if np.isnan(value):
        return "missing"
    if column.kind == "category":
        return UNSEEN_TEXT if value == UNSEEN else name_text(column.categories[int(value)])
    return date_text(value) if column.kind == "date" else number_text(value)


def _signed(numbers: Any) -> list[str]:
    return [f"{number:+.6g}" if number else "" for number in numbers]


def _factors(exponents: Any) -> list[str]:
    return [f"× {np.exp(min(exponent, LARGEST_EXPONENT)):.6g}" for exponent in exponents]


def _verdict(schema: Schema, answers: Any, winner: int) -> str:
    """`answers` is the row's number, or its class probabilities."""
    if not schema.classes:
        return f"{name_text(schema.target)} = {answers[0]:.6g}"
    return f"{name_text(schema.target)} = {output_names(schema)[winner]}, with probability {answers[winner]:.1%}"


def _rule_verdict(model: RuleModel, answers: Any, winner: int) -> str:
    schema = model.schema
    if model.link == "hazard":
        return f"hazard ratio = {answers[0]:.6g}"
    verdict = _verdict(schema, answers, winner)
    if model.threshold is not None:
        return f"{verdict}; the threshold for {output_names(schema)[schema.positive_index]} is {model.threshold:.1%}"
    return f"{verdict} for each unit of {name_text(schema.exposure)}" if schema.exposure else verdict


def _rule_accounts(model: RuleModel, rows: Any) -> Iterator[str]:
    values, columns, names = model.read(rows), model.schema.by_name(), output_names(model.schema)
    terms, scores = rule_parts(model, values), class_scores(model.packed, values)
    answers = model.link_function.inverse(scores)
    premises = [premise_text(rule.conditions, columns) for rule in model.rules]
    written, read_as = encode_as_written(rows, model.schema, model.matrix_columns)
    multiplies, subject = model.link_function.multiplies, model.link_function.subject
    effects = _factors if multiplies else _signed
    if subject:
        names = [f"{subject} of {names[model.schema.positive_index]}" if model.link == "odds" else subject]
    for row, winner in enumerate(model.choices(scores)):
        parts, sums = np.zeros((model.n_rules + 1, model.n_totals)), scores[row]
        parts[terms.rules, terms.outputs] = terms.parts[:, row]
        if subject:
            parts, sums = single_weight(model, parts.T)[:, None], np.array([single_weight(model, sums)])
        shown = np.union1d(np.flatnonzero(parts.any(axis=0)), [0 if subject else winner])
        table = [["Rule", "", "Fit", *(names[output] for output in shown)]]
        if parts[0].any():
            table.append(["", base_text(model), "", *effects(parts[0, shown])])
        for number, (premise, strength) in enumerate(zip(premises, terms.strengths[:, row], strict=True), 1):
            if strength or parts[number].any():
                strength_text = "stretched" if terms.stretched[row] else f"{strength:.4g}"
                table.append([str(number), premise, strength_text, *effects(parts[number, shown])])
        totals = _factors(sums[shown]) if multiplies else [f"{score:+.6g}" for score in sums[shown]]
        table.append(["", "product" if multiplies else "total", "", *totals])
        if answers[row, 0] == model.ceiling:
            table.append(["", "held to the ceiling", "", f"{model.ceiling:.6g}"])
        cells = zip(read_as, written[row].tolist(), strict=True)
        given = ", ".join(f"{name_text(column.name)} = {value_text(value, column)}" for column, value in cells)
        yield "\n".join(filter(None, [_rule_verdict(model, answers[row], winner), given, *grid(table, 1)]))


def _combiner_accounts(model: CombinerModel, rows: Any, answered: Any) -> Iterator[str]:
    predictions, schema = model.read(rows), model.schema
    context = model.read_context(rows)
    trace = model.trace(predictions, context)
    weights, finals = model.model_weights(predictions, trace), trace.answers
    if model.sorts_quantiles:
        finals = np.asarray(model.predict(rows) if answered is None else answered)[:, None]
    written, read_as = encode_as_written(rows, schema, [column.name for column in model.context_columns])
    for row, winner in enumerate(winners(trace.answers)):
        if np.isnan(trace.answers[row, 0]):
            unpredicted = np.isnan(predictions[row]).all()
            yield f"no answer, since {'no model has a prediction' if unpredicted else 'no rule fits'}"
            continue
        cells = zip(read_as, written[row].tolist(), strict=True)
        tested = [f"{name_text(column.name)} = {value_text(value, column)}" for column, value in cells]
        tested += [f"{signal_text(each, schema)} = {trace.signals[each][row]:.6g}" for each in model.signals]
        rules = [["Rule", "", "Share"]] + [
            [str(number), gates_text(rule, schema), f"{share:.1%}"]
            for number, (rule, share) in enumerate(zip(model.rules, trace.shares[:, row], strict=True), 1)
            if share >= 0.0005
        ]
        inputs, weight = trace.inputs[row, winner], weights[row, winner]
        said = np.append(predictions[row, winner], medians(predictions[row, winner]))
        of_class = f" for {output_names(schema)[winner]}" if schema.classes else ""
        table = [["Model", f"Says{of_class}", "Weight", "Part" if model.log_floor is None else "Weight × log"]]
        for at, name in enumerate(model.input_names):
            if weight[at] or np.isnan(said[at]):
                text = "missing" if np.isnan(said[at]) else f"{said[at]:.6g}"
                if model.reach is not None and abs(pooled(said[at], model.log_floor) - inputs[at]) > 0:
                    text += f", pulled in to {answers_of(inputs[None, at : at + 1], model.log_floor).item():.6g}"
                table.append([name_text(name), text, f"{weight[at]:.4g}", *_signed([weight[at] * inputs[at]])])
        total = trace.totals[row, winner]
        if not np.isclose(total, weight @ inputs, rtol=1e-12):
            table.append(["offset", "", "", *_signed([total - weight @ inputs])])
        table.append(["total", "", "", f"{total:+.6g}"])
        if not schema.classes and model.log_floor is None and total < trace.answers[row, 0]:
            table.append(["raised to", "", "", f"{trace.answers[row, 0]:+.6g}"])
        if (finals[row] != trace.answers[row]).any():
            table.append(["sorted among the quantiles", "", "", f"{finals[row, 0]:+.6g}"])
        lines = [", ".join(tested), *grid(rules, 1) * (model.n_rules > 1), *grid(table)]
        yield "\n".join(filter(None, [_verdict(schema, finals[row], winner), *lines]))


def accounts(model: RuleModel | CombinerModel, rows: Any, answered: Any = None) -> Iterator[str]:
    """For each row: its answer, the values that were read, and the rules that count for it.

    Quantiles that were sorted among further rows come with their answers, as `answered`.
    """
    return _rule_accounts(model, rows) if isinstance(model, RuleModel) else _combiner_accounts(model, rows, answered)
