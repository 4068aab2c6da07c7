"""How names, labels, numbers and dates are written in rules, and read back exactly."""

import json
import math
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from rulewright.model.inputs.cells import EPOCH
from rulewright.model.schema import Label

_RESERVED = "if|and|or|then|is|not|one of|none of|missing|known|covers|certainty|certainties"
_WORD = rf"(?!(?i:{_RESERVED})(?![\w./-]))\w[\w./-]*"
# What may stand without quotes. Later words start with a letter, so that a weight is never part of a label.
BARE_NAME = rf"-?{_WORD}(?: (?!\d){_WORD})*"
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
# A column's name in an expression, where `/` and `-` are operators.
IDENTIFIER = r"[^\W\d][\w.]*(?: \w[\w.]*)*"
_ASCII_SIGNS = {"→": "->", "←": "<-", "±": "+-", "×": "*", "²": "^2"}
_DAY = timedelta(days=1)


class Word(NamedTuple):
    text: str
    is_quoted: bool

    @property
    def label(self) -> Label:
        return self.text if self.is_quoted else bare_label(self.text)


def quoted(text: str) -> str:
    """A JSON string in which everything invisible is escaped, so that it cannot break a line or steer a terminal."""
    return "".join(
        letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in json.dumps(text, ensure_ascii=False)
    )


def printable(text: str, encoding: str) -> str:
    """For a stream that lacks some letters, as on Windows: the signs in ASCII, which reads back, and others escaped."""
    lacking = {letter: json.dumps(letter)[1:-1] for letter in set(text) if not letter.encode(encoding, "ignore")}
    if not lacking:
        return text
    signs = {sign: plain for sign, plain in _ASCII_SIGNS.items() if sign in lacking}
    text = re.sub(r'"(?:[^"\\]|\\.)*"|.', lambda match: signs.get(match[0], match[0]), text)
    return text.translate(str.maketrans(lacking))


def name_text(name: str) -> str:
    return name if re.fullmatch(BARE_NAME, name) else quoted(name)


def number_text(number: float, *, signed: bool = False) -> str:
    """The shortest text that reads back as the same float."""
    text = repr(float(number) + 0.0).removesuffix(".0")
    return f"+{text}" if signed and number >= 0 else text


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else f"{100 * share:.2g}%"


def three_digits(number: float, *, signed: bool = False) -> str:
    """Large numbers are written out in full."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:{'+' * signed}{',.0f' if 1000 <= abs(rounded) < 1e15 else 'g'}}"


def factor_text(weight: float) -> str:
    """exp(weight), in the fewest digits whose logarithm is the weight, or is as near to it as a factor's can be."""
    factor = math.exp(weight)
    shortened = (float(f"{factor:.{digits}g}") for digits in range(1, 18))
    return number_text(next(each for each in shortened if math.log(each) in (weight, math.log(factor))))


def bare_label(text: str) -> Label:
    """What a label without quotes means."""
    if text in ("True", "False"):
        return text == "True"
    if re.fullmatch(NUMBER, text):
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return text


def label_text(label: Label) -> str:
    if isinstance(label, str):
        return name_text(label) if isinstance(bare_label(label), str) else quoted(label)
    return repr(label).replace("e+", "e")


def days_of(date: str) -> float:
    return (datetime.fromisoformat(date) - EPOCH) / _DAY


def date_text(days: float) -> str:
    """An ISO date, with the time if it has one. A moment that this cannot state exactly stays a count of days."""
    with suppress(OverflowError):
        moment = EPOCH + days * _DAY
        for precision in ("minutes", "seconds", "microseconds"):
            text = moment.isoformat(timespec=precision).removesuffix("T00:00")
            if days_of(text) == days:
                return text
    return number_text(days)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned_lines(rows: list[list[str]], left: int, widest: int | None = None) -> list[str]:
    """The first `left` columns are text, and the rest numbers. No cell is padded past `widest`."""
    longest = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    widths = [min(width, widest or width) for width in longest]
    padded = ([f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(row)] for row in rows)
    return ["  ".join(cells).rstrip() for cells in padded]
