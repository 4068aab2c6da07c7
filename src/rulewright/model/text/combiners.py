"""A combiner as text."""

from rulewright.model.combiner_rules import Average, Blend, BlendRule, BlendRuleBase, Gate, Linear, Member, Signal
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Schema
from rulewright.model.text.conditions import listed, predicate_text, shape_notes
from rulewright.model.text.declarations import OF_COMBINERS, OF_SCHEMAS, column_lines, declaration_lines
from rulewright.model.text.printout import Line, Printout, coverage_note, heading
from rulewright.model.text.readings import reading_lines
from rulewright.model.text.words import label_text, name_text, number_text, quoted

BLENDING = "The answer is the mean of the rules' blends, each weighted by its fit times its certainty."
SIGNAL_WORDS = ("blend", "disagreement")
_SIGNAL_NOTES = {
    "blend": "blend is the answer of rule 1 alone.",
    "disagreement": "disagreement is the models' standard deviation.",
    "departure": "departure(m) is model m less the mean of the others.",
}


def model_name(name: str) -> str:
    return quoted(name) if name in SIGNAL_WORDS or name[:1].isdigit() or name[:1] == "-" else name_text(name)


def signal_text(signal: Signal, schema: Schema) -> str:
    if signal.kind == "disagreement":
        return signal.kind
    output = f"[{label_text(schema.classes[signal.output])}]" if schema.classes else ""
    subject = "blend" if signal.kind == "blend" else model_name(signal.model)
    return f"departure({subject}{output})" if signal.kind == "departure" else subject + output


def gate_predicate(gate: Gate) -> str:
    return predicate_text(Condition("", gate.set, name=gate.name), Column(""))


def gates_text(rule: BlendRule, schema: Schema) -> str:
    return " AND ".join(f"{signal_text(gate.signal, schema)} {gate_predicate(gate)}" for gate in rule.gates) or "always"


def _linear_text(blend: Linear, schema: Schema) -> str:
    def term(number: float) -> str:
        return f"{'-' if number < 0 else '+'} {number_text(abs(number))}"

    terms = [f"{term(weight)} × {model_name(name)}" for name, weight in zip(blend.models, blend.weights, strict=True)]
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
    parts = (model_name(part) if isinstance(part, str) else blend_text(part, schema) for part in blend.parts)
    return f"{blend.function}({', '.join(parts)})"


def usual_columns(name: str, schema: Schema) -> tuple[str, ...]:
    return tuple(f"{name}_{label}" for label in schema.classes) if len(schema.classes) > 2 else (name,)


def _member_text(member: Member, schema: Schema) -> str:
    usual = member.columns == usual_columns(member.name, schema)
    return model_name(member.name) + ("" if usual else f" {listed(member.columns)}")


def _uses_quad(blend: Blend | str) -> bool:
    return isinstance(blend, Average) and (blend.function == "quad" or any(map(_uses_quad, blend.parts)))


def _notes(model: BlendRuleBase) -> list[str]:
    notes = shape_notes([gate.set for rule in model.rules for gate in rule.gates])
    notes += ["AND multiplies fits."] * any(len(rule.gates) > 1 for rule in model.rules)
    notes += [note for kind, note in _SIGNAL_NOTES.items() if any(signal.kind == kind for signal in model.signals)]
    if any(_uses_quad(rule.blend) for rule in model.rules):
        notes.append(f"quad is o + sqrt(mean((x - o)²)) for the origin o = {number_text(model.origin)}.")
    if model.log_floor is not None:
        notes.append("Blends work on log(probability + floor), and the softmax of their mean is the answer.")
    elif model.schema.classes:
        notes.append("Each class is blended alone, and the results are scaled to add up to 1.")
    return [*notes, "A missing prediction counts as the mean of the others."]


def _rule_note(rule: BlendRule) -> str:
    certainty = "" if rule.certainty == 1 else f"certainty {number_text(rule.certainty)}"
    return "   ".join(filter(None, [certainty, coverage_note(rule.coverage)]))


def combiner_printout(model: BlendRuleBase) -> Printout:
    schema = model.schema
    lines = [
        Line(str(number), "IF " * bool(rule.gates) + gates_text(rule, schema), blend_text(rule.blend, schema), note)
        for number, (rule, note) in enumerate(zip(model.rules, map(_rule_note, model.rules), strict=True), 1)
    ]
    settings = [
        f"models {', '.join(_member_text(member, schema) for member in model.members)}",
        *declaration_lines(schema, OF_SCHEMAS),
        *declaration_lines(model, OF_COMBINERS),
    ]
    title = heading(schema.target, model.n_rules, model.n_conditions, BLENDING)
    file_only = [*declaration_lines(model, OF_COMBINERS, printed=False), *column_lines(schema)]
    return Printout(
        title,
        lines,
        settings,
        _notes(model),
        file_only,
        readings=reading_lines(schema, (name for member in model.members for name in member.columns)),
    )
