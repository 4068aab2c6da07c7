"""A model's text as statements that know their lines, and the schema that they declare or imply."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from rulewright.errors import InputError, concerning, suggestion
from rulewright.model.expressions import Operation, sources
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Label, Schema
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Gaussian, Known, Missing, Rising
from rulewright.model.text.conditions import crisp_edge
from rulewright.model.text.declarations import ORDER, Table, declare
from rulewright.model.text.statements import Date, Declared, Definition, Level, Reading, set_name
from rulewright.model.text.syntax import parse_statement
from rulewright.model.text.words import Word, date_text, number_text
from rulewright.model.validation import check_column, require

Statement = TypeVar("Statement")

_RUN_TOGETHER_DATE = re.compile(r"(19|20)\d\d(0\d|1[012])[0-3]\d")


@dataclass(frozen=True)
class Document:
    source: str
    statements: list[tuple[int, Any]]

    def at(self, line: int) -> AbstractContextManager[None]:
        return concerning(f"{self.source}, line {line}")

    def each(self, kind: type[Statement]) -> list[tuple[int, Statement]]:
        return [(line, statement) for line, statement in self.statements if isinstance(statement, kind)]

    def declared(self, table: Table) -> dict[str, Any]:
        """The fields that the table's declarations set."""
        fields: dict[str, Any] = {}
        for line, (keyword, entries) in self.each(Declared):
            if keyword in table:
                with self.at(line):
                    declare(fields, table, keyword, entries)
        return fields

    def allow_only(self, *tables: Table, also: Sequence[str] = ()) -> None:
        for line, (keyword, _) in self.each(Declared):
            with self.at(line):
                require(
                    keyword in (ORDER, *also) or any(keyword in table for table in tables),
                    f"this kind of model has no `{keyword}`.",
                )

    def declared_columns(self) -> tuple[Column, ...]:
        for line, column in self.each(Column):
            with self.at(line):
                check_column(column)
        return self.with_orders(tuple(column for _, column in self.each(Column)))

    def with_orders(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """With the categories that `order` lines list."""
        ordered = {}
        for line, (keyword, entries) in self.each(Declared):
            if keyword == ORDER:
                with self.at(line):
                    well_formed = [len(entry) for entry in entries] == [2] + [1] * (len(entries) - 1)
                    require(well_formed, "an order reads `order grade = I, II, III`.")
                ordered[entries[0][0].text] = tuple(entry[-1].text for entry in entries)
        return tuple(
            replace(each, kind="category", categories=ordered[each.name], ordered=True)
            if each.name in ordered
            else each
            for each in columns
        )

    def with_readings(self, schema: Schema) -> Schema:
        """With what `read` lines say of the columns that the rules imply, and of the target."""
        columns = schema.by_name()
        for line, (read,) in self.each(Reading):
            with self.at(line):
                named = columns[read.name].categories if read.name in columns and read.kind == "category" else ()
                check_column(read := replace(read, categories=tuple(dict.fromkeys(read.categories + named))))
            if read.name in columns:
                columns[read.name] = replace(
                    columns[read.name],
                    kind=read.kind,
                    categories=read.categories,
                    spellings=read.spellings,
                    **read.reading,
                )
            elif read.name == schema.target:
                schema = replace(schema, target_reading=read)
        return replace(schema, columns=tuple(columns.values()))

    def with_definitions(self, schema: Schema) -> Schema:
        """With the columns that `where` lines define. One that has a `column` line keeps its place and its clauses."""
        definitions = self.each(Definition)
        if not definitions:
            return schema
        defined, listed = {name for _, (name, _) in definitions}, schema.by_name()
        extended = replace(schema, columns=tuple(column for column in schema.columns if column.name not in defined))
        for line, (name, expression) in definitions:
            with self.at(line):
                extended = extended.with_derived([replace(listed.get(name, Column(name)), expression=expression)])
        return replace(schema, columns=tuple((listed | extended.by_name()).values()))


def read_statements(lines: Iterable[tuple[int, str]], start: str, source: str) -> Document:
    document = Document(source, [])
    for line, text in lines:
        with document.at(line):
            document.statements.append((line, parse_statement(text, start)))
    return document


def _parts(fuzzy_set: FuzzySet) -> Sequence[FuzzySet]:
    return fuzzy_set.parts if isinstance(fuzzy_set, AnyOf) else (fuzzy_set,)


def _has_dates(fuzzy_set: FuzzySet) -> bool:
    return any(isinstance(bound, Date) for part in _parts(fuzzy_set) for bound in astuple(part))


def _refuse_numbers_for_dates(condition: Condition) -> None:
    """2021 would count days, and fall in 1975. Only a moment that no date can state is written as a number."""
    for part in _parts(condition.set):
        for bound in (part.centre,) if isinstance(part, Gaussian) else astuple(part):
            if type(bound) is not float:
                continue
            if isinstance(part, Rising | Falling) and part.start == part.end:
                bound = crisp_edge(bound, isinstance(part, Rising))[1]
            text = number_text(bound)
            if date_text(bound) != text or _RUN_TOGETHER_DATE.fullmatch(text):
                raise InputError(f"{condition.column!r} holds dates, so it needs one such as 2024-12-31, not {text}.")


def implied_columns(conditions: Iterable[Condition], definitions: Mapping[str, Operation]) -> tuple[Column, ...]:
    """For a text without `column` lines. A category that no rule names acts as an unseen one, so none is needed."""
    sets: dict[str, list[FuzzySet]] = {}
    for condition in conditions:
        if condition.column in definitions:
            sets |= {name: sets.get(name, []) for name in sources(definitions[condition.column])}
        else:
            sets.setdefault(condition.column, []).append(condition.set)
    kinds = {name: kind for expression in definitions.values() for name, kind in sources(expression).items()}
    columns = []
    for name in sets | kinds:
        tested = sets.get(name, [])
        if name in kinds:
            columns.append(Column(name, kinds[name]))
        elif all(isinstance(each, Categories | Missing | Known) for each in tested):
            named = {value for each in tested if isinstance(each, Categories) for value in each.values}
            columns.append(Column(name, "category", tuple(sorted(named)), unlisted=True))
        else:
            columns.append(Column(name, "date" if any(map(_has_dates, tested)) else "number"))
    return tuple(columns)


def _plain(fuzzy_set: Any) -> Any:
    if isinstance(fuzzy_set, AnyOf):
        return AnyOf(tuple(map(_plain, fuzzy_set.parts)))
    return type(fuzzy_set)(*map(float, astuple(fuzzy_set)))


def _ranked(fuzzy_set: Any, column: Column) -> Any:
    if isinstance(fuzzy_set, AnyOf):
        return AnyOf(tuple(_ranked(part, column) for part in fuzzy_set.parts))
    levels = {bound.text for bound in astuple(fuzzy_set) if isinstance(bound, Level)}
    if not levels:
        return fuzzy_set
    require(column.ordered, f"{column.name!r} has no order, so a category cannot be a bound on it.")
    require(all(isinstance(bound, Level) for bound in astuple(fuzzy_set)), "the bounds mix categories and numbers.")
    ranks = [float(position_of(Word(each.text, True), column.categories, "category")) for each in astuple(fuzzy_set)]
    return Falling(*ranks[::-1]) if isinstance(fuzzy_set, Rising) and ranks[0] > ranks[1] else type(fuzzy_set)(*ranks)


def _with_ranks(condition: Condition, column: Column) -> Condition:
    ranked = _ranked(condition.set, column)
    if ranked is condition.set or not isinstance(ranked, Rising | Falling) or not condition.name:
        return replace(condition, set=ranked)
    return replace(condition, set=ranked, name=set_name((Word(condition.name, False),), ranked))


def with_plain_dates(condition: Condition, columns: dict[str, Column]) -> Condition:
    """The condition with its dates as plain numbers of days, and its ordered categories as their places."""
    if condition.column in columns:
        condition = _with_ranks(condition, columns[condition.column])
    kind = columns[condition.column].kind if condition.column in columns else None
    if kind == "date":
        _refuse_numbers_for_dates(condition)
    if not _has_dates(condition.set):
        return condition
    if kind == "number":
        raise InputError(f"{condition.column!r} holds numbers, not dates.")
    return replace(condition, set=_plain(condition.set))


def position_of(word: Word, labels: Sequence[Label], noun: str) -> int:
    names = [str(label) for label in labels]
    if word.label in labels:
        return labels.index(word.label)
    if word.text in names:
        return names.index(word.text)
    raise InputError(f"there is no {noun} {word.text!r}.{suggestion(word.text, names)}")
