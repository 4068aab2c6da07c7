"""How the databases differ, and how each reads a column of any type as `predict` would."""

from collections.abc import Mapping
from typing import NamedTuple

from rulewright.errors import InputError
from rulewright.export.formula import Input
from rulewright.export.spellings import loose_matches, usual_cases
from rulewright.export.sql_notation import CellReader
from rulewright.model.inputs.notation import GAP_WORDS
from rulewright.model.schema import Column, Label


class Dialect(NamedTuple):
    # Templates that read a column; a missing value becomes NULL.
    number: str
    date: str
    least: str = "LEAST"
    greatest: str = "GREATEST"
    # Keeps the planner from pasting a step into each of its uses, which would multiply the work at every stage.
    fence: str = ""
    # A fence also keeps out a WHERE on a kept column, and so its index. A lateral join leaves the table outside.
    lateral: bool = False
    # The collation that tells every two texts apart, whichever the column has.
    collation: str = '"C"'
    # Whether a product that rounds to 0 is an error.
    underflows: bool = False
    longest_name: int = 1_000_000  # In bytes.
    # Appended to a number, and wrapped around a step, so that neither is taken for an exact decimal.
    exponent: str = ""
    double: str = "{0}"
    # Whether a backslash in a string may be an escape, depending on the server's settings.
    escapes: bool = False
    most_columns: int = 1_000_000


_GAPS = ", ".join(f"'{word}'" for word in sorted(GAP_WORDS) if "\\" not in word)
_TEXT = "CAST({0} AS TEXT)"
_OFFSET = ":[0-9.]+ ?(Z|[+-][0-9:]+)$"
# A REAL is read by way of its text: widened in binary, its 0.2 would be above 0.2.
_FROM_TEXT = f"CAST({_TEXT} AS DOUBLE PRECISION)"
_DUCKDB_NUMBER = (
    f"NULLIF(CASE WHEN TYPEOF({{0}}) NOT IN ('FLOAT', 'VARCHAR') THEN CAST({{0}} AS DOUBLE PRECISION) "
    f"WHEN TRIM({_TEXT}) NOT IN ({_GAPS}) THEN {_FROM_TEXT} END, 'NaN')"
)
_POSTGRESQL_NUMBER = (
    f"NULLIF(CASE WHEN PG_TYPEOF({{0}}) = ANY(CAST('{{{{float8,float4,int4,int8,numeric}}}}' AS REGTYPE[])) "
    f"THEN {_FROM_TEXT} "
    f"WHEN PG_TYPEOF({{0}}) = CAST('bool' AS REGTYPE) THEN CAST(CAST({_TEXT} AS BOOLEAN) AS INTEGER) "
    f"WHEN TRIM({_TEXT}) NOT IN ({_GAPS}) THEN {_FROM_TEXT} END, 'NaN')"
)


def _date(is_text: str, has_zone: str, has_offset: str) -> str:
    """A moment with a zone or an offset counts in UTC, and one without as it stands, whatever the session's zone."""
    return (
        f"CAST(CASE WHEN {is_text} AND TRIM({_TEXT}) IN ({_GAPS}) THEN NULL "
        f"WHEN {has_zone} OR ({is_text} AND {has_offset}) THEN EXTRACT(EPOCH FROM CAST({{0}} AS TIMESTAMPTZ)) "
        "ELSE EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) END AS DOUBLE PRECISION) / 86400"
    )


DIALECTS: Mapping[str, Dialect] = {
    "sqlite": Dialect(
        # A table imported from CSV holds missing values as text, which a bare CAST would turn into 0.
        "CASE WHEN TYPEOF({0}) <> 'text' OR {0} GLOB '*[0-9]*' THEN CAST({0} AS REAL) END",
        "ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) / 86400000",
        least="MIN",
        greatest="MAX",
        # Unlike a LIMIT, a union with nothing lets a WHERE through. It needs a NULL for each column.
        fence="\n  UNION ALL SELECT {nulls} WHERE 0",
        collation="BINARY",
        most_columns=2000,
    ),
    "duckdb": Dialect(
        _DUCKDB_NUMBER,
        _date(
            "TYPEOF({0}) = 'VARCHAR'",
            "TYPEOF({0}) = 'TIMESTAMP WITH TIME ZONE'",
            f"REGEXP_MATCHES({_TEXT}, '{_OFFSET}')",
        ),
        exponent="e0",
    ),
    "postgresql": Dialect(
        _POSTGRESQL_NUMBER,
        _date(
            "PG_TYPEOF({0}) = ANY(CAST('{{text,varchar,bpchar}}' AS REGTYPE[]))",
            "PG_TYPEOF({0}) = CAST('timestamptz' AS REGTYPE)",
            f"{_TEXT} COLLATE \"C\" ~ '{_OFFSET}'",
        ),
        fence=" OFFSET 0",
        lateral=True,
        underflows=True,
        longest_name=63,
        double="CAST({0} AS DOUBLE PRECISION)",
        escapes=True,
        most_columns=1664,
    ),
}


def _enclosed(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def identifier(name: str) -> str:
    return _enclosed(name, '"')


def literal(value: Label, dialect: Dialect) -> str:
    if isinstance(value, str):
        text = _enclosed(value, "'")
        return "E" + text.replace("\\", "\\\\") if dialect.escapes and "\\" in text else text
    if isinstance(value, bool):
        return str(value).upper()
    text = repr(value) + (dialect.exponent if isinstance(value, float) and "e" not in repr(value) else "")
    return f"({text})" if text[0] == "-" else text


def _ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


def _category(cell: str, column: Column, dialect: Dialect) -> str:
    """The cell's text, or the category that `predict` would take it for."""
    text, loose = f"CAST({cell} AS TEXT) COLLATE {dialect.collation}", loose_matches(column)

    def lookup(key: str, meanings: Mapping[str, str]) -> str:
        pairs = (f"WHEN {literal(each, dialect)} THEN {literal(meant, dialect)}" for each, meant in meanings.items())
        return f"CASE {key} {' '.join(pairs)} END" if meanings else ""

    # Some databases lower only ASCII letters.
    cased = {_ascii_lower(each): category for category in loose.in_any_case for each in usual_cases(category)}
    # A word for a gap is one only in its own case, and 2.50 in a DECIMAL column is 2.5.
    gaps = {word: word for word in sorted(GAP_WORDS) if word.lower() in cased}
    digits = {repr(number).rstrip("0"): category for number, category in loose.by_value.items()}
    choices = [
        lookup(text, {each: each for each in column.codes if each != each.strip()}),
        lookup(f"TRIM({text})", gaps),
        lookup(f"LOWER(TRIM({text}))", cased),
        lookup(f"RTRIM(TRIM({text}), '0')", {key: meant for key, meant in digits.items() if "e" not in key}),
    ]
    found = f"COALESCE({', '.join(filter(None, choices))}, TRIM({text}))" if any(choices) else f"TRIM({text})"
    return f"{found} COLLATE {dialect.collation}"


def reading(source: Input, dialect: Dialect, name: str) -> str:
    template = dialect.date if source.column.kind == "date" else dialect.number
    # Without the table's alias, SQLite takes a column that it cannot find for a string.
    cell = f"source.{identifier(source.column.name)}"
    if source.column.kind == "category":
        return _category(cell, source.column, dialect)
    return CellReader(cell, source.column, name, lambda value: literal(value, dialect), template.format).read()
