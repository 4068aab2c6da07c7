"""A model as one SELECT, for SQLite, DuckDB or PostgreSQL."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, assert_never

from rulewright.errors import InputError
from rulewright.export.formula import Apply, Expression, Input, IsIn, IsMissing, Program, Step, references
from rulewright.export.sql_notation import CellReader
from rulewright.model.schema import Label


class Dialect(NamedTuple):
    # Templates that read a column; a missing value becomes NULL.
    number: str
    date: str
    least: str = "LEAST"
    greatest: str = "GREATEST"
    # Keeps the planner from pasting a step into each of its uses, which would multiply the work at every stage.
    fence: str = ""
    # Appended to a number, and wrapped around a step, so that neither is taken for an exact decimal.
    exponent: str = ""
    double: str = "{0}"
    # Whether a backslash in a string may be an escape, depending on the server's settings.
    escapes: bool = False
    most_columns: int = 1_000_000


_NUMBER = "NULLIF(CAST({0} AS DOUBLE PRECISION), 'NaN')"
_DATE = "CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) AS DOUBLE PRECISION) / 86400"
DIALECTS: Mapping[str, Dialect] = {
    "sqlite": Dialect(
        # A table imported from CSV holds missing values as text, which a bare CAST would turn into 0.
        "CASE WHEN TYPEOF({0}) <> 'text' OR {0} GLOB '*[0-9]*' THEN CAST({0} AS REAL) END",
        "ROUND((JULIANDAY({0}) - 2440587.5) * 86400000) / 86400000",
        least="MIN",
        greatest="MAX",
        fence=" LIMIT -1 OFFSET 0",
        most_columns=2000,
    ),
    "duckdb": Dialect(_NUMBER, _DATE, exponent="e0"),
    "postgresql": Dialect(
        _NUMBER, _DATE, fence=" OFFSET 0", double="CAST({0} AS DOUBLE PRECISION)", escapes=True, most_columns=1664
    ),
}


def _enclosed(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the NUL character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def _identifier(name: str) -> str:
    return _enclosed(name, '"')


def _literal(value: Label, dialect: Dialect) -> str:
    if isinstance(value, str):
        text = _enclosed(value, "'")
        return "E" + text.replace("\\", "\\\\") if dialect.escapes and "\\" in text else text
    if isinstance(value, bool):
        return str(value).upper()
    text = repr(value) + (dialect.exponent if isinstance(value, float) and "e" not in repr(value) else "")
    return f"({text})" if text[0] == "-" else text


def _operand(expression: Expression, dialect: Dialect) -> str:
    infix = isinstance(expression, Apply) and not expression.operator.isalpha()
    return f"({_render(expression, dialect)})" if infix else _render(expression, dialect)


def _render(expression: Expression, dialect: Dialect) -> str:
    match expression:
        case float():
            return _literal(expression, dialect)
        case Input(name) | Step(name):
            return name
        case IsMissing(source):
            return f"{source.name} IS NULL"
        case IsIn(source, texts):
            return f"{source.name} IN ({', '.join(_literal(text, dialect) for text in texts)})"
        case Apply("where", _):
            branches = []
            while isinstance(expression, Apply) and expression.operator == "where":
                test, then, expression = expression.operands
                branches.append(f"WHEN {_render(test, dialect)} THEN {_render(then, dialect)}")
            return f"CASE {' '.join(branches)} ELSE {_render(expression, dialect)} END"
        case Apply(operator, operands) if operator.isalpha():
            function = {"min": dialect.least, "max": dialect.greatest}.get(operator, operator.upper())
            return f"{function}({', '.join(_render(operand, dialect) for operand in operands)})"
        case Apply(operator, operands):
            return f" {operator} ".join(_operand(operand, dialect) for operand in operands)
    assert_never(expression)


def _reading(source: Input, dialect: Dialect, name: str) -> str:
    template = {"number": dialect.number, "date": dialect.date}.get(source.column.kind, "CAST({0} AS TEXT)")
    # Without the table's alias, SQLite takes a column that it cannot find for a string.
    cell = f"source.{_identifier(source.column.name)}"
    return CellReader(cell, source.column, name, lambda value: _literal(value, dialect), template.format).read()


def _reason(position: Expression, names: Sequence[str], dialect: Dialect) -> str:
    cases = " ".join(f"WHEN {at} THEN {_literal(name, dialect)}" for at, name in enumerate(names))
    return f"CASE {_render(position, dialect)} {cases} END" if names else "CAST(NULL AS TEXT)"


def _results(program: Program, dialect: Dialect) -> list[str]:
    classes, answer = program.schema.classes, _render(program.answer, dialect)
    if classes:
        labels = " ".join(f"WHEN {position} THEN {_literal(label, dialect)}" for position, label in enumerate(classes))
        answer = f"CASE {answer} {labels} END"
    shares = [_render(share, dialect) for share in program.probabilities]
    if program.unanswered is None:
        return [answer, *shares, *(_reason(each, program.reason_names, dialect) for each in program.reasons)]
    return [f"CASE WHEN {_render(program.unanswered, dialect)} THEN NULL ELSE {each} END" for each in (answer, *shares)]


def _stages(program: Program) -> list[tuple[list[str], list[Step]]]:
    """For each stage after the reading of the inputs: the names that it passes on, and the steps that it works out."""
    stage_of = {source.name: 0 for source in program.inputs.values()}
    last_use: dict[str, int] = {}
    for step in program.steps:
        needed = {reference.name for reference in references(step.value)}
        stage_of[step.name] = 1 + max((stage_of[name] for name in needed), default=0)
        last_use |= {name: max(last_use.get(name, 0), stage_of[step.name]) for name in needed}
    end = 1 + max(stage_of.values(), default=0)
    for result in (program.answer, *program.probabilities, *program.reasons, program.unanswered or 0.0):
        last_use |= {reference.name: end for reference in references(result)}
    return [
        (
            [name for name, made in stage_of.items() if made < stage < last_use.get(name, 0)],
            [step for step in program.steps if stage_of[step.name] == stage],
        )
        for stage in range(1, end)
    ]


def sql_text(program: Program, dialect_name: str, table: str, keep: Sequence[str]) -> str:
    name = {"postgres": "postgresql"}.get(dialect_name.lower(), dialect_name.lower())
    if name not in DIALECTS:
        raise InputError(f"There is no dialect {dialect_name!r}; choose from {', '.join(DIALECTS)}.")
    dialect = DIALECTS[name]
    kept = {f"kept_{number}": _identifier(column) for number, column in enumerate(keep, 1)}
    selects = [
        [f"source.{column} AS {alias}" for alias, column in kept.items()]
        + [f"{_reading(source, dialect, name)} AS {source.name}" for source in program.inputs.values()]
    ]
    for passed, steps in _stages(program):
        if len(kept) + len(passed) + len(steps) > dialect.most_columns:
            raise InputError(f"This model needs more than the {dialect.most_columns:,} columns that {name} allows.")
        worked = [f"{dialect.double.format(_render(step.value, dialect))} AS {step.name}" for step in steps]
        selects.append([*filter(None, [", ".join([*kept, *passed])]), *worked])
    sources = [".".join(map(_identifier, table.split("."))) + " AS source"]
    sources += [f"rulewright_{stage}" for stage in range(1, len(selects) + 1)]
    stages = ",\n".join(
        "{} AS (\n  SELECT\n    {}\n  FROM {}{}\n)".format(made, ",\n    ".join(select or ["1"]), source, dialect.fence)
        for select, source, made in zip(selects, sources, sources[1:], strict=False)
    )
    titles = ["prediction", *(f"probability_{label}" for label in program.schema.classes)]
    titles += [f"reason_{rank}" for rank in range(1, len(program.reasons) + 1)]
    results = zip(_results(program, dialect), titles, strict=True)
    final = [f"{alias} AS {column}" for alias, column in kept.items()]
    final += [f"{result} AS {_identifier(title)}" for result, title in results]
    return "WITH {}\nSELECT\n  {}\nFROM {}\n".format(stages, ",\n  ".join(final), sources[-1])
