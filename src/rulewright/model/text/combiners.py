"""A combiner as text: a table of weights if its rules are weighted sums, and otherwise a line for each rule."""

from itertools import groupby

from rulewright.model.combiner_inference import WILD, weight_vector
from rulewright.model.combiner_rules import Average, Blend, BlendRule, BlendRuleBase, Gate, Linear, Member, Signal
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Schema
from rulewright.model.text.conditions import listed, predicate_text, shape_notes
from rulewright.model.text.declarations import OF_COMBINERS, OF_SCHEMAS, column_lines, declaration_lines, where_lines
from rulewright.model.text.printout import Line, Printout, coverage_note, heading, wrapped
from rulewright.model.text.readings import reading_lines
from rulewright.model.text.words import aligned_lines, label_text, name_text, number_text, quoted

BLENDING = "The answer is the mean of the rules' blends, each weighted by its fit times its certainty."
WEIGHING = "The answer is a weighted sum of the models' predictions."
MEDIAN, OFFSET = "the median", "the offset"
SIGNAL_WORDS = ("blend", "disagreement")
_WIDTH = 100
_MOST_DECIMALS = 6
_SIGNAL_NOTES = {
    "blend": "blend is the answer of rule 1 alone.",
    "disagreement": "disagreement is the models' standard deviation.",
    "departure": "departure(m) is model m less the mean of the others.",
}
_SIGN_NOTES = {
    "": [],
    "always": ["The answer is never below 0."],
    "with the median": ["The answer is not below 0 unless the median is."],
}


def model_name(name: str) -> str:
    special = name in (*SIGNAL_WORDS, MEDIAN, OFFSET) or name[:1].isdigit() or name[:1] == "-"
    return quoted(name) if special else name_text(name)


def signal_text(signal: Signal, schema: Schema) -> str:
    if signal.kind == "disagreement":
        return signal.kind
    output = f"[{label_text(schema.classes[signal.output])}]" if schema.classes else ""
    subject = "blend" if signal.kind == "blend" else model_name(signal.model)
    return f"departure({subject}{output})" if signal.kind == "departure" else subject + output


def gate_predicate(gate: Gate) -> str:
    return predicate_text(Condition("", gate.set, name=gate.name), Column(""))


def premise_parts(rule: BlendRule, schema: Schema) -> list[tuple[str, str]]:
    """What each condition and gate tests, and what it asks of that."""
    columns = schema.by_name()
    return [
        *((model_name(each.column), predicate_text(each, columns[each.column])) for each in rule.conditions),
        *((signal_text(gate.signal, schema), gate_predicate(gate)) for gate in rule.gates),
    ]


def gates_text(rule: BlendRule, schema: Schema) -> str:
    return " AND ".join(map(" ".join, premise_parts(rule, schema))) or ("otherwise" if rule.otherwise else "always")


