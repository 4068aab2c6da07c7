"""Lines of text into statements, or into a message that says what was expected."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, UnexpectedInput, UnexpectedToken

from rulewright.errors import InputError
from rulewright.model.text.declarations import BLANKS, OF_COLUMNS, OF_COMBINERS, OF_RULE_MODELS, OF_SCHEMAS, ORDER
from rulewright.model.text.statements import INFIX, Statements
from rulewright.model.text.words import BARE_NAME, IDENTIFIER, NUMBER

_CONTINUATION = re.compile(r"\s*(and|or|then)\s", re.IGNORECASE)
_ENDS_IN_COMMA = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^"#])*,\s*')
_TERMINALS = {
    "NAME": BARE_NAME.replace(" ", "[ \\t]+"),
    "IDENTIFIER": IDENTIFIER.replace(" ", "[ \\t]+"),
    "NUMBER.1": NUMBER,
    # A whole entry, so that it does not take the start of a name such as 7up.
    "LONE_NUMBER.1": rf"{NUMBER}(?=\s*(?:[,=}}#]|$))",
    "INFIX": "|".join(map(re.escape, INFIX)),
    "KEYWORD": rf"(?i:{'|'.join([*OF_SCHEMAS, *OF_RULE_MODELS, *OF_COMBINERS, ORDER, BLANKS])})\b",
    "COLUMN_KEYWORD": rf"(?i:{'|'.join(OF_COLUMNS)})\b",
}
_EXPECTED = {
    "NAME": "a name",
    "QUOTED": "a name in double quotes",
    "NUMBER": "a number",
    "DATE": "a date",
    "COMPARE": "a comparison such as `>=`",
    "UNCONDITIONAL": "`always`",
    "KIND": "`number`, `category` or `date`",
    "SENTENCES": "the sentence that says how rules are combined",
    "_INDEX": "the rule's number",
    "_TOWARD": "`->`",
    "_BACK": "`<-`",
    "_PLUS_MINUS": "`+-`",
    "_TIMES": "`*`",
    "SIGN": "a sign",
    "SHARING": "`OR`",
    "LONE_NUMBER": "a number",
    "IDENTIFIER": "a column",
    "INFIX": "an operator such as `/`",
    "KEYWORD": "a declaration such as `classes`",
    "COLUMN_KEYWORD": "a clause such as `spelled`",
    "_IF": "`IF`",
    "_AND": "`AND`",
    "_THEN": "`THEN`",
    "$END": "the end of the line",
}


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("rules.lark").read_text(encoding="utf-8")
    for terminal, pattern in _TERMINALS.items():
        grammar += "{}: /{}/\n".format(terminal, pattern.replace("/", "\\/"))
    starts = ["heading", "rules_statement", "combiner_statement", "weights", "definition"]
    return Lark(grammar, parser="lalr", start=starts, transformer=Statements())


def _expected(text: str, start: str, position: int) -> str:
    """What could follow the part of `text` that was understood."""
    parser = _parser().parse_interactive(text[:position], start=start)
    parser.exhaust_lexer()
    literals = {terminal.name: terminal.pattern.value for terminal in _parser().terminals}
    words = sorted(
        _EXPECTED.get(name) or f"`{name[1:].lower().replace('_', ' ') if name[0] == '_' else literals[name]}`"
        for name in parser.accepts()
    )
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def parse_statement(text: str, start: str) -> Any:
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        position = len(text) if ended else error.pos_in_stream or 0
        found = "the line ends" if ended else f"it says {' '.join(text[position:].split())[:30]!r}"
        raise InputError(f"expected {_expected(text, start, position)} where {found}.") from None


def statement_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each statement with its line number. It goes on after a comma, and in lines that start with AND, or or THEN."""
    first, statement = 0, ""
    for number, line in enumerate(text.splitlines(), 1):
        if statement and (_CONTINUATION.match(line) or _ENDS_IN_COMMA.fullmatch(statement.rpartition("\n")[2])):
            statement += f"\n{line}"
        elif line.strip()[:1] not in ("", "#"):
            if statement:
                yield first, statement
            first, statement = number, line
    if statement:
        yield first, statement
