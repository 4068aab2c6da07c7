"""A combiner from its text."""

from collections.abc import Sequence

from msgspec.structs import replace

from rulewright.errors import InputError, concerning
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import Average, Blend, BlendRule, Gate, Linear, Member, Signal
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Falling, Gaussian, Rising
from rulewright.model.text.combiners import SIGNAL_WORDS, usual_columns
from rulewright.model.text.declarations import OF_COMBINERS, OF_SCHEMAS
from rulewright.model.text.document import Document, position_of
from rulewright.model.text.statements import BlendStatement, GateStatement, Heading, Models, Term
from rulewright.model.validation import check_blend_rule, check_combiner, check_members, require


def _gate(statement: GateStatement, schema: Schema) -> Gate:
    (departure, word, label), (region, name) = statement
    if not isinstance(region, Rising | Falling | Gaussian):
        raise InputError("a combiner's condition is a ramp, a comparison or a bell, as in `high (1 -> 2)`.")
    derived = not departure and not word.is_quoted and word.text in SIGNAL_WORDS
    if derived and word.text == "disagreement":
        require(label is None, "disagreement is taken over all the classes.")
        return Gate(Signal("disagreement"), region, name)
    require(label or not schema.classes, f"say which class is meant, as in `{word.text}[CLASS]`.")
    output = position_of(label, schema.classes, "class") if label else 0
    if derived:
        return Gate(Signal("blend", output=output), region, name)
    return Gate(Signal("departure" if departure else "prediction", word.text, output), region, name)


def _blend(terms: Average | Sequence[Term], schema: Schema) -> Blend:
    if isinstance(terms, Average):
        return terms
    offsets = [0.0] * schema.n_outputs
    for term in terms:
        if term.model is None:
            for output in [position_of(term.label, schema.classes, "class")] if term.label else range(len(offsets)):
                offsets[output] += term.number
    weighted = [(term.model, term.number) for term in terms if term.model is not None]
    return Linear(tuple(name for name, _ in weighted), tuple(weight for _, weight in weighted), tuple(offsets))


def _without_rules(heading: Heading, document: Document) -> CombinerModel:
    document.allow_only(OF_SCHEMAS, OF_COMBINERS)
    schema = Schema((), heading.target, **document.declared(OF_SCHEMAS))
    members = tuple(
        Member(name, columns or usual_columns(name, schema))
        for _, statement in document.each(Models)
        for name, columns in statement.members
    )
    implied = dict.fromkeys(Column(name) for member in members for name in member.columns)
    schema = document.with_definitions(replace(schema, columns=document.declared_columns() or tuple(implied)))
    schema = document.with_readings(schema)
    model = CombinerModel(schema, members, rules=(), **document.declared(OF_COMBINERS))
    for line, _ in document.each(Models)[-1:]:
        with document.at(line):
            check_members(model)
    with concerning(document.source):
        require(members, "a line such as `models a, b` must list the models that are combined.")
    return model


def read_combiner(heading: Heading, document: Document) -> CombinerModel:
    model = _without_rules(heading, document)
    for line, statement in document.each(BlendStatement):
        with document.at(line):
            gates = tuple(_gate(gate, model.schema) for gate in statement.gates)
            rule = BlendRule(gates, _blend(statement.blend, model.schema), statement.certainty, statement.coverage)
            model = replace(model, rules=(*model.rules, rule))
            check_blend_rule(rule, model)
    with concerning(document.source):
        check_combiner(model)
    return model
