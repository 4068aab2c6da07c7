"""A model as one SELECT, for SQLite, DuckDB or PostgreSQL."""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from math import exp, log, prod
from typing import assert_never

from rulewright.errors import InputError
from rulewright.export.formula import Apply, Expression, Input, IsIn, IsMissing, Program, Step, references
from rulewright.export.sql_dialects import DIALECTS, Dialect, identifier, literal, reading

# The natural logarithm of a little more than the least double.
_LEAST_LOG = -740


def _operand(expression: Expression, dialect: Dialect) -> str:
    infix = isinstance(expression, Apply) and not expression.operator.isalpha()
    return f"({_render(expression, dialect)})" if infix else _render(expression, dialect)


def _render(expression: Expression, dialect: Dialect) -> str:
    match expression:
        case float():
            return literal(expression, dialect)
        case Input(name) | Step(name):
            return name
        case IsMissing(source):
            return f"{source.name} IS NULL"
        case IsIn(source, texts):
            return f"{source.name} IN ({', '.join(literal(text, dialect) for text in texts)})"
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
            text = f" {operator} ".join(_operand(operand, dialect) for operand in operands)
            vanishes = dialect.underflows and operator in "*/" and _vanishing(operator, operands, dialect)
            return f"CASE WHEN {vanishes} THEN 0 ELSE {text} END" if vanishes else text
    assert_never(expression)


def _vanishing(operator: str, operands: Sequence[Expression], dialect: Dialect) -> str:
    """A test for a product or quotient that is too small for a double, if it could be."""
    variables = [_render(operand, dialect) for operand in operands if not isinstance(operand, float)]
    if operator == "/":
        if len(variables) < 2:
            return ""
        return f"CASE WHEN ABS({variables[1]}) > 1 THEN ABS({variables[0]}) < ABS({variables[1]}) * 1e-320 END"
    factor = prod(abs(operand) for operand in operands if isinstance(operand, float))
    if len(variables) == 1:
        return f"ABS({variables[0]}) < {exp(_LEAST_LOG) / factor:.0e}" if 0 < factor <= 0.5 else ""
    logs = " + ".join(f"LN(GREATEST(ABS(CAST({each} AS DOUBLE PRECISION)), 5e-324))" for each in variables)
    return logs and f"{logs} < {_LEAST_LOG - log(min(factor, 1) or 1):.0f}"


def _reason(position: Expression, names: Sequence[str], dialect: Dialect) -> str:
    cases = " ".join(f"WHEN {at} THEN {literal(name, dialect)}" for at, name in enumerate(names))
    return f"CASE {_render(position, dialect)} {cases} END" if names else "CAST(NULL AS TEXT)"


def _results(program: Program, dialect: Dialect) -> list[str]:
    classes, answer = program.schema.classes, _render(program.answer, dialect)
    if classes:
        labels = " ".join(f"WHEN {position} THEN {literal(label, dialect)}" for position, label in enumerate(classes))
        answer = f"CASE {answer} {labels} END"
    shares = [_render(each, dialect) for each in program.results[1:]]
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
    for result in (*program.results, *program.reasons, program.unanswered or 0.0):
        last_use |= {reference.name: end for reference in references(result)}
    return [
        (
            [name for name, made in stage_of.items() if made < stage < last_use.get(name, 0)],
            [step for step in program.steps if stage_of[step.name] == stage],
        )
        for stage in range(1, end)
    ]


def _distinct_titles(titles: Iterable[str], dialect: Dialect) -> list[str]:
    """Databases ignore the case of a name, or cut it short. Titles that would then be one are numbered."""
    distinct: dict[str, str] = {}
    for title in titles:
        for suffix in chain([""], (f"_{number}" for number in count(2))):
            name = title.encode()[: dialect.longest_name - len(suffix)].decode(errors="ignore") + suffix
            if name.lower() not in distinct:
                break
        distinct[name.lower()] = name
    return [identifier(name) for name in distinct.values()]


