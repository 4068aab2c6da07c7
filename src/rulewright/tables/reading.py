"""A whole file as a pandas frame of numbers, dates and categories."""

import logging
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewright.data.kinds import record_readings
from rulewright.data.limits import MAX_CATEGORIES
from rulewright.data.spellings import merge_spellings
from rulewright.errors import InputError, option
from rulewright.files import PathLike
from rulewright.model.inputs.notation import GAP_WORDS
from rulewright.model.schema import find_column
from rulewright.tables.columns import ColumnReader, Request
from rulewright.tables.grid import Grid, distinct_names, has_byte, spread_sample, whole
from rulewright.tables.layout import tidy_blocks
from rulewright.tables.opening import naming, open_grid
from rulewright.tables.options import (
    DateOrder,
    DecimalMark,
    FileOptions,
    LetterCase,
    ReadingOptions,
    documenting_options,
)

# pandas' own type for text: str, or before pandas 3 object, where "str" would turn a missing value into "None".
_TEXT = pd.Index([""]).dtype


@dataclass
class RawTable:
    """All of a file's rows, before its columns are read."""

    path: PathLike
    options: ReadingOptions
    grid: Grid
    names: list[str]
    columns: dict[str, Request] = field(default_factory=dict)
    merges: list[str] = field(default_factory=list)

    def find(self, given: str) -> str:
        """The column with this name, or else with this number from 1."""
        numbered = given not in self.names and given.isdecimal() and 1 <= int(given) <= len(self.names)
        return self.names[int(given) - 1] if numbered else find_column(given, self.names)

    def find_all(self, given: Sequence[str], *, strict: bool = False) -> set[str]:
        """`a,b` is two columns unless one has that name. Unless `strict`, an unknown name is passed over."""
        found = set()
        for each in given:
            try:
                found.add(self.find(each))
            except InputError:
                if "," in each:
                    found |= self.find_all(each.split(","), strict=strict)
                elif strict:
                    raise
        return found


@documenting_options
def read_table(
    path: PathLike,
    *,
    header: bool | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    skip_lines: int | None = None,
    pad_rows: bool = False,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    case: LetterCase | None = None,
    rename_duplicates: bool = False,
    ignore: str | int | Iterable[str | int] | None = None,
    categorical: str | int | Iterable[str | int] | None = None,
    numeric: str | int | Iterable[str | int] | None = None,
) -> pd.DataFrame:
    """Read CSV or other text, Excel, Parquet, Stata, SAS, SPSS, ARFF or KEEL, compressed or not.

    What is not given is worked out from the file. `missing`, `ignore`, `categorical` and `numeric` take one value
    or a list. A column is given by its name, or by its number from 1.

    Parameters
    ----------
    path
        The file, or "-" for standard input.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers, dates or categories. `attrs["notes"]` says how the file was read, and a model that is
        fitted to the frame reads later rows in the same way.

    Raises
    ------
    InputError
        If the file is damaged, or reads two ways. The message names the place, and any keyword that settles it.
    """
    reading = _keyword_options(locals())
    with naming(path):
        table = raw_table(path, reading)
        table.find_all([*reading.ignore, *reading.categorical, *reading.numeric], strict=True)
        frame = typed_frame(table, table.find_all(reading.ignore))
    for line in table.merges:
        logging.getLogger(__name__).warning(line)
    frame.attrs["notes"] = (*table.grid.notes, *table.merges)
    return frame


def _keyword_options(arguments: dict[str, Any]) -> ReadingOptions:
    given: dict[str, Any] = {}
    for each in fields(ReadingOptions):
        if (value := arguments.get(each.name)) is None:
            continue
        if each.default == ():
            value = tuple(map(str, [value] if np.isscalar(value) else value))
        given[each.name] = str(value) if each.name == "sheet" else value
    return ReadingOptions(**given)


def raw_table(path: PathLike, given: FileOptions) -> RawTable:
    options = ReadingOptions(**asdict(given))
    with open_grid(path, options) as grid:
        table = RawTable(path, options, grid, names := distinct_names(grid.names, options))
        categorical = table.find_all(options.categorical)
        grid.gather({position for position, name in enumerate(names) if name in categorical})
        block = whole(list(tidy_blocks(grid, False, {})))
    # Separators at the start or the end of each line make columns with no name and no cells.
    kept = [position for position, name in enumerate(grid.names) if name or not _is_blank(block.columns[position])]
    if not grid.has_header:
        kept = list(range(max(kept, default=0) + 1))
    table.names = [names[at] for at in kept]
    for at in kept:
        request, known = Request(names[at], block.columns[at], block.lines), grid.declared.get(at)
        table.columns[names[at]] = request._replace(kind=known.kind, known=known) if known else request
    return table


