"""A rule model as text. Every number is printed in full, so the text is the model."""

from collections.abc import Iterable, Sequence
from html import escape
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.text.conditions import listed, premise_text, shape_notes
from rulewright.model.text.words import counted, label_text, name_text, number_text

if TYPE_CHECKING:
    from rulewright.model.rule_model import RuleModel

# The heading says how the rules give an answer. Loading goes by these sentences.
METHODS = {
    "add": "Each rule adds its weight times its fit; the class with the highest total wins.",
    "regression": "Each rule adds its weight times its fit; the total is the prediction.",
    "sum_vote": "Each rule votes its weight times its fit; the class with the highest total wins.",
    "max_vote": "Each rule votes its weight times its fit; the strongest vote wins.",
    "first_match": "The first rule that fits at least half decides.",
}
MINIMUM = "AND takes the lowest fit."
_STRETCHING = (
    "If no rule fits, each is cut to the k leading conditions of its n that do fit, and votes its k-th certainty "
    "× (k + 1) / (n + 2) × their fit; a class takes its strongest vote."
)
# One very long rule should not push every other rule's outcome off the screen.
_WIDEST_ALIGNED = 100


class Line(NamedTuple):
    number: str
    premise: str
    outcome: str
    note: str = ""


def _aligned(lines: Sequence[Line]) -> list[str]:
    def width(cells: Iterable[str]) -> int:
        return max((len(cell) for cell in cells if len(cell) <= _WIDEST_ALIGNED), default=0)

    numbers, premises = max(1, width(line.number for line in lines)), width(line.premise for line in lines)
    outcomes = width(line.outcome for line in lines if line.note)
    return [
        f"{line.number:<{numbers}}  {line.premise:<{premises}}   THEN {line.outcome:<{outcomes}}   {line.note}".rstrip()
        for line in lines
    ]


class Printout(NamedTuple):
    """A model of any kind in words, ready to be laid out."""

    heading: str
    lines: list[Line]
    settings: list[str]
    notes: list[str]
    # What only a file needs: the columns in order, used or not, with all their categories.
    schema: list[str]

    def text(self) -> str:
        notes = wrap(" ".join(self.notes), 120, initial_indent="# ", subsequent_indent="# ")
        return "\n".join([self.heading, *_aligned(self.lines), *self.settings, *notes])

    def file_text(self) -> str:
        return "\n".join([self.text(), "", *self.schema, ""])

    def html(self) -> str:
        rows = "".join(
            "<tr>"
            + "".join(
                f'<td style="text-align: left">{escape(cell)}</td>'
                for cell in (line.number, line.premise, f"THEN {line.outcome}", line.note)
            )
            + "</tr>"
            for line in self.lines
        )
        notes = "<br>".join(map(escape, [*self.settings, " ".join(self.notes)]))
        # Without these classes, notebooks would typeset whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.heading)}</strong></p>'
            f"<table>{rows}</table><p><small>{notes}</small></p></div>"
        )


def heading(target: str, n_rules: int, n_conditions: int, method: str) -> str:
    return f"{name_text(target)}: {counted(n_rules, 'rule')}, {counted(n_conditions, 'condition')}. {method}"


def coverage_note(coverage: float | None) -> str:
    if coverage is None:
        return ""
    return f"covers {100 * coverage:.1g}%" if coverage < 0.0095 else f"covers {coverage:.0%}"


def output_names(schema: Schema) -> list[str]:
    return [label_text(label) for label in schema.classes] or [name_text(schema.target)]


def outcome_text(model: "RuleModel", weights: Sequence[float], always_named: Sequence[int] = ()) -> str:
    """The classes that get a weight, largest first: `yes +3.1`."""
    names = output_names(model.schema)
    shown = [output for output, weight in enumerate(weights) if weight or output in always_named] or [0]
    return ", ".join(
        f"{names[output]} {number_text(weights[output], signed=model.inference == 'add')}"
        for output in sorted(shown, key=lambda output: -weights[output])
    )


def method_text(model: "RuleModel") -> str:
    method = METHODS[model.inference if model.schema.classes else "regression"]
    return f"{method} {MINIMUM}" if model.conjunction == "minimum" else method


def _rule_note(rule: Rule) -> str:
    certainties = ", ".join(map(number_text, rule.prefix_certainties))
    return "   ".join(filter(None, [certainties and f"certainties ({certainties})", coverage_note(rule.coverage)]))


def _rule_lines(model: "RuleModel") -> list[Line]:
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


def _notes(model: "RuleModel") -> list[str]:
    notes = shape_notes([condition.set for rule in model.rules for condition in rule.conditions])
    if model.conjunction == "product" and any(len(rule.conditions) > 1 for rule in model.rules):
        notes.append("AND multiplies fits.")
    notes += ['A gap fits only where it says "missing".'] * bool(model.used_columns)
    return notes + [_STRETCHING] * model.stretching


def column_line(column: Column) -> str:
    categories = f" {listed(column.categories)}" if column.kind == "category" else ""
    spellings = ", ".join(f"{name_text(seen)} = {name_text(meant)}" for seen, meant in column.spellings)
    return f"column {name_text(column.name)}: {column.kind}{categories}" + (spellings and f" spelled {{{spellings}}}")


def classes_line(schema: Schema) -> list[str]:
    return [f"classes {', '.join(output_names(schema))}"] if schema.classes else []


def rules_printout(model: "RuleModel") -> Printout:
    schema = model.schema
    title = heading(schema.target, model.n_rules, model.n_conditions, method_text(model))
    declarations = [*classes_line(schema), *map(column_line, schema.columns)]
    return Printout(title, _rule_lines(model), [], _notes(model), declarations)
