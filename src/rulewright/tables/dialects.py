"""Which separator and quotes a text table uses."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from rulewright.errors import InputError
from rulewright.model.schema import folded
from rulewright.tables.layout import Record, n_filled, usual_width

# On a tie the earlier wins: in 1,5;2,5 both the semicolon and the comma split every line alike.
_SEPARATORS = "\t;|,"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "space": " "}
_SPACE_BEFORE_QUOTE = re.compile(r"""[\t;|,] +["']""")
_SINGLE_QUOTED = re.compile(r"(?:^|[\t;|, ])'[^'\n]+'(?=$|[\t;|, ])", re.MULTILINE)
_ESCAPED_QUOTE = re.compile(r'[^\t;|,"\\]\\"[^\t;|,\n"]')


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None
    # Whether spaces after a separator are padding. With " " as the separator, any run of blanks is one.
    padded: bool = False

    def records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[tuple[Record, int]]:
        """Each record, with the number of lines read so far."""
        if self.separator == " " and self.padded:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        seen: list[str] = []
        done = 0
        try:
            for cells in self._reader((seen.append(line) or line for line in lines), strict=False):  # type: ignore[func-returns-value]
                if len(seen) > 1 or (cells and cells[-1].endswith("\n")):
                    # A quote that is never closed would swallow the rows after it.
                    next(self._reader(seen, strict=True))
                yield Record(first_line + done, cells), done + len(seen)
                done += len(seen)
                seen.clear()
        except csv.Error as error:
            raise InputError(
                f"Line {first_line + done} opens a quote that is not closed, or has a cell of over "
                f"{csv.field_size_limit():,} characters."
            ) from error

    def _reader(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def sample(self, lines: Sequence[str], first_line: int) -> list[Record]:
        """The records up to the first that is broken, or cut off by the end of `lines`."""
        records: list[Record] = []
        try:
            for record, _ in self.records(lines, first_line):
                records.append(record)
        except InputError:
            pass  # Reading the rows finds it again, if it is real.
        return records


def find_dialect(lines: Sequence[str], separator: str | None, expected: Collection[str]) -> Dialect:
    text = "".join(lines)
    single = len(_SINGLE_QUOTED.findall(text)) >= max(2, len(lines) / 2, text.count('"') / 2)
    base = Dialect(
        ",",
        quote="'" if single else '"',
        escape="\\" if _ESCAPED_QUOTE.search(text) else None,
        padded=bool(_SPACE_BEFORE_QUOTE.search(text)),
    )
    blanks = base._replace(separator=" ", padded=True)
    if separator == "spaces":
        return blanks
    if separator is not None:
        separator = _NAMED_SEPARATORS.get(separator, separator)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(f'A separator is one character, "tab" or "spaces", not {separator!r}.')
        return base._replace(separator=separator)
    wanted = set(map(folded, expected))
    scores = {base._replace(separator=mark): (0, 0.0) for mark in _SEPARATORS if mark in text}
    scores = {dialect: _score(dialect, lines, wanted) for dialect in scores}
    best = max(scores, key=scores.__getitem__, default=base)
    score = scores.get(best, (0, 0.0))
    if not score[1]:
        best, score = base, _score(base, lines, wanted)
    # Spaces are also part of ordinary text, so they only win if the first line has no other separator.
    if score[1] < 0.5 or (score[1] < 1 and best.separator not in lines[0]) or best.separator == "\t":
        for dialect in (blanks, base._replace(separator=" ", padded=False)):
            if (spaced := _score(dialect, lines, wanted)) > score and spaced[1] > 0.8:
                best, score = dialect, spaced
    return best


def _score(dialect: Dialect, lines: Sequence[str], wanted: set[str]) -> tuple[int, float]:
    """The most expected names in one line, then the share of lines that have the usual number of cells."""
    records = [record for record in dialect.sample(lines, 1) if record.cells and not record.cells[0].startswith("#")]
    named = max((len(wanted.intersection(map(folded, cells))) for _, cells in records[:50]), default=0) if wanted else 0
    width = usual_width(records)
    if width < 2:
        return named, 0.0
    # A header without the separator speaks against it, as when decimal commas split the rows alone.
    return named, sum(len(cells) == width or not n_filled(cells) for _, cells in records) / len(records)
