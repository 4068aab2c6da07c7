"""What a model's text declares beside its rules: settings, columns, and how columns are derived.

A field is carried by one entry in a table here, which both the printer and the parser follow. A model's field is a
line, `keyword a, b`, and a column's is a clause of its line, `keyword {a, b}`. A field at its default is left out.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from rulewright.errors import InputError
from rulewright.model.expressions import OPERATORS, Expression, Operation
from rulewright.model.schema import Column, Schema
from rulewright.model.text.conditions import listed
from rulewright.model.text.words import IDENTIFIER, NUMBER, Word, label_text, name_text, number_text, quoted

# The keyword of a line that gives a column's categories in their order.
ORDER = "order"
# The line by which a gap fits a rule of one condition as much as the rule covers, unless the rule says otherwise.
BLANKS, AS_COVERED = "blanks", "as covered"
# One word, or the two of `a = b`.
Entry = tuple[Word, ...]


class Atom(NamedTuple):
    """How one word is written and read."""

    write: Callable[[Any], str]
    read: Callable[[Word], Any]


class Form(NamedTuple):
    """How a field's value is written as entries, and read from them."""

    write: Callable[[Any], Iterable[str]]
    read: Callable[[Sequence[Entry]], Any]


class Declaration(NamedTuple):
    field: str
    form: Form
    # For a model's field: whether the bare printout shows it too, as it must if answers depend on it.
    printed: bool = True


def _number(word: Word) -> float:
    if word.is_quoted or not re.fullmatch(NUMBER, word.text):
        raise InputError(f"expected a number where it says {word.text!r}.")
    return float(word.text)


A_NUMBER = Atom(number_text, _number)
A_NAME = Atom(name_text, lambda word: word.text)
A_LABEL = Atom(label_text, lambda word: word.label)


def _only(text: str) -> Atom:
    """The word that sets a flag."""

    def read(word: Word) -> bool:
        if word.text != text:
            raise InputError(f"expected {text!r} where it says {word.text!r}.")
        return True

    return Atom(lambda _: text, read)


def _read_entry(entry: Entry, *atoms: Atom) -> tuple[Any, ...]:
    if len(entry) != len(atoms):
        raise InputError(f"expected {'`=`' if len(entry) == 1 else 'no `=`'} after {entry[0].text!r}.")
    return tuple(atom.read(word) for atom, word in zip(atoms, entry, strict=True))


def one(atom: Atom) -> Form:
    def read(entries: Sequence[Entry]) -> Any:
        if len(entries) != 1:
            raise InputError(f"expected one value, but there are {len(entries)}.")
        return _read_entry(entries[0], atom)[0]

    return Form(lambda value: [atom.write(value)], read)


def several(atom: Atom) -> Form:
    return Form(
        lambda values: map(atom.write, values), lambda entries: tuple(_read_entry(each, atom)[0] for each in entries)
    )


def pairs(left: Atom, right: Atom) -> Form:
    return Form(
        lambda values: (f"{left.write(first)} = {right.write(second)}" for first, second in values),
        lambda entries: tuple(_read_entry(entry, left, right) for entry in entries),
    )


Table = Mapping[str, Declaration]

OF_COLUMNS: Table = {
    "spelled": Declaration("spellings", pairs(A_NAME, A_NAME)),
    "missing": Declaration("missing", several(A_NAME)),
    "decimal": Declaration("decimal", one(A_NAME)),
    "unit": Declaration("unit", one(A_NAME)),
    "dates": Declaration("date_order", one(A_NAME)),
    "years_from": Declaration("first_year", one(Atom(str, lambda word: int(_number(word))))),
    "case": Declaration("exact_case", one(_only("exact"))),
    "others": Declaration("unlisted", one(_only("unlisted"))),
    "gaps": Declaration("gap_share", one(A_NUMBER)),
    "span": Declaration("span", several(A_NUMBER)),
    "cuts": Declaration("cuts", several(A_NUMBER)),
    "shares": Declaration("shares", several(A_NUMBER)),
}
OF_SCHEMAS: Table = {
    "classes": Declaration("classes", several(A_LABEL)),
    "positive": Declaration("positive", one(A_LABEL)),
    "grades": Declaration("grades", several(A_LABEL)),
    "event": Declaration("event", one(A_NAME)),
    "exposure": Declaration("exposure", one(A_NAME)),
}
# The link is not here, since the heading states it.
OF_RULE_MODELS: Table = {
    "threshold": Declaration("threshold", one(A_NUMBER)),
    "costs": Declaration("costs", pairs(A_NAME, A_NUMBER)),
    "loss": Declaration("loss", one(A_NAME)),
    "quantile": Declaration("quantile", one(A_NUMBER)),
    "ceiling": Declaration("ceiling", one(A_NUMBER)),
    "start": Declaration("start", pairs(A_LABEL, A_NUMBER)),
    "survival": Declaration("survival", pairs(A_NUMBER, A_NUMBER)),
}
OF_COMBINERS: Table = {
    "floor": Declaration("log_floor", one(A_NUMBER)),
    "origin": Declaration("origin", one(A_NUMBER)),
    "reach": Declaration("reach", one(A_NUMBER)),
    "margin": Declaration("margin", one(A_NUMBER)),
    "nonnegative": Declaration("nonnegative", one(A_NAME)),
    "quantile": Declaration("quantile", one(A_NUMBER)),
    "tasks": Declaration("tasks", several(A_NAME)),
    "unused": Declaration("dropped", several(A_NAME), printed=False),
}


