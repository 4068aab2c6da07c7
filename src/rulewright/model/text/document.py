"""A model's text as statements that know their lines, and the schema that they declare or imply."""

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from rulewright.errors import InputError, suggestion
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Label
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Gaussian, Known, Missing, Rising
from rulewright.model.text.conditions import crisp_edge
from rulewright.model.text.statements import Classes, Date, Word
from rulewright.model.text.syntax import parse_statement
from rulewright.model.text.words import date_text, number_text
from rulewright.model.validation import check_column, located

Statement = TypeVar("Statement")

_RUN_TOGETHER_DATE = re.compile(r"(19|20)\d\d(0\d|1[012])[0-3]\d")


@dataclass(frozen=True)
class Document:
    source: str
    statements: list[tuple[int, Any]]

    def at(self, line: int) -> AbstractContextManager[None]:
        return located(f"{self.source}, line {line}")

    def each(self, kind: type[Statement]) -> list[tuple[int, Statement]]:
        return [(line, statement) for line, statement in self.statements if isinstance(statement, kind)]

    def declared_classes(self) -> tuple[Label, ...]:
        return tuple(label for _, statement in self.each(Classes) for label in statement.labels)

    def declared_columns(self) -> tuple[Column, ...]:
        for line, column in self.each(Column):
            with self.at(line):
                check_column(column)
        return tuple(column for _, column in self.each(Column))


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


def implied_columns(conditions: Iterable[Condition]) -> tuple[Column, ...]:
    """For a text without `column` lines. A category that no rule names acts as an unseen one, so none is needed."""
    sets: dict[str, list[FuzzySet]] = {}
    for condition in conditions:
        sets.setdefault(condition.column, []).append(condition.set)
    columns = []
    for name, tested in sets.items():
        if all(isinstance(each, Categories | Missing | Known) for each in tested):
            named = {value for each in tested if isinstance(each, Categories) for value in each.values}
            columns.append(Column(name, "category", tuple(sorted(named))))
        else:
            columns.append(Column(name, "date" if any(map(_has_dates, tested)) else "number"))
    return tuple(columns)


def _plain(fuzzy_set: Any) -> Any:
    if isinstance(fuzzy_set, AnyOf):
        return AnyOf(tuple(map(_plain, fuzzy_set.parts)))
    return type(fuzzy_set)(*map(float, astuple(fuzzy_set)))


def settled(condition: Condition, columns: dict[str, Column]) -> Condition:
    """The condition with its dates as plain numbers of days, if its column holds dates."""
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
