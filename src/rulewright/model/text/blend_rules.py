"""A combiner from its text."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rulewright.errors import InputError, concerning
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import Average, Blend, BlendRule, Gate, Linear, Member, Signal
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Falling, Gaussian, Rising
from rulewright.model.text.combiners import MEDIAN, OFFSET, SIGNAL_WORDS, WEIGHING, usual_columns
from rulewright.model.text.declarations import OF_COMBINERS, OF_SCHEMAS
from rulewright.model.text.document import Document, implied_columns, position_of, read_statements, with_plain_dates
from rulewright.model.text.statements import BlendStatement, Definition, GateStatement, Heading, Models, Term, Weights
from rulewright.model.validation import check_blend_rule, check_combiner, check_members, require

# A line of the table of weights has a bar after the name.
_WEIGHTS_LINE = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^"#|])*\|')


def _is_signal(statement: GateStatement, members: Sequence[Member]) -> bool:
    departure, word, label = statement.signal
    return departure or label is not None or word.text in {member.name for member in members} or _is_word(statement)


def _is_word(statement: GateStatement) -> bool:
    departure, word, _ = statement.signal
    return not departure and not word.is_quoted and word.text in SIGNAL_WORDS


def _condition(statement: GateStatement) -> Condition:
    return Condition(statement.signal[1].text, statement.test[0], statement.if_missing, statement.test[1])


def _gate(statement: GateStatement, schema: Schema) -> Gate:
    (departure, word, label), (region, name), if_missing = statement
    require(not if_missing, "a missing prediction has a stand-in, so a condition on models cannot say `or missing`.")
    if not isinstance(region, Rising | Falling | Gaussian):
        raise InputError("a combiner's condition is a ramp, a comparison or a bell, as in `high (1 -> 2)`.")
    derived = _is_word(statement)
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


def _is_model(row: Weights) -> bool:
    return row.subject.is_quoted or row.subject.text not in (MEDIAN, OFFSET)


def _tabled_blends(document: Document, count: int, schema: Schema) -> list[Blend]:
    """From the table of weights, a blend for each rule."""
    terms: list[list[Term]] = [[] for _ in range(count)]
    medians, seen = [0.0] * count, set()
    for line, row in document.each(Weights):
        with document.at(line):
            require(len(row.numbers) == count, f"there are {len(row.numbers)} weights where {count} are needed.")
            is_offset = not _is_model(row) and row.subject.text == OFFSET
            require(is_offset or row.label is None, "only the offset is given for each class.")
            require((key := (_is_model(row), row.subject.text, row.label)) not in seen, "this line is repeated.")
            seen.add(key)
            _blend([Term(0, label=row.label)], schema)  # Refuses an unknown class here, where the line is known.
        if not _is_model(row) and not is_offset:
            medians = list(row.numbers)
            continue
        for own, number in zip(terms, row.numbers, strict=True):
            own += [Term(number, None if is_offset else row.subject.text, row.label)] * bool(number)
    return [replace(_blend(own, schema), median=median) for own, median in zip(terms, medians, strict=True)]


def _without_rules(heading: Heading, document: Document) -> CombinerModel:
    document.allow_only(OF_SCHEMAS, OF_COMBINERS)
    schema, tabled = Schema((), heading.target, **document.declared(OF_SCHEMAS)), WEIGHING in heading.sentences
    listed = [member for _, statement in document.each(Models) for member in statement.members]
    weighted = (row.subject.text for _, row in document.each(Weights) if _is_model(row))
    listed += [(name, None) for name in dict.fromkeys(weighted) if name not in dict(listed)]
    members = tuple(Member(name, columns or usual_columns(name, schema)) for name, columns in listed)
    gates = (gate for _, statement in document.each(BlendStatement) for gate in statement.gates if tabled)
    conditions = [_condition(gate) for gate in gates if not _is_signal(gate, members)]
    implied = {name: Column(name) for member in members for name in member.columns}
    definitions = dict(definition for _, definition in document.each(Definition))
    implied |= {column.name: column for column in implied_columns(conditions, definitions)} | implied
    schema = document.with_definitions(replace(schema, columns=document.declared_columns() or tuple(implied.values())))
    schema = document.with_readings(schema)
    model = CombinerModel(schema, members, rules=(), shares_missing=tabled, **document.declared(OF_COMBINERS))
    for line, _ in document.each(Models)[-1:]:
        with document.at(line):
            check_members(model)
    with concerning(document.source):
        require(members, "a line such as `models a, b` must list the models that are combined.")
    return model


def _rule(statement: BlendStatement, blend: Blend, model: CombinerModel) -> BlendRule:
    columns, gates, conditions = model.schema.by_name(), [], []
    for gate in statement.gates:
        if _is_signal(gate, model.members) or not model.shares_missing:
            gates.append(_gate(gate, model.schema))
        else:
            conditions.append(with_plain_dates(_condition(gate), columns))
    return BlendRule(
        tuple(gates), blend, statement.certainty, statement.coverage, tuple(conditions), statement.otherwise
    )


def read_combiner(heading: Heading, lines: Sequence[tuple[int, str]], source: str) -> CombinerModel:
    document = Document(source, [])
    for line, text in lines:
        start = "weights" if _WEIGHTS_LINE.match(text) else "combiner_statement"
        document.statements.extend(read_statements([(line, text)], start, source).statements)
    model, statements = _without_rules(heading, document), document.each(BlendStatement)
    if model.shares_missing:
        statements = statements or [(lines[0][0], BlendStatement((), None, 1.0, None, False))]
        blends = _tabled_blends(document, len(statements), model.schema)
    for line, _ in document.each(Weights)[: not model.shares_missing]:
        with document.at(line):
            raise InputError(f"a table of weights needs the first line to say: {WEIGHING}")
    for position in reversed(range(len(statements) - 1)):
        (line, statement), (_, later) = statements[position : position + 2]
        if later.shares and statement.blend is None:
            statements[position] = line, statement._replace(blend=later.blend)
    for position, (line, statement) in enumerate(statements):
        with document.at(line):
            if model.shares_missing:
                require(statement.blend is None, "the weights belong in the table, not after THEN.")
                blend = blends[position]
            else:
                require(statement.blend is not None, "expected `THEN` and a blend.")
                require(not statement.otherwise, "a combiner's rules have `always`, not `otherwise`.")
                blend = _blend(statement.blend or (), model.schema)
            model = replace(model, rules=(*model.rules, _rule(statement, blend, model)))
            check_blend_rule(model.rules[-1], model)
    with concerning(document.source):
        check_combiner(model)
    return model
