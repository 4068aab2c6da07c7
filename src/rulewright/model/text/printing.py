"""A rule model as text. Every number is printed in full, so the text is the model."""

from collections.abc import Sequence

from rulewright.model.links import LINKS
from rulewright.model.rule_base import RuleBase
from rulewright.model.rules import Rule
from rulewright.model.schema import Schema
from rulewright.model.text.conditions import blank_fit, premise_text, shape_notes
from rulewright.model.text.declarations import OF_RULE_MODELS, OF_SCHEMAS, column_lines, declaration_lines, where_lines
from rulewright.model.text.printout import Line, Printout, coverage_note, heading
from rulewright.model.text.words import factor_text, label_text, name_text, number_text

# The heading's sentence for each kind of model that has its usual link.
METHODS = {**LINKS["softmax"].headings, "regression": LINKS["identity"].headings["add"], **LINKS["shares"].headings}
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


def outcome_text(model: RuleBase, weights: Sequence[float], always_named: Sequence[int] = ()) -> str:
    """The classes that get a weight, largest first: `yes +3.1`."""
    names = output_names(model.schema)
    shown = [output for output, weight in enumerate(weights) if weight or output in always_named] or [0]
    return ", ".join(
        f"{names[output]} {_weight_text(model, weights[output])}"
        for output in sorted(shown, key=lambda output: -weights[output])
    )


def method_text(model: RuleBase) -> str:
    method = model.link_function.headings[model.inference]
    return f"{method} {MINIMUM}" if model.conjunction == "minimum" else method


def _rule_note(rule: Rule) -> str:
    certainties = ", ".join(map(number_text, rule.prefix_certainties))
    fits = [*map(blank_fit, rule.conditions)]
    blanks = f"blanks ({', '.join(map(number_text, fits))})" * any(fits)
    return "   ".join(
        filter(None, [certainties and f"certainties ({certainties})", coverage_note(rule.coverage), blanks])
    )


def _rule_lines(model: RuleBase) -> list[Line]:
    columns = model.schema.by_name()
    lines = [
        Line(
            str(number),
            ("IF " if rule.conditions else "") + premise_text(rule.conditions, columns),
            outcome_text(model, rule.weights),
            _rule_note(rule),
        )
        for number, rule in enumerate(model.rules, 1)
    ]
    # A class that no rule names still has a probability, so the text must show that it exists.
    unnamed = [output for output in range(len(model.base)) if not any(rule.weights[output] for rule in model.rules)]
    base = outcome_text(model, model.base, unnamed)
    return [Line("", "always", base), *lines] if model.inference == "add" else [*lines, Line("", "otherwise", base)]


def _notes(model: RuleBase) -> list[str]:
    notes = shape_notes([condition.set for rule in model.rules for condition in rule.conditions])
    if model.conjunction == "product" and any(len(rule.conditions) > 1 for rule in model.rules):
        notes.append("AND multiplies fits.")
    if any(blank_fit(condition) for rule in model.rules for condition in rule.conditions):
        notes.append('A gap fits fully where it says "missing", and otherwise as "blanks" says for each condition.')
    elif model.used_columns:
        notes.append('A gap fits only where it says "missing".')
    notes += ["A derived column has a gap where an input has, or where it is undefined."] * bool(model.derived_columns)
    return notes + [_STRETCHING] * model.stretching


def rules_printout(model: RuleBase) -> Printout:
    schema = model.schema
    return Printout(
        heading(schema.target, model.n_rules, model.n_conditions, method_text(model)),
        _rule_lines(model),
        settings=declaration_lines(model, OF_RULE_MODELS),
        notes=_notes(model),
        schema=[
            *declaration_lines(schema, OF_SCHEMAS),
            *declaration_lines(model, OF_RULE_MODELS, printed=False),
            *column_lines(schema, model.derived_columns),
        ],
        definitions=where_lines(model.derived_columns),
    )
