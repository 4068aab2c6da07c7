"""A column in SQL, read as the training table wrote it. Text that a query cannot read stops it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import product

from rulewright.model import notation
from rulewright.model.schema import Column

_IS_TEXT = {
    "sqlite": "TYPEOF({0}) = 'text'",
    "duckdb": "TYPEOF({0}) = 'VARCHAR'",
    "postgresql": "CAST(PG_TYPEOF({0}) AS TEXT) IN ('text', 'character', 'character varying')",
}
_AROUND_NUMBERS = "".join(dict.fromkeys("".join(notation.CURRENCIES) + notation.LIMIT_SIGNS + "= \u00a0"))


def _case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in branches)} ELSE {otherwise} END"


@dataclass(frozen=True)
class CellReader:
    cell: str
    column: Column
    dialect: str
    literal: Callable[[str | float], str]
    # The dialect's own reading of a value of this kind.
    plain: Callable[[str], str]

    def read(self) -> str:
        column, text = self.column, f"TRIM(CAST({self.cell} AS TEXT))"
        if column.kind == "category" or not (column.reading or (column.kind, self.dialect) == ("date", "sqlite")):
            return self.plain(self.cell)
        gaps = ", ".join(map(self.literal, [*sorted(notation.NO_NUMBER), *column.missing]))
        missing, is_text = (f"{text} IS NULL OR {text} IN ({gaps})", "NULL"), _IS_TEXT[self.dialect].format(self.cell)
        if column.kind == "date":
            moment = _case([(is_text, self._date(text))], self.plain(self.cell))
            return _case([missing], f"COALESCE({moment}, {self._stop(text)})")
        if column.unit in notation.CLOCKS:
            value = _case([missing], self._clock(text))
        elif column.decimal or column.unit:
            value = _case([missing, (is_text, self._number(text))], self.plain(self.cell))
        else:
            value = _case([missing], self.plain(self.cell))
        codes = notation.missing_numbers(column.missing)
        return reduce(lambda inner, code: f"NULLIF({inner}, {self.literal(code)})", codes, value)

    def _stop(self, text: str) -> str:
        """An error that quotes the cell. A query has no way of its own to raise one."""
        message = f"{self.literal(f'Cannot read {self.column.name}: ')} || {text}"
        return (
            f"JSON_EXTRACT('{{}}', {message})" if self.dialect == "sqlite" else f"CAST({message} AS DOUBLE PRECISION)"
        )

    def _double(self, text: str) -> str:
        if self.dialect != "sqlite":
            return f"CAST({text} AS DOUBLE PRECISION)"
        return _case([(f"{text} GLOB '*[^0-9.eE+-]*'", self._stop(self.cell))], f"CAST({text} AS REAL)")

    def _without(self, text: str, parts: Iterable[str]) -> str:
        return reduce(lambda inner, part: f"REPLACE({inner}, {self.literal(part)}, '')", parts, text)

    def _number(self, text: str) -> str:
        unit, thousands = self.column.unit, "." if self.column.decimal == "," else ","
        units = dict.fromkeys(filter(None, [unit and f"{unit.removesuffix('s')}s", unit, unit.removesuffix("s")]))
        bare = f"TRIM({self._without(text, [*units, *notation.GROUPING])}, {self.literal(_AROUND_NUMBERS + '()+-−')})"
        grouped = f"{bare} LIKE '%{thousands}___' OR {bare} LIKE '%{thousands}___{self.column.decimal or '.'}%'"
        size = self._double(f"REPLACE({_case([(grouped, self._without(bare, thousands))], bare)}, ',', '.')")
        opening = f"SUBSTR(LTRIM({text}, {self.literal(_AROUND_NUMBERS)}), 1, 1)"
        value = size + " * " + _case([(f"{opening} IN ('-', '−', '(') OR {text} LIKE '%-'", "-1")], "1")
        if unit != "%":
            return value
        return f"{value} / " + _case(
            [(f"{self._without(text, '%')} <> {text}", "100"), (f"{size} > 1", self._stop(text))], "1"
        )

    def _clock(self, text: str) -> str:
        """With up to three digits before the first colon, or as a plain number."""
        branches = []
        for width, n_parts in product((1, 2, 3), (3, 2)):
            ends = (
                [f"1, {width}", f"{width + 2}, 2", f"{width + 5}"] if n_parts == 3 else [f"1, {width}", f"{width + 2}"]
            )
            first = 3600 if n_parts == 3 else notation.CLOCKS[self.column.unit]
            seconds = (f"{self._double(f'SUBSTR({text}, {end})')} * {first // 60**at}" for at, end in enumerate(ends))
            pattern = "_" * width + ":__" * (n_parts - 1) + "%" * (n_parts == 3)
            test = f"{text} LIKE '{pattern}' AND {text} NOT LIKE '-%'"
            branches.append((test, f"({' + '.join(seconds)}) / {notation.CLOCKS[self.column.unit]}"))
        return _case(branches, self._double(text))

    def _date(self, text: str) -> str:
        """ISO 8601, or three numbers in the column's order."""
        order, first = self.column.date_order, self.column.first_year or notation.USUAL_FIRST_YEAR
        slashed = f"REPLACE(REPLACE({text}, '.', '/'), '-', '/') || ' '"
        branches = [(f"{text} LIKE '____-__-__%'", text)]
        letters = "".join(letter for letter in order.lower() if letter in "dmy")[:3]
        layouts = product(*((2, 4) if letter == "y" else (1, 2) for letter in letters))
        for widths in layouts if letters in notation.DATE_ORDERS else ():
            parts, start = {}, 1
            for letter, width in zip(letters, widths, strict=True):
                parts[letter], start = "'0' || " * (width == 1) + f"SUBSTR({text}, {start}, {width})", start + width + 1
            if widths[letters.index("y")] == 2:
                parts["y"] = f"CAST({first} + (CAST({parts['y']} AS INTEGER) + {100 - first % 100}) % 100 AS TEXT)"
            iso = " || '-' || ".join(parts[letter] for letter in "ymd") + f" || SUBSTR({text}, {start - 1})"
            branches.append((f"{slashed} LIKE '{'/'.join('_' * width for width in widths)} %'", iso))
        return _case([(test, self.plain(f"({iso})")) for test, iso in branches], "NULL")
