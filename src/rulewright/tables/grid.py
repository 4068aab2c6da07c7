"""A file's cells as they stand, before any is given a meaning. Every format is opened as a Grid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import category_text, is_gap
from rulewright.model.schema import Column, folded
from rulewright.tables.options import FileOptions

# Rows are passed on in blocks of about this many cells, whatever the size of the file.
BLOCK_CELLS = 1_000_000
_SAMPLE = 300


class Block(NamedTuple):
    """Consecutive rows. A column is text with "" for a blank cell, unless the format gave it a type."""

    columns: list[pa.ChunkedArray]
    lines: NDArray[np.int64]  # Where each row is in the file, from 1.

    def take(self, rows: NDArray[np.intp]) -> "Block":
        indices = pa.array(rows)
        return Block([column.take(indices) for column in self.columns], self.lines[rows])


@dataclass
class Grid:
    names: list[str]  # "" for a column without one.
    blocks: Iterable[Block] = ()
    # How the file was read. Going through the blocks may add to it.
    notes: list[str] = field(default_factory=list)
    # What `Block.lines` counts, and where the rows start.
    unit: str = "line"
    first_line: int = 1
    has_header: bool = True
    # Whether people lay such files out by hand, with empty rows and remarks.
    freeform: bool = True
    # Whether 72.401 has a decimal point unless something speaks against it.
    expects_point: bool = True
    # Whether the format has a type for numbers, so that whole numbers in text are codes, as they are in a frame.
    text_is_typed: bool = False
    # By option, such as "decimal": the values that some column has shown.
    shown: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # Makes `blocks` one block if that is faster, given the positions of the columns that must stay text.
    gather: Callable[[Collection[int]], None] = lambda _: None
    # By position: the kind, and any listed categories or date pattern.
    declared: Mapping[int, Column] = field(default_factory=dict)
    declared_outputs: Sequence[str] = ()
    # None if every column but the target is an input.
    declared_inputs: Sequence[str] | None = None


def text_block(rows: Sequence[Sequence[str]], lines: Sequence[int]) -> Block:
    columns = [pa.chunked_array([pa.array(cells, pa.string())]) for cells in zip(*rows, strict=True)]
    return Block(columns, np.array(lines, np.int64))


def whole(blocks: Sequence[Block]) -> Block:
    if not blocks:
        raise InputError("The table is empty: it has column names but no rows.")
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.chunks])
        for parts in zip(*(block.columns for block in blocks), strict=True)
    ]
    return Block(columns, np.concatenate([block.lines for block in blocks]))


def automatic_name(position: int) -> str:
    return f"column{position + 1}"


def distinct_names(names: Sequence[str], options: FileOptions) -> list[str]:
    """A name for every column. Those that are the same but for case are duplicates too."""
    key = str if options.case == "keep" else folded
    named = [name or automatic_name(position) for position, name in enumerate(names)]
    taken = set(map(key, named))
    first: dict[str, int] = {}
    copies: Counter[str] = Counter()
    for position, name in enumerate(named):
        earlier = first.setdefault(key(name), position)
        if earlier == position:
            continue
        if not options.rename_duplicates:
            by_case = "" if named[earlier] == name else f", or {option('case', 'keep')} if case tells them apart"
            raise InputError(
                f"In the header line, columns {earlier + 1} and {position + 1} have the duplicate name {name!r}. "
                f"Pass {option('rename_duplicates', True)} to number them{by_case}."
            )
        while key(named[position]) in taken:
            copies[key(name)] += 1
            named[position] = f"{name}_{copies[key(name)] + 1}"
        taken.add(key(named[position]))
    return named


def has(text: pa.ChunkedArray, mark: str) -> bool:
    return has_byte(text, mark) and bool(pc.any(pc.match_substring(text, mark)).as_py())


def has_byte(text: pa.ChunkedArray, mark: str) -> bool:
    """Looks at the storage, many times faster than at each cell. It may also see cells that are null or sliced off."""
    buffers = (chunk.buffers()[2] for chunk in text.chunks)
    return any((np.frombuffer(buffer, np.uint8) == ord(mark)).any() for buffer in buffers if buffer)


def cast_all(text: pa.ChunkedArray, kind: str = "float64") -> NDArray[Any] | None:
    """The values, if every cell is null or is written as a program would write it."""
    try:
        text.slice(0, 64).cast(kind)  # A cast goes through every cell before it fails.
        return text.cast(kind).to_numpy()
    except pa.ArrowInvalid:
        return None


def per_distinct(cells: pa.ChunkedArray, read: Callable[[Any], Any], kind: pa.DataType) -> pa.ChunkedArray:
    """What `read` gives for each cell, at one call for each distinct one. A null stays null."""
    encoded = cells.combine_chunks().dictionary_encode()
    return pa.chunked_array([pa.array(map(read, encoded.dictionary.to_pylist()), kind).take(encoded.indices)])


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string(cells.type):
        return cells
    midnight = " 00:00:00" if pa.types.is_timestamp(cells.type) else ""
    texts = per_distinct(cells, lambda c: None if is_gap(c) else category_text(c).removesuffix(midnight), pa.string())
    return texts.fill_null("")


def spread_sample(cells: pa.ChunkedArray) -> list[str]:
    """A few cells from each part of a column."""
    if len(cells) <= _SAMPLE:
        return cells.to_pylist()
    starts = np.linspace(0, len(cells) - _SAMPLE // 10, 10).astype(int).tolist()
    return [cell for start in starts for cell in cells.slice(start, _SAMPLE // 10).to_pylist()]