def typed_frame(table: RawTable, ignored: Collection[str], texts: Collection[str] = ()) -> pd.DataFrame:
    """The columns that are not ignored, and how they were read. `texts` are categories, beside those of the options."""
    kinds = dict.fromkeys(table.find_all(table.options.numeric), "number")
    kinds |= dict.fromkeys([*table.find_all(table.options.categorical), *texts], "category")
    requests = [
        request._replace(kind=kinds[name], lenient=True) if name in kinds else request
        for name, request in table.columns.items()
        if name not in ignored
    ]
    reader, caller = ColumnReader(table.grid, table.options), copy_context()  # The context spells options in messages.
    columns: dict[str, Any] = dict(zip((request.name for request in requests), reader.read(requests), strict=True))
    texts = [name for name, cells in columns.items() if not isinstance(cells, np.ndarray)]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        run = pool.map if texts and len(columns[texts[0]]) > MAX_CATEGORIES else map
        found = run(lambda name: caller.copy().run(_categories_of, reader, table.columns[name], columns[name]), texts)
        for name, (cells, notes) in zip(texts, found, strict=True):
            columns[name] = cells
            table.merges += notes
    # Arrow's arrays are read-only, and a frame's cells must be writable.
    columns |= {name: np.require(cells, None, "W") for name, cells in columns.items() if isinstance(cells, np.ndarray)}
    frame = pd.DataFrame(columns, copy=False)
    record_readings(frame, (reader.reading(name, cells) for name, cells in columns.items()))
    return frame


def _is_blank(cells: pa.ChunkedArray) -> bool:
    if not pa.types.is_string(cells.type):
        return cells.null_count == len(cells)
    return not any(pc.any(pc.not_equal(pc.ascii_trim_whitespace(part), "")).as_py() for part in (cells[:1], cells))


def _categories_of(reader: ColumnReader, request: Request, cells: pa.ChunkedArray) -> tuple[Any, list[str]]:
    """With notes on the spellings that were merged."""
    if len(cells) > MAX_CATEGORIES and len(set(sample := spread_sample(cells))) == len(sample):
        return _plain_text(cells), []
    encoded, known, case = cells.dictionary_encode(), request.known, reader.options.case
    spellings = encoded.chunk(0).dictionary.to_pylist()  # The chunks share it.
    indices = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.intp)
    counts = dict(zip(spellings, np.bincount(indices).tolist(), strict=True))
    merged = merge_spellings(counts, merge_short_codes=case == "ignore", values=known.categories)
    for forms in merged.doubtful if case is None else ():
        row = max(pc.index(pc.utf8_trim_whitespace(cells), form).as_py() for form in forms[:2])
        raise InputError(
            f"{reader.place(request, row)}: {' and '.join(map(repr, forms))} differ only by case. Pass "
            f"{option('case', 'keep')} if they are different codes, or {option('case', 'ignore')} if they are the same."
        )
    # Of its categories, a model needs to hear only of those that could be taken for gaps.
    values = tuple(sorted(GAP_WORDS.intersection(known.categories)))
    reader.found[request.name] |= {"kind": "category", "categories": values, "spellings": merged.others()}
    levels = [merged.category_of.get(each, each) for each in known.categories] if known.ordered else []
    categories = pd.Index([*levels, *sorted(set(merged.category_of.values()))], dtype=_TEXT).unique()
    notes = merged.notes(request.name) + [
        f"In {request.name!r}, {each!r} may be a slip for {each[:-1]!r}. They are kept apart."
        for each in categories.tolist()
        if each.endswith(".") and each[:-1] in categories
    ]
    codes = categories.get_indexer(pd.Index([merged.category_of.get(each) for each in spellings], dtype=_TEXT))
    return pd.Categorical.from_codes(codes, categories, known.ordered).take(indices), notes


def _plain_text(cells: pa.ChunkedArray) -> Any:
    """For identifiers and free text: listing their categories would take longer than reading the file."""
    text = pc.utf8_trim_whitespace(cells) if has_byte(cells, " ") else cells
    short = text.filter(pc.less_equal(pc.binary_length(text), max(map(len, GAP_WORDS))))
    if pc.any(pc.is_in(short, missing := pa.array(GAP_WORDS))).as_py():
        text = pc.if_else(pc.is_in(text, missing), None, text)
    return text.to_numpy() if isinstance(_TEXT, np.dtype) else pd.array(text, dtype=_TEXT)
