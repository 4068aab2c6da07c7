"""A rule model from its text."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rulewright.errors import InputError, concerning
from rulewright.model.links import LINKS, class_weights, log_odds_of, usual_link
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.text.declarations import AS_COVERED, BLANKS, OF_RULE_MODELS, OF_SCHEMAS
from rulewright.model.text.document import Document, implied_columns, position_of, read_statements, with_plain_dates
from rulewright.model.text.printing import MINIMUM
from rulewright.model.text.printout import shown_coverage
from rulewright.model.text.statements import Declared, Definition, Factor, Heading, RuleStatement
from rulewright.model.text.syntax import statement_lines
from rulewright.model.text.words import NUMBER
from rulewright.model.validation import check_base, check_condition, check_outcome, check_rule, check_schema, require

START = rf"Start at ({NUMBER}) ?%;"


def stated_method(sentences: str) -> tuple[str, str] | None:
    """The link and the inference that a heading states."""
    methods = ((name, *heading) for name, link in LINKS.items() for heading in link.headings.items())
    return next(((name, inference) for name, inference, sentence in methods if sentence in sentences), None)


def _with_named(column: Column, implied: Column | None) -> Column:
    """A rule written by hand may name a category that the model had left unlisted."""
    named = implied.categories if implied and column.unlisted else ()
    new = tuple(category for category in named if category not in column.codes)
    return replace(column, categories=column.categories + new, shares=()) if new else column


def _schema(document: Document, target: str, link: str) -> Schema:
    rules = [statement for _, statement in document.each(RuleStatement)]
    conditions = (condition for rule in rules for condition in rule.conditions)
    definitions = dict(definition for _, definition in document.each(Definition))
    implied = {column.name: column for column in document.with_orders(implied_columns(conditions, definitions))}
    columns = tuple(_with_named(column, implied.get(column.name)) for column in document.declared_columns())
    columns = columns or tuple(implied.values())
    schema = document.with_readings(Schema(columns, target, **document.declared(OF_SCHEMAS)))
    for_classes, grades = LINKS[link].for_classes, dict(document.declared(OF_RULE_MODELS).get("start", ()))
    if link == "ordinal":
        schema = replace(schema, grades=tuple(grades))
    if for_classes and not schema.classes:
        with concerning(document.source):
            require(link != "odds", "a line such as `classes no, yes` must name the two classes.")
            require(link != "ordinal" or grades, "a line such as `start low = 0.3, high = 0.7` must give the grades.")
        named = set(grades) or {word.label for rule in rules for word, _ in rule.outcomes}
        schema = replace(schema, classes=tuple(sorted(named, key=lambda label: (isinstance(label, str), label))))
    with concerning(document.source):
        require(bool(schema.classes) == for_classes, "the heading and the classes disagree on what is predicted.")
        check_schema(schema)
    return schema


def _check_notation(statement: RuleStatement, model: RuleModel) -> None:
    multiplies, subject = model.link_function.multiplies, model.link_function.subject or "cost"
    require(
        all(isinstance(weight, Factor) == multiplies for _, weight in statement.outcomes),
        f"these rules multiply, as in `THEN {subject} × 1.5`."
        if multiplies
        else "these rules have weights, not factors.",
    )


def _weights(statement: RuleStatement, schema: Schema) -> tuple[float, ...]:
    weights: dict[int, float] = {}
    for word, weight in statement.outcomes:
        output = position_of(word, schema.classes or (schema.target,), "class" if schema.classes else "target")
        require(output not in weights, f"{word.text!r} has two weights.")
        weights[output] = 1.0 if weight is None else float(weight)
    return tuple(weights.get(output, 0.0) for output in range(schema.n_outputs))


def _factor(statement: RuleStatement, model: RuleModel) -> tuple[float, ...]:
    """The weights of a rule that multiplies the odds or the hazard."""
    subject, ((word, weight), *others) = model.link_function.subject, statement.outcomes
    require(word.text == subject and not others, f"these rules have one factor, as in `THEN {subject} × 1.5`.")
    weight = float(weight or 0)
    return class_weights(weight, model.schema.positive_index) if model.link == "odds" else (weight,)


def _stated_weights(statement: RuleStatement, model: RuleModel) -> tuple[float, ...]:
    """Among rules that multiply the odds, one may also add to a class's total, which is to its log odds."""
    adds = not any(isinstance(weight, Factor) or word.text == "odds" for word, weight in statement.outcomes)
    if model.link == "odds" and adds and statement.opening == "if":
        return _weights(statement, model.schema)
    _check_notation(statement, model)
    return _factor(statement, model) if model.link_function.subject else _weights(statement, model.schema)