def _linear_text(blend: Linear, schema: Schema) -> str:
    def term(number: float) -> str:
        return f"{'-' if number < 0 else '+'} {number_text(abs(number))}"

    terms = [f"{term(weight)} × {model_name(name)}" for name, weight in zip(blend.models, blend.weights, strict=True)]
    terms += [f"{term(blend.median)} × {MEDIAN}"] * bool(blend.median)
    if schema.classes and any(blend.offsets):
        offsets = zip(schema.classes, blend.offsets, strict=True)
        terms.append("+ {" + ", ".join(f"{label_text(label)}: {number_text(each)}" for label, each in offsets) + "}")
    elif any(blend.offsets) or not terms:
        terms.append(term(blend.offsets[0]))
    text = " ".join(terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def blend_text(blend: Blend, schema: Schema) -> str:
    if isinstance(blend, Linear):
        return _linear_text(blend, schema)
    parts = []
    for part, repeats in groupby(blend.parts):
        text, count = model_name(part) if isinstance(part, str) else blend_text(part, schema), len(list(repeats))
        parts.append(text if count == 1 else f"{text} × {count}")
    return f"{blend.function}({', '.join(parts)})"


def usual_columns(name: str, schema: Schema) -> tuple[str, ...]:
    return tuple(f"{name}_{label}" for label in schema.classes) if len(schema.classes) > 2 else (name,)


def _member_text(member: Member, schema: Schema) -> str:
    usual = member.columns == usual_columns(member.name, schema)
    return model_name(member.name) + ("" if usual else f" {listed(member.columns)}")


def _rule_note(rule: BlendRule) -> str:
    certainty = "" if rule.certainty == 1 else f"certainty {number_text(rule.certainty)}"
    return "   ".join(filter(None, [certainty, coverage_note(rule.coverage)]))


def _rule_lines(model: BlendRuleBase) -> list[Line]:
    """Neighbours with one blend are joined by OR, and the last states it."""
    lines: list[Line] = []
    for at, rule in enumerate(model.rules, 1):
        premise, blend = "IF " * rule.is_gated + gates_text(rule, model.schema), blend_text(rule.blend, model.schema)
        if lines and lines[-1].outcome == blend and not model.shares_missing:
            lines[-1], premise = lines[-1]._replace(outcome=""), f"OR {premise}"
        lines.append(Line(str(at), premise, blend, _rule_note(rule)))
    return lines


def _premise_lines(model: BlendRuleBase) -> list[str]:
    """The rules without their blends. One that is always on, and alone, needs no line."""
    if model.rules == (BlendRule((), model.rules[0].blend),):
        return []
    rules = [(line, wrapped(line.premise, _WIDTH)) for line in _rule_lines(model)]
    width, text = max(len(parts[-1]) for _, parts in rules), []
    for line, (*parts, last) in rules:
        first, *others = *parts, f"{last:<{width}}   {line.note}".rstrip()
        text += [f"{line.number}  {first}", *(f"   {part}" for part in others)]
    return text


def _weight_text(weight: float, decimals: int) -> str:
    """Exactly, and in line with the others where it can be. A mean's weights are fractions."""
    if weight and float(text := f"{weight:.{decimals}f}") == weight:
        return text
    return f"1/{round(1 / weight)}" if 1e-4 < weight < 1 and 1 / round(1 / weight) == weight else number_text(weight)


def _weight_table(model: BlendRuleBase) -> list[str]:
    blends = [rule.blend for rule in model.rules if isinstance(rule.blend, Linear)]
    *weights, median = zip(*(weight_vector(blend, model.positions).tolist() for blend in blends), strict=True)
    decimals = (len(number_text(each).partition(".")[2]) for row in (*weights, median) for each in row)
    shown = max([2, *(each for each in decimals if each <= _MOST_DECIMALS)])
    named = [*zip(map(model_name, model.positions), weights, strict=True), *[(MEDIAN, median)] * any(median)]
    rows = [[name, *(_weight_text(weight, shown) for weight in row)] for name, row in named]
    labels = [f"[{label_text(label)}]" for label in model.schema.classes] or [""]
    for label, offsets in zip(labels, zip(*(blend.offsets for blend in blends), strict=True), strict=True):
        rows += [[OFFSET + label, *map(number_text, offsets)]] * any(offsets)
    header = ["# model", *([f"rule {at + 1}" for at in range(len(blends))] if len(blends) > 1 else ["weight"])]
    return aligned_lines([[name, "|", *cells] for name, *cells in (header, *rows)], 2)


def _uses_quad(blend: Blend | str) -> bool:
    return isinstance(blend, Average) and (blend.function == "quad" or any(map(_uses_quad, blend.parts)))


def _notes(model: BlendRuleBase) -> list[str]:
    rules, of_classes = model.rules, bool(model.schema.classes)
    notes = ["A row mixes the rules' weights in proportion to how well each fits it."] * (
        model.shares_missing and len(rules) > 1
    )
    notes += shape_notes(
        [gate.set for rule in rules for gate in rule.gates] + [each.set for rule in rules for each in rule.conditions]
    )
    notes += ["AND multiplies fits."] * any(len(rule.gates) + len(rule.conditions) > 1 for rule in rules)
    notes += ["Rules that OR joins have one blend."] * any(not line.outcome for line in _rule_lines(model))
    notes += ["otherwise fits as far as no other rule does."] * any(rule.otherwise for rule in rules)
    notes += [note for kind, note in _SIGNAL_NOTES.items() if any(signal.kind == kind for signal in model.signals)]
    if any(_uses_quad(rule.blend) for rule in rules):
        notes.append(f"quad is o + sqrt(mean((x - o)²)) for the origin o = {number_text(model.origin)}.")
    if model.log_floor is not None:
        undone = "the softmax of the result is the answer" if of_classes else "the answer undoes the log"
        notes.append(f"Blends work on log({'probability' if of_classes else 'prediction'} + floor), and {undone}.")
    elif of_classes:
        notes.append("Each class is blended alone, and the results are scaled to add up to 1.")
    if not model.shares_missing:
        notes.append("A missing prediction counts as the mean of the others.")
    else:
        notes.append(
            "The median is that of the models which a row has, and the weight of a missing model is shared among the "
            f"others{', as rule 1 weighs them' * (len(rules) > 1)}."
        )
    if model.reach is not None:
        notes.append(
            "A wild prediction is pulled in: it counts as no further from the median than `reach` times the models' "
            "median distance from it, plus `margin`. One that is "
            f"{WILD:g} times further counts as the median."
        )
    return (
        notes + _SIGN_NOTES[model.nonnegative] + ["Each forecast's quantiles are then sorted."] * model.sorts_quantiles
    )


def method_text(model: BlendRuleBase) -> str:
    return WEIGHING if model.shares_missing else BLENDING


def combiner_printout(model: BlendRuleBase) -> Printout:
    schema, tabled = model.schema, model.shares_missing
    settings = [*declaration_lines(schema, OF_SCHEMAS), *declaration_lines(model, OF_COMBINERS)]
    if not tabled or any(member.columns != usual_columns(member.name, schema) for member in model.members):
        settings.insert(0, f"models {', '.join(_member_text(member, schema) for member in model.members)}")
    body = [*_premise_lines(model), "", *_weight_table(model), ""] if tabled else []
    title = heading(schema.target, model.n_rules, model.n_conditions, method_text(model))
    file_only = [*declaration_lines(model, OF_COMBINERS, printed=False), *column_lines(schema, model.derived_columns)]
    body += [part for line in settings for part in wrapped(line, _WIDTH)]
    readings = reading_lines(schema, model.used_columns, [each for rule in model.rules for each in rule.conditions])
    return Printout(
        title,
        [] if tabled else _rule_lines(model),
        body,
        _notes(model),
        file_only,
        where_lines(model.derived_columns),
        readings,
    )
