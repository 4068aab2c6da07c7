"""A model as a Python module that needs only the standard library."""

import inspect
from typing import assert_never

from rulewright.export.formula import Apply, Expression, Input, IsIn, IsMissing, Program, Step
from rulewright.export.rule_formula import known_spellings
from rulewright.export.spellings import loose_matches
from rulewright.model.inputs import notation
from rulewright.model.schema import Column, folded

_OPENING = '''"""A Rulewright model that needs only Python's standard library.

A row maps column names to values, as csv.DictReader gives them. None, NaN and blank text are gaps.
"""

import math
import unicodedata
'''
_READERS = '''

def _category(cell):
    return None if cell is None or str(cell) in ("nan", "NaT", "<NA>") and not isinstance(cell, str) else str(cell)


def _spelled(cell, known, by_case, by_value):
    """The category that a cell means, though its case, its spaces or its digits are new."""
    text = _category(cell)
    if text is None or text in known or (text := text.strip()) in known:
        return text
    if by_value and re.fullmatch(r"[+-]?(0|[1-9]\\d*)(\\.\\d*)?([eE][+-]?\\d+)?", text):
        return by_value.get(float(text), text)
    return by_case.get(unicodedata.normalize("NFKC", text).casefold(), text)


def _number(cell, missing=(), decimal="", unit=""):
    if isinstance(cell, (str, datetime.time)):
        if (text := str(cell).strip()) in NO_NUMBER or text in missing:
            return None
        if (cell := read_number(text, decimal, unit)) is None:
            if unit == "%":
                raise ValueError(f"{text!r} is not a percentage with its sign.")
            cell = text
    elif isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds() / CLOCKS.get(unit, 86400)
    elif type(cell) is not float and _category(cell) is None:
        return None
    number = float(cell)
    return None if number != number or missing and number in missing_numbers(missing) else number


def _date(cell, missing=(), date_order="", first_year=0):
    """Days since 1970."""
    if _category(cell) is None or (text := str(cell).strip()) in NO_NUMBER or text in missing:
        return None
    moment = read_date(text, date_order, first_year) or datetime.datetime.fromisoformat(text)
    days = moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp() / 86400
    return None if days in missing_days(missing, date_order) else days
'''
_REGRESSOR = '''

def predict(row):
    """The predicted number."""
    return _infer(row)[0]
'''
_FURTHER = '''

def results(row):
    """The prediction and the figures that go with it, by name."""
    return dict(zip(RESULTS, _infer(row)))
'''
_QUANTILES = '''

def predict(rows):
    """A number for each row, in a list. Give all of a forecast's quantiles together, since they are sorted."""
    rows, forecasts = list(rows), {}
    answers = [_infer(row)[0] for row in rows]
    for at, row in enumerate(rows):
        if answers[at] is not None:
            forecasts.setdefault(tuple(_category(row[name]) for name in TASKS), []).append(at)
    for places in forecasts.values():
        places.sort(key=lambda at: _number(rows[at][LEVEL]))
        for at, answer in zip(places, sorted(answers[at] for at in places)):
            answers[at] = answer
    return answers
'''
_CLASSIFIER = '''

def predict(row):
    """The predicted class."""
    winner = _infer(row)[0]
    return None if winner is None else CLASSES[int(winner)]


def predict_proba(row):
    """Each class's probability."""
    return dict(zip(CLASSES, _infer(row)[1:]))
'''
_FUNCTIONS = {
    "floor": "math.floor",
    "exp": "math.exp",
    "ln": "math.log",
    "sqrt": "math.sqrt",
    "abs": "abs",
    "min": "min",
    "max": "max",
}


def _operand(expression: Expression) -> str:
    bare = not isinstance(expression, Apply) or expression.operator in _FUNCTIONS
    return _render(expression) if bare else f"({_render(expression)})"


def _render(expression: Expression) -> str:
    match expression:
        case float():
            return repr(expression)
        case Input(name) | Step(name):
            return name
        case IsMissing(source):
            return f"{source.name} is None"
        case IsIn(source, texts):
            return f"{source.name} in {{{', '.join(map(repr, texts))}}}"
        case Apply("where", (test, then, otherwise)):
            return f"{_operand(then)} if {_render(test)} else {_render(otherwise)}"
        case Apply(operator, operands) if operator in _FUNCTIONS:
            return f"{_FUNCTIONS[operator]}({', '.join(map(_render, operands))})"
        case Apply(operator, operands):
            return f" {'==' if operator == '=' else operator} ".join(map(_operand, operands))
    assert_never(expression)


def _reading(source: Input) -> str:
    """A call of the cell's reader, with how the training table was written."""
    column, known = source.column, {"number": ("decimal", "unit"), "date": ("date_order", "first_year")}
    if column.kind == "category":
        return f"_spelled(row[{column.name!r}], *_{source.name.upper()})"
    fields = (field for field in ("missing", *known[column.kind]) if field in column.reading)
    return f"_{column.kind}(row[{column.name!r}]{''.join(f', {field}={column.reading[field]!r}' for field in fields)})"


def _spellings(column: Column) -> tuple[dict[str, int], dict[str, str], dict[float, str]]:
    """The known texts are a dict, since a set would be written in another order each time."""
    loose = loose_matches(column)
    return dict.fromkeys(known_spellings(column), 1), {folded(each): each for each in loose.in_any_case}, loose.by_value


def python_text(program: Program, printed: str) -> str:
    """`printed` is the model in words, which the module carries as a comment."""
    results = program.results
    body = [f"{each.name} = {_reading(each)}" for each in program.inputs.values()]
    body += [f"{step.name} = {_render(step.value)}" for step in program.steps]
    if program.unanswered is not None:
        body += [f"if {_render(program.unanswered)}:", f"    return [None] * {len(results)}"]
    body.append(f"return [{', '.join(map(_render, results))}]")
    constants: dict[str, object] = {"COLUMNS": tuple(program.inputs), "CLASSES": program.schema.classes}
    if program.sorted_by:
        constants |= {"LEVEL": program.sorted_by[0], "TASKS": tuple(program.sorted_by[1:])}
    constants |= {"RESULTS": ("prediction", *program.further)} if program.further else {}
    categorical = [each for each in program.inputs.values() if each.column.kind == "category"]
    spellings = (f"_{each.name.upper()} = {_spellings(each.column)!r}\n" for each in categorical)
    return "".join(
        [
            _OPENING,
            "\n",
            *(f"# {line.removeprefix('# ')}\n" for line in printed.splitlines()),
            "\n",
            *(f"{name} = {value!r}\n" for name, value in constants.items()),
            _CLASSIFIER if program.schema.classes else _QUANTILES if program.sorted_by else _REGRESSOR,
            _FURTHER * bool(program.further),
            "\n\ndef _infer(row):\n",
            *(f"    {line}\n" for line in body),
            "\n\n" * bool(categorical),
            *spellings,
            _READERS,
            "\n\n# Numbers, durations and dates as people write them.\n",
            inspect.getsource(notation).partition('"""\n')[2],
        ]
    )
