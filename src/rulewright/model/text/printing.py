"""A rule model as text. Every number is printed in full, so the text is the model."""

from collections.abc import Sequence
from itertools import chain
from math import exp
from typing import Any

from rulewright.model.links import LINKS, log_odds_of
from rulewright.model.rule_base import RuleBase
from rulewright.model.rules import Rule
from rulewright.model.schema import Schema
from rulewright.model.sets import Missing
from rulewright.model.text.conditions import blank_fit, blanks_text, premise_text, shape_notes
from rulewright.model.text.declarations import (
    AS_COVERED,
    BLANKS,
    OF_RULE_MODELS,
    OF_SCHEMAS,
    column_lines,
    declaration_lines,
    order_lines,
    where_lines,
)
from rulewright.model.text.printout import Line, Printout, coverage_note, shown_coverage
from rulewright.model.text.readings import reading_lines
from rulewright.model.text.words import counted, factor_text, label_text, name_text, number_text

# The heading's sentence for each kind of model that has its usual link.
METHODS = {**LINKS["softmax"].headings, "regression": LINKS["identity"].headings["add"], **LINKS["shares"].headings}
RISK = "Risk of "
MINIMUM = "AND takes the lowest fit."
_STRETCHING = (
    "If no rule fits, each is cut to the k leading conditions of its n that do fit, and votes its k-th certainty "
    "× (k + 1) / (n + 2) × their fit; a class takes its strongest vote."
)


def output_names(schema: Schema) -> list[str]:
    return [label_text(label) for label in schema.classes] or [name_text(schema.target)]


def _weight_text(model: RuleBase, weight: float) -> str:
    if model.link_function.multiplies:
        return f"× {factor_text(weight)}"
    return number_text(weight, signed=model.inference == "add")


def single_weight(model: RuleBase, weights: Any) -> Any:
    """For a model whose link has a subject: the logarithm of the factor. `weights` may have further axes."""
    positive = model.schema.positive_index if model.link == "odds" else 0
    return weights[positive] - weights[1 - positive] if model.link == "odds" else weights[0]


def outcome_text(model: RuleBase, weights: Sequence[float], always_named: Sequence[int] = ()) -> str:
    """The classes that get a weight, largest first: `yes +3.1`."""
    if subject := model.link_function.subject:
        return f"{subject} {_weight_text(model, single_weight(model, weights))}"
    names = output_names(model.schema)
    shown = [output for output, weight in enumerate(weights) if weight or output in always_named] or [0]
    return ", ".join(
        f"{names[output]} {_weight_text(model, weights[output])}"
        for output in sorted(shown, key=lambda output: -weights[output])
    )


def start_text(model: RuleBase) -> str:
    """The risk when no rule fits, in the fewest digits that give the base."""
    log_odds = single_weight(model, model.base)
    percent = 100 / (1 + exp(-log_odds))
    shortened = (float(f"{percent:.{digits}g}") for digits in range(1, 18))
    return f"{number_text(next((p for p in shortened if p < 100 and log_odds_of(p) == log_odds), percent))}%"


def base_text(model: RuleBase) -> str:
    """What stands for the base among the rules."""
    if model.link == "odds":
        return f"start at {start_text(model)}"
    return "always" if model.inference == "add" else "otherwise"


def title_text(model: RuleBase) -> str:
    target = name_text(model.schema.target)
    return (
        f"{RISK}{target} = {output_names(model.schema)[model.schema.positive_index]}"
        if model.link == "odds"
        else target
    )


def method_text(model: RuleBase) -> str:
    method = model.link_function.headings[model.inference]
    method = f"Start at {start_text(model)}; {method}" if model.link == "odds" else method
    return f"{method} {MINIMUM}" if model.conjunction == "minimum" else method


def _covered(rule: Rule) -> float | None:
    """What `blanks as covered` would make a gap's fit, if it applies to the rule."""
    alone = (
        len(rule.conditions) == 1 and rule.conditions[0].gap != 1 and not isinstance(rule.conditions[0].set, Missing)
    )
    return shown_coverage(rule.coverage) if alone and rule.coverage else None


def _blanks_as_covered(model: RuleBase) -> bool:
    """Whether that line spares more rules their `blanks` than it burdens."""
    fits = [(blank_fit(rule.conditions[0]), covered) for rule in model.rules if (covered := _covered(rule))]
    return sum(fit == covered for fit, covered in fits) > 1 + sum(not fit for fit, _ in fits)


def _rule_note(rule: Rule, as_covered: bool) -> str:
    certainties = ", ".join(map(number_text, rule.prefix_certainties))
    fits = blanks_text(rule.conditions, (as_covered and _covered(rule)) or 0.0)
    blanks = fits and f"blanks ({fits})"
    return "   ".join(
        filter(None, [certainties and f"certainties ({certainties})", coverage_note(rule.coverage), blanks])
    )


