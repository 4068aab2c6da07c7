"""Weka's ARFF, dense and sparse, and KEEL's dialect of it."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from rulewright.data.limits import MAX_SPARSE_CELLS
from rulewright.errors import InputError
from rulewright.model.schema import Column
from rulewright.tables.grid import BLOCK_CELLS, Block, Grid, text_block

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)")
_VALUE = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*)\s*(?:,|$)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s'\"}}])%)*")
_ROW_WEIGHT = re.compile(r",\s*\{\s*[\d.eE+-]+\s*\}$")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "date": "date", "string": ""}
# Java's letters in a date pattern, as `strptime` has them.
_DATE_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_DATE_PARTS = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"} | dict(
    zip("yMdHhmsSaEZXz", ["%Y", "%m", "%d", "%H", "%I", "%M", "%S", "%f", "%p", "%a", "%z", "%z", "%Z"], strict=True)
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}

Lines = Iterator[tuple[int, str]]


def arff_grid(text: IO[str]) -> Grid:
    n_sparse = sum(piece.count("\n{") for piece in iter(lambda: text.read(1 << 22), ""))
    text.seek(0)
    lines = _content_lines(text)
    attributes: list[tuple[str, Column | None, str]] = []
    roles: dict[str, list[str]] = {}
    for number, line in lines:
        keyword, *rest = line.split(maxsplit=1)
        keyword, argument = keyword.lower(), "".join(rest)
        if keyword == "@data":
            break
        if keyword == "@attribute":
            attributes.append(_attribute(number, argument))
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            roles.setdefault(keyword.removesuffix("s"), []).extend(map(_unquoted, _values(argument)))
        elif keyword != "@relation":
            raise InputError(f"Line {number} should be @attribute or @data, but starts with {keyword!r}.")
    if not attributes:
        raise InputError("The file declares no @attribute.")
    if (n_cells := n_sparse * len(attributes)) > MAX_SPARSE_CELLS:
        raise InputError(f"The sparse rows stand for {n_cells:,} cells, and the limit is {MAX_SPARSE_CELLS:,}.")
    names, columns, defaults = map(list, zip(*attributes, strict=True))
    return Grid(
        names,
        _blocks(lines, defaults),
        freeform=False,
        declared={position: column for position, column in enumerate(columns) if column},
        declared_outputs=roles.get("@output", ()),
        declared_inputs=roles.get("@input"),
    )


def _content_lines(text: IO[str]) -> Lines:
    for number, line in enumerate(text, 1):
        content = _BEFORE_COMMENT.match(line) if "%" in line else None
        if stripped := (content[0] if content else line).strip():
            yield number, stripped


def _attribute(number: int, declaration: str) -> tuple[str, Column | None, str]:
    """The name; the kind, unless it is a string; and what a sparse row means by leaving it out."""
    parts = _ATTRIBUTE.match(declaration)
    if parts and parts[2].startswith("{"):
        values = list(map(_unquoted, _values(parts[2][1:-1])))
        listed = tuple(value for value in values if value not in ("", "?", "<null>"))
        return _unquoted(parts[1]).strip(), Column("", "category", listed), values[0]
    if not parts or parts[2].lower() not in _KINDS:
        raise InputError(f"Line {number}: an attribute needs a name, then numeric, string, date or a list in braces.")
    kind: Any = _KINDS[parts[2].lower()]
    pattern = _DATE_PART.sub(_strptime_part, _unquoted(parts[3])) if kind == "date" else ""
    column = Column("", kind, date_order=pattern if "%" in pattern else "") if kind else None
    return _unquoted(parts[1]).strip(), column, "0" if kind == "number" else ""


def _strptime_part(part: re.Match[str]) -> str:
    return part[1] if part[1] is not None else _DATE_PARTS.get(part[0]) or _DATE_PARTS.get(part[2], part[0])


def _values(line: str) -> list[str]:
    if "'" not in line and '"' not in line:
        return line.split(",")
    values = _VALUE.findall(line)
    return values if line.endswith(",") else values[:-1]  # The pattern matches once more at the end.


def _unquoted(value: str) -> str:
    value = value.strip()
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _row(number: int, line: str, defaults: list[str]) -> list[str]:
    if line.endswith("}") and _ROW_WEIGHT.search(line):
        raise InputError(f"Line {number} ends in a row weight, which Rulewright does not read from files.")
    if line.startswith("{") and line.endswith("}"):
        return _sparse_row(number, line[1:-1].strip(), defaults)
    cells = _values(line)
    if len(cells) == 1 < len(defaults):  # Weka also takes tabs and spaces for separators.
        cells = re.findall(rf"{_QUOTED}|\S+", line)
    if len(cells) == len(defaults) + 1 and not cells[-1]:
        cells.pop()
    if len(cells) != len(defaults):
        raise InputError(f"Line {number} has {len(cells)} values, but {len(defaults)} attributes are declared.")
    return list(map(_unquoted, cells))


def _sparse_row(number: int, entries: str, defaults: list[str]) -> list[str]:
    cells = defaults.copy()
    for entry in _values(entries) if entries else ():
        index, *value = entry.split(maxsplit=1) or [""]
        if not (value and index.isdecimal() and int(index) < len(cells)):
            raise InputError(f"Line {number}: {entry.strip()!r} is not an index below {len(cells)} and a value.")
        cells[int(index)] = _unquoted(value[0])
    return cells


def _blocks(lines: Lines, defaults: list[str]) -> Iterator[Block]:
    while batch := list(islice(lines, BLOCK_CELLS // len(defaults) + 100)):
        yield text_block([_row(number, line, defaults) for number, line in batch], [number for number, _ in batch])
