"""Rows for an existing model, read as its schema says and a block at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from rulewright.errors import InputError
from rulewright.files import PathLike
from rulewright.model.inputs.encoding import column_positions
from rulewright.model.schema import Column, Schema, folded
from rulewright.tables.columns import ColumnReader, Request, Values
from rulewright.tables.grid import Block, Grid, as_text, automatic_name, distinct_names
from rulewright.tables.layout import tidy_blocks
from rulewright.tables.novelties import Novelties
from rulewright.tables.opening import naming, open_grid
from rulewright.tables.options import FileOptions

_AUTOMATIC_NAME = re.compile(r"column([1-9]\d*)")
_RENAME = " Pass --rename-duplicates to use the first."


class RowBlock(NamedTuple):
    n_rows: int
    # By the schema's names.
    columns: dict[str, Values]
    # The columns to carry along, as they were written.
    kept: list[pa.ChunkedArray]


@dataclass
class Rows:
    blocks: Iterator[RowBlock]
    kept_names: list[str]
    # Complete once the blocks have been gone through.
    notes: list[str]


@contextmanager
def open_rows(
    path: PathLike,
    schema: Schema,
    needed: Sequence[str],
    options: FileOptions,
    *,
    optional: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Iterator[Rows]:
    """`needed` and `optional` are the schema's columns or its target; `keep` are any of the file's."""
    with naming(path), open_grid(path, options, [*schema.source_positions, schema.target]) as grid:
        names = _file_names(grid, schema, options)
        offered = set(map(folded, filter(None, names)))
        wanted = list(dict.fromkeys([*needed, *(name for name in optional if folded(name) in offered)]))
        positions = dict(zip(wanted, column_positions(names, wanted, schema.source_positions, _RENAME), strict=True))
        if renamed := [f"{names[at]!r} as {name!r}" for name, at in positions.items() if names[at] != name]:
            grid.notes.append(f"Read the column {', '.join(renamed)}.")
        kept = column_positions(names, keep, hint=_RENAME)
        by_folded = {folded(column.name): column for column in schema.columns}
        known = {at: by_folded[folded(name)] for at, name in enumerate(names) if folded(name) in by_folded}
        # A row with nothing at all is spacing if it lacks the file's other columns too, else all missing.
        # Where the truth is read too, the rows are to be scored, and a row of totals must not be.
        tidied = tidy_blocks(grid, offered <= by_folded.keys(), {} if schema.target in positions else known)
        target = schema.target_reading or Column(schema.target)
        columns = {schema.target: replace(target, kind="category") if schema.classes else target} | schema.by_name()
        known = known | {at: columns[name] for name, at in positions.items()}
        blocks = _blocks(tidied, ColumnReader(grid, options), positions, kept, known)
        yield Rows(blocks, [names[at] for at in kept], grid.notes)


def _file_names(grid: Grid, schema: Schema, options: FileOptions) -> list[str]:
    if grid.has_header:
        if options.rename_duplicates:
            return distinct_names(grid.names, options)
        return [
            name or (automatic_name(at) if automatic_name(at) in schema.source_positions else "")
            for at, name in enumerate(grid.names)
        ]
    width, known = len(grid.names), [*schema.source_positions, schema.target]
    numbers = [int(match[1]) for name in known if (match := _AUTOMATIC_NAME.fullmatch(name))]
    if len(numbers) == len(known):  # Learned without a header too.
        known = list(map(automatic_name, range(max(*numbers, width))))
    elif options.header is None:
        raise InputError(
            f"Found no header line with the model's columns, such as {known[0]!r}. "
            "Pass --no-header if the file has all of them in order, without names."
        )
    if width == len(known) - 1:
        known.remove(schema.target)
    elif width != len(known):
        raise InputError(
            f"Without a header the file needs {len(known)} columns, or one fewer without the target, "
            f"but it has {width}."
        )
    grid.notes[:] = [f"Took the columns by position, {'with' if schema.target in known else 'without'} the target."]
    return known


def _blocks(
    blocks: Iterator[Block], reader: ColumnReader, positions: dict[str, int], kept: list[int], known: dict[int, Column]
) -> Iterator[RowBlock]:
    """`known` has all the model's columns that the file has, since any may show how the file is written."""
    novelties = [Novelties(known[at]) for at in positions.values()]
    for at, declared in reader.grid.declared.items():
        if declared.date_order and at in known:  # The file's own pattern goes before the model's.
            known[at] = replace(known[at], date_order=declared.date_order)
    for block in blocks:
        requests = {
            at: Request(each.name, block.columns[at], block.lines, each.kind, known=each) for at, each in known.items()
        }
        values = reader.read([requests[at] for at in positions.values()], requests.values())
        for novelty, cells in zip(novelties, values, strict=True):
            novelty.add(cells)
        yield RowBlock(
            len(block.lines), dict(zip(positions, values, strict=True)), [as_text(block.columns[at]) for at in kept]
        )
    reader.grid.notes += [line for novelty in novelties for line in novelty.notes()]