def _at_risk(heading: Heading, schema: Schema) -> tuple[Schema, tuple[float, ...]]:
    """The schema with the class that the heading gives the risk of, and the base."""
    start = re.search(START, heading.sentences)
    if not (start and heading.positive and 0 < float(start[1]) < 100):
        raise InputError(
            "the heading needs the event and a risk between 0 and 100%: `Risk of default = yes: Start at 2%;`."
        )
    require(len(schema.classes) == 2, "odds need two classes.")
    positive = position_of(heading.positive, schema.classes, "class")
    return replace(schema, positive=schema.classes[positive]), class_weights(log_odds_of(float(start[1])), positive)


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
    document.allow_only(OF_SCHEMAS, OF_RULE_MODELS, also=[BLANKS])
    for line, (name, _) in document.each(Definition):
        with document.at(line):
            require(not schema or name not in schema.source_positions, f"there is a column {name!r} already.")
    schema = document.with_definitions(schema or _schema(document, heading.target, link))
    base = (0.0,) * (1 if link == "ordinal" else schema.n_outputs)
    with concerning(document.source):
        require(
            link == "odds" or not (heading.positive or re.search(START, heading.sentences)), "only odds have a risk."
        )
        if link == "odds":
            schema, base = _at_risk(heading, schema)
        elif schema.positive is None:
            schema = replace(schema, positive=document.declared(OF_SCHEMAS).get("positive"))
    return RuleModel(
        schema,
        rules=(),
        base=base,
        inference=inference,
        conjunction="minimum" if MINIMUM in heading.sentences else "product",
        link=None if link == usual_link(inference, for_classes) else link,
        **document.declared(OF_RULE_MODELS),
    )


def _rule_statements(document: Document) -> list[tuple[int, RuleStatement]]:
    """With the fits of gaps that the line `blanks as covered` stands for."""
    statements, declared = document.each(RuleStatement), document.each(Declared)
    for line, entries in ((line, entries) for line, (keyword, entries) in declared if keyword == BLANKS):
        with document.at(line):
            words = [word.text for entry in entries for word in entry]
            require(
                words == [AS_COVERED], f"this line reads `{BLANKS} {AS_COVERED}`. A rule's own follow it on its line."
            )
        for place, (at, rule) in enumerate(statements):
            if len(rule.conditions) == 1 and rule.coverage and not rule.states_blanks:
                only = replace(rule.conditions[0], gap=rule.conditions[0].gap or shown_coverage(rule.coverage))
                statements[place] = at, rule._replace(conditions=(only,))
    return statements


def read_rule_model(heading: Heading, document: Document, given: Schema | None) -> RuleModel:
    model = _without_rules(heading, document, given)
    schema = model.schema
    with concerning(document.source):
        check_outcome(model)
    statements, columns = _rule_statements(document), schema.by_name()
    base_line = _base_line(statements, document, model.inference == "add")
    if model.link_function.subject:  # Its start is stated elsewhere, so `always` is a rule like the others.
        base_line = None
    stretching = any(statement.certainties for _, statement in statements)
    rules = []
    for line, statement in statements:
        with document.at(line):
            weights = _stated_weights(statement, model)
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


def _loose_statements(text: str, source: str) -> Document:
    lines = [(number, line) for number, line in statement_lines(text) if not stated_method(" ".join(line.split()))]
    return read_statements(lines, "rules_statement", source)


def parse_definitions(text: str, schema: Schema, source: str = "initial_rules") -> Schema:
    """The schema with the columns that the `where` lines of such rules define."""
    document = _loose_statements(text, source)
    for line, (name, expression) in document.each(Definition):
        with document.at(line):
            if (column := Column(name, expression=expression)) not in schema.derived_columns:
                schema = schema.with_derived([column])
    return schema


def parse_rules(text: str, schema: Schema, source: str = "initial_rules") -> tuple[Rule, ...]:
    """Rules to start learning from: bare lines or a whole printout. THEN and its weights may be left out."""
    document, columns = _loose_statements(text, source), schema.by_name()
    rules = []
    for line, statement in _rule_statements(document):
        with document.at(line):
            conditions = tuple(with_plain_dates(condition, columns) for condition in statement.conditions)
            for condition in conditions:
                check_condition(condition, columns)
            if conditions:
                # An array's target has no name, so any name stands for a numeric one.
                named = replace(schema, target=statement.outcomes[0][0].text) if statement.outcomes else schema
                factors = any(isinstance(weight, Factor) for _, weight in statement.outcomes)
                rules.append(Rule(conditions, (0.0,) * schema.n_outputs if factors else _weights(statement, named)))
    if not rules:
        raise InputError(f"{source} holds no rule such as `IF age is high (30 -> 50) THEN yes`.")
    return tuple(rules)