def _written(owner: msgspec.Struct, table: Table) -> dict[str, str]:
    """By keyword, the entries of each field that is not at its default."""
    defaults = dict(zip(owner.__struct_fields__[::-1], owner.__struct_defaults__[::-1], strict=False))
    return {
        keyword: ", ".join(form.write(getattr(owner, field)))
        for keyword, (field, form, _) in table.items()
        if getattr(owner, field) != defaults[field]
    }


def declaration_lines(owner: msgspec.Struct, table: Table, *, printed: bool = True) -> list[str]:
    """The lines for the printout, or else those that only a file has."""
    written = _written(owner, table)
    return [f"{keyword} {entries}" for keyword, entries in written.items() if table[keyword].printed == printed]


def declare(fields: dict[str, Any], table: Table, keyword: str, entries: Sequence[Entry]) -> None:
    """Put a declaration's value into `fields`. A list that is declared again goes on."""
    field, form, _ = table[keyword]
    value = form.read(entries)
    fields[field] = fields.get(field, ()) + value if isinstance(value, tuple) else value


def _operand_text(operand: Expression, outer: Operation, first: bool) -> str:
    """In brackets, unless it would be read as an operand of `outer` without them."""
    text, around = expression_text(operand), OPERATORS[outer.operator]
    if not isinstance(operand, Operation) or not (inner := OPERATORS[operand.operator]).symbols:
        return text
    leads = first and inner.precedence == around.precedence and not (inner is around and inner.variadic)
    return text if leads or inner.precedence > around.precedence else f"({text})"


def expression_text(expression: Expression) -> str:
    if isinstance(expression, str):
        return expression if re.fullmatch(IDENTIFIER, expression) else quoted(expression)
    if not isinstance(expression, Operation):
        return number_text(expression)
    if symbols := OPERATORS[expression.operator].symbols:
        operands = (_operand_text(operand, expression, not at) for at, operand in enumerate(expression.operands))
        return f" {symbols[0]} ".join(operands)
    return f"{expression.operator}({', '.join(map(expression_text, expression.operands))})"


def where_lines(columns: Iterable[Column]) -> list[str]:
    return [
        f"where  {name_text(each.name)} = {expression_text(each.expression)}" for each in columns if each.expression
    ]


def order_lines(columns: Iterable[Column]) -> list[str]:
    ordered = (column for column in columns if column.ordered)
    return [f"{ORDER} {name_text(each.name)} = {', '.join(map(name_text, each.categories))}" for each in ordered]


def column_line(column: Column, keyword: str = "column") -> str:
    categories = f" {listed(column.categories)}" if column.kind == "category" else ""
    clauses = "".join(f" {keyword} {{{entries}}}" for keyword, entries in _written(column, OF_COLUMNS).items())
    return f"{keyword} {name_text(column.name)}: {column.kind}{categories}{clauses}"


def target_lines(schema: Schema) -> list[str]:
    return [column_line(schema.target_reading, "read")] if schema.target_reading else []


def column_lines(schema: Schema, defined: Collection[Column] = ()) -> list[str]:
    """Every column in order, then the definitions and orders of those that are not `defined` already."""
    undefined = (column for column in schema.derived_columns if column not in defined)
    unsaid = (column for column in schema.columns if column not in defined)
    return [*map(column_line, schema.columns), *where_lines(undefined), *order_lines(unsaid), *target_lines(schema)]