def _chained(selects: list[tuple[list[str], int]], table: str, dialect: Dialect) -> str:
    """A WITH in which each select, given with its number of columns, reads the one before. The first reads `table`."""
    stages = []
    for stage, (select, width) in enumerate(selects):
        source = f"rulewright_{stage}" if stage else table
        ending = f"\n  FROM {source}" * bool(source) + dialect.fence.format(nulls=", ".join(["NULL"] * max(width, 1)))
        stages.append(
            "rulewright_{} AS (\n  SELECT\n    {}{}\n)".format(stage + 1, ",\n    ".join(select or ["1"]), ending)
        )
    return "WITH " + ",\n".join(stages)


def _select(items: Iterable[tuple[str, str]], source: str) -> str:
    return "SELECT\n  {}\nFROM {}\n".format(",\n  ".join(f"{value} AS {title}" for value, title in items), source)


def _uncrossed(scored: str, titles: Sequence[str], n_kept: int) -> str:
    """Each quantile takes the forecast's answer of its own rank. After the kept columns come `sorted_by`."""
    answer, kept, (level, *tasks) = titles[0], titles[1 : 1 + n_kept], titles[1 + n_kept :]
    forecast = f"PARTITION BY {', '.join([f'{answer} IS NULL', *tasks])}"
    rank = f"ROW_NUMBER() OVER ({forecast} ORDER BY CAST({level} AS DOUBLE PRECISION))"
    whole = f"{forecast} ORDER BY {answer} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
    final = [*zip(kept, kept, strict=True), (f"NTH_VALUE({answer}, rulewright_rank) OVER ({whole})", answer)]
    return (
        f"WITH rulewright_scored AS (\n{scored}),\n"
        "rulewright_placed AS (SELECT *, ROW_NUMBER() OVER () AS rulewright_place FROM rulewright_scored),\n"
        f"rulewright_ranked AS (SELECT *, CAST({rank} AS INTEGER) AS rulewright_rank FROM rulewright_placed)\n"
        f"{_select(final, 'rulewright_ranked')}ORDER BY rulewright_place\n"
    )


def sql_text(program: Program, dialect_name: str, table: str, keep: Sequence[str]) -> str:
    name = {"postgres": "postgresql"}.get(dialect_name.lower(), dialect_name.lower())
    if name not in DIALECTS:
        raise InputError(f"There is no dialect {dialect_name!r}; choose from {', '.join(DIALECTS)}.")
    scored, titles = _scored(program, name, table, [*keep, *program.sorted_by])
    return _uncrossed(scored, titles, len(keep)) if program.sorted_by else scored


def _scored(program: Program, name: str, table: str, keep: Sequence[str]) -> tuple[str, list[str]]:
    """The query that answers each row alone, and the titles of its results and then of the kept columns."""
    dialect = DIALECTS[name]
    own = ["prediction", *(f"probability_{label}" for label in program.schema.classes), *program.further]
    own += [f"reason_{rank}" for rank in range(1, len(program.reasons) + 1)]
    titles, kept = _distinct_titles([*own, *keep], dialect), [f"source.{identifier(column)}" for column in keep]
    carried = {} if dialect.lateral else {f"kept_{number}": cell for number, cell in enumerate(kept, 1)}
    first = [f"{cell} AS {alias}" for alias, cell in carried.items()]
    first += [f"{reading(source, dialect, name)} AS {source.name}" for source in program.inputs.values()]
    selects = [(first, len(first))]
    for passed, steps in _stages(program):
        if (width := len(carried) + len(passed) + len(steps)) > dialect.most_columns:
            raise InputError(f"This model needs more than the {dialect.most_columns:,} columns that {name} allows.")
        worked = [f"{dialect.double.format(_render(step.value, dialect))} AS {step.name}" for step in steps]
        selects.append(([*filter(None, [", ".join([*carried, *passed])]), *worked], width))
    table, last = ".".join(map(identifier, table.split("."))) + " AS source", f"rulewright_{len(selects)}"
    results = list(zip(_results(program, dialect), titles, strict=False))
    if not dialect.lateral:
        final = [*zip(carried, titles[len(own) :], strict=True), *results]
        return f"{_chained(selects, table, dialect)}\n{_select(final, last)}", titles
    scored = f"{_chained(selects, '', dialect)}\n{_select(results, last)}"
    final = [*zip(kept, titles[len(own) :], strict=True), *((f"scored.{title}", title) for _, title in results)]
    return _select(final, f"{table}, LATERAL (\n{scored}) AS scored"), titles