def _rule_lines(model: RuleBase) -> list[Line]:
    columns, as_covered = model.schema.by_name(), _blanks_as_covered(model)
    lines = [
        Line(
            str(number),
            ("IF " if rule.conditions else "") + premise_text(rule.conditions, columns),
            outcome_text(model, rule.weights),
            _rule_note(rule, as_covered),
        )
        for number, rule in enumerate(model.rules, 1)
    ]
    if model.link_function.subject:
        return lines
    # A class that no rule names still has a probability, so the text must show that it exists.
    unnamed = [output for output in range(len(model.base)) if not any(rule.weights[output] for rule in model.rules)]
    base = outcome_text(model, model.base, unnamed)
    return [Line("", "always", base), *lines] if model.inference == "add" else [*lines, Line("", "otherwise", base)]


def _notes(model: RuleBase) -> list[str]:
    notes = shape_notes([condition.set for rule in model.rules for condition in rule.conditions])
    if model.conjunction == "product" and any(len(rule.conditions) > 1 for rule in model.rules):
        notes.append("AND multiplies fits.")
    if _blanks_as_covered(model):
        notes.append(
            'A gap fits fully where it says "missing", and otherwise as "blanks" says, or a lone condition as much as '
            "its rule covers."
        )
    elif any(blank_fit(condition) for rule in model.rules for condition in rule.conditions):
        notes.append('A gap fits fully where it says "missing", and otherwise as "blanks" says for each condition.')
    elif model.used_columns:
        notes.append('A gap fits only where it says "missing".')
    notes += ["A derived column has a gap where an input has, or where it is undefined."] * bool(model.derived_columns)
    return notes + [_STRETCHING] * model.stretching + outcome_notes(model)


def outcome_notes(model: RuleBase) -> list[str]:
    """What the declarations below the rules mean."""
    schema, notes = model.schema, []
    if model.link_function.multiplies and model.rules:
        notes.append("A rule that half fits multiplies by the square root of its factor.")
    if model.ceiling is not None:
        notes.append("No prediction is above the ceiling.")
    if model.threshold is not None:
        positive = output_names(schema)[schema.positive_index]
        notes.append(f"It predicts {positive} from a probability of {100 * model.threshold:.4g}%.")
    if schema.exposure:
        notes.append(
            f"The prediction is a rate: {name_text(schema.target)} for each unit of the column that `exposure` names."
        )
    if model.quantile is not None:
        notes.append(f"The prediction is meant to lie above {100 * model.quantile:.4g}% of the true values.")
    if model.start:
        notes.append("`start` gives each grade's share when no rule fits.")
    if model.survival:
        notes.append(
            "`event` names the column that says whether it happened. `survival` gives the share still without the "
            "event at each time, when no rule fits. A row's own is that to the power of its hazard ratio."
        )
    return notes


def _wrapped(declaration: str) -> list[str]:
    """The baseline of survival, a few times to a line."""
    keyword, _, entries = declaration.partition(" ")
    if keyword != "survival":
        return [declaration]
    pairs = entries.split(", ")
    return [f"{keyword} {', '.join(pairs[first : first + 6])}" for first in range(0, len(pairs), 6)]


def _schema_lines(model: RuleBase) -> tuple[list[str], list[str]]:
    """The schema's declarations that the answers depend on, and those that only a file has."""
    shown = {"exposure", "event"}
    if model.link == "odds":
        shown.add("classes")
    elif model.threshold is not None or model.schema.event:
        shown.add("positive")
    # The heading or `start` says these already.
    said = {"odds": "positive", "ordinal": "grades"}.get(model.link or "")
    lines = declaration_lines(model.schema, {key: each for key, each in OF_SCHEMAS.items() if key != said})
    return [each for each in lines if each.split()[0] in shown], [
        each for each in lines if each.split()[0] not in shown
    ]


def rules_printout(model: RuleBase) -> Printout:
    schema, (shown, filed) = model.schema, _schema_lines(model)
    tested = [schema.columns[schema.positions[name]] for name in model.tested_columns]
    shown = [*shown, *[f"{BLANKS} {AS_COVERED}"] * _blanks_as_covered(model)]
    size = f"{counted(model.n_rules, 'rule')}, {counted(model.n_conditions, 'condition')}"
    return Printout(
        f"{title_text(model)}: {size}. {method_text(model)}",
        _rule_lines(model),
        settings=[*shown, *chain.from_iterable(map(_wrapped, declaration_lines(model, OF_RULE_MODELS)))],
        notes=_notes(model),
        schema=[
            *filed,
            *declaration_lines(model, OF_RULE_MODELS, printed=False),
            *column_lines(schema, tested),
        ],
        readings=reading_lines(schema, model.used_columns, [each for rule in model.rules for each in rule.conditions]),
        definitions=[*where_lines(model.derived_columns), *order_lines(tested)],
    )
