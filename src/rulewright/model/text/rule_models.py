"""A rule model from its text."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rulewright.errors import InputError
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Schema
from rulewright.model.text.document import Document, implied_columns, position_of, read_statements, settled
from rulewright.model.text.printing import METHODS, MINIMUM
from rulewright.model.text.statements import Heading, RuleStatement
from rulewright.model.text.syntax import statement_lines
from rulewright.model.validation import check_base, check_condition, check_rule, check_schema, located, require


def stated_method(sentences: str) -> str | None:
    return next((method for method, sentence in METHODS.items() if sentence in sentences), None)


def _schema(document: Document, target: str, regression: bool) -> Schema:
    rules = [statement for _, statement in document.each(RuleStatement)]
    columns = document.declared_columns() or implied_columns(each for rule in rules for each in rule.conditions)
    classes = list(document.declared_classes())
    if not classes and not regression:
        named = {word.label for rule in rules for word, _ in rule.outcomes}
        classes = sorted(named, key=lambda label: (isinstance(label, str), label))
    schema = Schema(columns, target, tuple(classes))
    with located(document.source):
        require(bool(classes) != regression, "the heading and the classes disagree on what is predicted.")
        check_schema(schema)
    return schema


def _weights(statement: RuleStatement, schema: Schema) -> tuple[float, ...]:
    weights: dict[int, float] = {}
    for word, weight in statement.outcomes:
        output = position_of(word, schema.classes or (schema.target,), "class" if schema.classes else "target")
        require(output not in weights, f"{word.text!r} has two weights.")
        weights[output] = 1.0 if weight is None else weight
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
    with located(document.source):
        require(adding or base, "a line such as `otherwise THEN no 1` must say what wins when no rule fits.")
    return base


def read_rule_model(heading: Heading, document: Document, schema: Schema | None) -> RuleModel:
    method: Any = stated_method(heading.sentences)
    if schema is None:
        schema = _schema(document, heading.target, method == "regression")
    inference: Any = "add" if method == "regression" else method
    model = RuleModel(schema, (), (0.0,) * schema.n_outputs, inference, "product")
    model = replace(model, conjunction="minimum") if MINIMUM in heading.sentences else model
    statements, columns = document.each(RuleStatement), schema.by_name()
    base_line = _base_line(statements, document, inference == "add")
    stretching = any(statement.certainties for _, statement in statements)
    rules = []
    for line, statement in statements:
        with document.at(line):
            weights = _weights(statement, schema)
            if line == base_line:
                model = replace(model, base=weights)
                check_base(model)
                continue
            conditions = tuple(settled(condition, columns) for condition in statement.conditions)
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
            conditions = tuple(settled(condition, columns) for condition in statement.conditions)
            for condition in conditions:
                check_condition(condition, columns)
            if conditions:
                # An array's target has no name, so any name stands for a numeric one.
                named = replace(schema, target=statement.outcomes[0][0].text) if statement.outcomes else schema
                rules.append(Rule(conditions, _weights(statement, named)))
    if not rules:
        raise InputError(f"{source} holds no rule such as `IF age is high (30 -> 50) THEN yes`.")
    return tuple(rules)
