"""A rule model from its text."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rulewright.errors import InputError, concerning
from rulewright.model.links import LINKS, usual_link
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.text.declarations import OF_RULE_MODELS, OF_SCHEMAS
from rulewright.model.text.document import Document, implied_columns, position_of, read_statements, with_plain_dates
from rulewright.model.text.printing import MINIMUM
from rulewright.model.text.statements import Definition, Factor, Heading, RuleStatement
from rulewright.model.text.syntax import statement_lines
from rulewright.model.validation import check_base, check_condition, check_rule, check_schema, require


def stated_method(sentences: str) -> tuple[str, str] | None:
    """The link and the inference that a heading states."""
    methods = ((name, *heading) for name, link in LINKS.items() for heading in link.headings.items())
    return next(((name, inference) for name, inference, sentence in methods if sentence in sentences), None)


def _with_named(column: Column, implied: Column | None) -> Column:
    """A rule written by hand may name a category that the model had left unlisted."""
    named = implied.categories if implied and column.unlisted else ()
    new = tuple(category for category in named if category not in column.codes)
    return replace(column, categories=column.categories + new, shares=()) if new else column


def _schema(document: Document, target: str, for_classes: bool) -> Schema:
    rules = [statement for _, statement in document.each(RuleStatement)]
    conditions = (condition for rule in rules for condition in rule.conditions)
    definitions = dict(definition for _, definition in document.each(Definition))
    implied = {column.name: column for column in implied_columns(conditions, definitions)}
    columns = tuple(_with_named(column, implied.get(column.name)) for column in document.declared_columns())
    columns = columns or tuple(implied.values())
    schema = Schema(columns, target, **document.declared(OF_SCHEMAS))
    if for_classes and not schema.classes:
        named = {word.label for rule in rules for word, _ in rule.outcomes}
        schema = replace(schema, classes=tuple(sorted(named, key=lambda label: (isinstance(label, str), label))))
    with concerning(document.source):
        require(bool(schema.classes) == for_classes, "the heading and the classes disagree on what is predicted.")
        check_schema(schema)
    return schema


def _check_notation(statement: RuleStatement, multiplies: bool) -> None:
    require(
        all(isinstance(weight, Factor) == multiplies for _, weight in statement.outcomes),
        "these rules multiply, as in `THEN cost × 1.5`." if multiplies else "these rules have weights, not factors.",
    )


def _weights(statement: RuleStatement, schema: Schema) -> tuple[float, ...]:
    weights: dict[int, float] = {}
    for word, weight in statement.outcomes:
        output = position_of(word, schema.classes or (schema.target,), "class" if schema.classes else "target")
        require(output not in weights, f"{word.text!r} has two weights.")
        weights[output] = 1.0 if weight is None else float(weight)
    return tuple(weights.get(output, 0.0) for output in range(schema.n_outputs))


def _base_line(statements: Sequence[tuple[int, RuleStatement]], document: Document, adding: bool) -> int | None:
    opening = "always" if adding else "otherwise"
    base = next((line for line, statement in statements if statement.opening == opening), None)
    for line, statement in statements:
        with document.at(line):
            require(statement.outcomes, "a rule ends with THEN, a class and a weight, as in `THEN yes +1.5`.")
            require(
                statement.opening != "otherwise" or line == base,
                "rules that add have `always`, not `otherwise`." if adding else "`otherwise` is here twice.",
            )
            require(
                all(weight is not None for _, weight in statement.outcomes),
                "a weight is missing after THEN, as in `THEN yes +1.5`.",
            )
    with concerning(document.source):
        require(adding or base, "a line such as `otherwise THEN no 1` must say what wins when no rule fits.")
    return base


def _without_rules(heading: Heading, document: Document, schema: Schema | None) -> RuleModel:
    method: Any = stated_method(heading.sentences)
    link, inference = method
    for_classes = LINKS[link].for_classes
    document.allow_only(OF_SCHEMAS, OF_RULE_MODELS)
    for line, (name, _) in document.each(Definition):
        with document.at(line):
            require(not schema or name not in schema.source_positions, f"there is a column {name!r} already.")
    schema = document.with_definitions(schema or _schema(document, heading.target, for_classes))
    return RuleModel(
        schema,
        rules=(),
        base=(0.0,) * schema.n_outputs,
        inference=inference,
        conjunction="minimum" if MINIMUM in heading.sentences else "product",
        link=None if link == usual_link(inference, for_classes) else link,
        **document.declared(OF_RULE_MODELS),
    )


def read_rule_model(heading: Heading, document: Document, given: Schema | None) -> RuleModel:
    model = _without_rules(heading, document, given)
    schema = model.schema
    statements, columns = document.each(RuleStatement), schema.by_name()
    base_line = _base_line(statements, document, model.inference == "add")
    stretching = any(statement.certainties for _, statement in statements)
    rules = []
    for line, statement in statements:
        with document.at(line):
            _check_notation(statement, model.link_function.multiplies)
            weights = _weights(statement, schema)
            if line == base_line:
                model = replace(model, base=weights)
                check_base(model)
                continue
            conditions = tuple(with_plain_dates(condition, columns) for condition in statement.conditions)
            # A rule added by hand is as certain when stretched as when whole.
            certainties = statement.certainties or (min(1.0, max(weights)),) * (len(conditions) * stretching)
            rules.append(Rule(conditions, weights, certainties, statement.coverage))
            check_rule(rules[-1], model, columns, stretching)
    return replace(model, rules=tuple(rules))


def parse_rules(text: str, schema: Schema, source: str = "initial_rules") -> tuple[Rule, ...]:
    """Rules to start learning from: bare lines or a whole printout. THEN and its weights may be left out."""
    lines = [(number, line) for number, line in statement_lines(text) if not stated_method(" ".join(line.split()))]
    document, columns = read_statements(lines, "rules_statement", source), schema.by_name()
    rules = []
    for line, statement in document.each(RuleStatement):
        with document.at(line):
            conditions = tuple(with_plain_dates(condition, columns) for condition in statement.conditions)
            for condition in conditions:
                check_condition(condition, columns)
            if conditions:
                # An array's target has no name, so any name stands for a numeric one.
                named = replace(schema, target=statement.outcomes[0][0].text) if statement.outcomes else schema
                rules.append(Rule(conditions, _weights(statement, named)))
    if not rules:
        raise InputError(f"{source} holds no rule such as `IF age is high (30 -> 50) THEN yes`.")
    return tuple(rules)
