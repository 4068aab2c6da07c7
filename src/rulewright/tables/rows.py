"""Rows for an existing model, read as its schema says and a block at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from rulewright.errors import InputError
from rulewright.files import PathLike
from rulewright.model.schema import Column, Schema, find_column, folded
from rulewright.tables.columns import ColumnReader, Request, Values
from rulewright.tables.grid import Grid, as_text, automatic_name, distinct_names
from rulewright.tables.layout import tidy_blocks
from rulewright.tables.novelties import Novelties
from rulewright.tables.opening import naming, open_grid
from rulewright.tables.options import FileOptions

_AUTOMATIC_NAME = re.compile(r"column([1-9]\d*)")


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
        positions = _match(names, needed, optional, schema, grid.notes)
        kept = [_position(names, name) for name in keep]
        # A row with nothing at all is spacing if it lacks the file's other columns too, else all missing.
        only_inputs = {folded(name) for name in names if name} <= set(map(folded, schema.source_positions))
        # Where the truth is read too, the rows are to be scored, and a row of totals must not be.
        by_folded = {folded(column.name): column for column in schema.columns if schema.target not in positions}
        known = {at: by_folded[folded(name)] for at, name in enumerate(names) if folded(name) in by_folded}
        grid.blocks = tidy_blocks(grid, keep_empty=only_inputs, known=known)
        yield Rows(_blocks(grid, schema, options, positions, kept), [names[at] for at in kept], grid.notes)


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


def _position(names: list[str], given: str) -> int:
    name = find_column(given, [name for name in dict.fromkeys(names) if name])
    if names.count(name) > 1:
        raise InputError(f"The header line has the duplicate name {name!r}. Pass --rename-duplicates to use the first.")
    return names.index(name)


def _match(
    names: list[str], needed: Sequence[str], optional: Sequence[str], schema: Schema, notes: list[str]
) -> dict[str, int]:
    """Where the file has each column."""
    by_folded: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        by_folded.setdefault(folded(name), []).append(position)
    positions, required = {}, set(needed)
    for name in dict.fromkeys(chain(needed, optional)):
        # A name that is exactly another of the model's columns cannot stand in for this one.
        found = [
            at
            for at in by_folded.get(folded(name), ())
            if names[at] == name or names[at] not in schema.source_positions
        ]
        if len(found) == 1:
            positions[name] = found[0]
        elif found or name in required:
            spare = [each if each == name or each not in schema.source_positions else "" for each in names]
            try:
                positions[name] = _position(spare, name)
            except InputError as error:
                raise InputError(f"{error} The model's rules use {name!r}.") from error
    if renamed := [f"{names[at]!r} as {name!r}" for name, at in positions.items() if names[at] != name]:
        notes.append(f"Read the column {', '.join(renamed)}.")
    return positions


def _blocks(
    grid: Grid, schema: Schema, options: FileOptions, positions: dict[str, int], kept: list[int]
) -> Iterator[RowBlock]:
    target = replace(schema.target_reading or Column(schema.target), kind="category" if schema.classes else "number")
    columns = {schema.target: target} | schema.by_name()
    by_folded = {folded(name): column for name, column in columns.items()}
    reader = ColumnReader(grid, options)
    novelties = {name: Novelties(columns[name]) for name in positions}
    for block in grid.blocks:
        if not len(block.lines):
            continue
        requests = [
            Request(name, block.columns[at], block.lines, columns[name].kind, known=_known(columns[name], grid, at))
            for name, at in positions.items()
        ]
        witnesses = (
            Request(name, cells, block.lines, column.kind, known=column)
            for at, (name, cells) in enumerate(zip(grid.names, block.columns, strict=True))
            if (column := by_folded.get(folded(name or automatic_name(at))))
        )
        values = dict(zip(positions, reader.read(requests, witnesses), strict=True))
        for name, novelty in novelties.items():
            novelty.add(values[name])
        yield RowBlock(len(block.lines), values, [as_text(block.columns[at]) for at in kept])
    grid.notes += [line for novelty in novelties.values() for line in novelty.notes()]


def _known(column: Column, grid: Grid, position: int) -> Column:
    """A date pattern that the file declares goes before the one that the model remembers."""
    pattern = grid.declared[position].date_order if position in grid.declared else ""
    return replace(column, date_order=pattern) if pattern else column
