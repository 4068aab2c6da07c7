"""A user's rows as the numbers that kernels read."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from itertools import count
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.errors import InputError
from rulewright.model.expressions import evaluate
from rulewright.model.inputs.cells import (
    category_codes,
    category_text,
    days_since_epoch,
    missing_values,
    number_of,
    unit_of_time,
)
from rulewright.model.inputs.frames import Cells, Coded, Frame, cells_of, coded, frame_of
from rulewright.model.inputs.notation import missing_numbers
from rulewright.model.schema import UNSEEN, Column, Schema, find_column, folded

Floats = NDArray[np.float64]

MICROSECONDS_A_DAY = 86_400e6
# Columns are interleaved a block at a time, so that the block being written stays in the cache.
_BLOCK_CELLS = 1 << 15


def encode(rows: Any, schema: Schema, names: Sequence[str]) -> Floats:
    """The columns `names`, read as the schema says, as a C-ordered (rows, len(names)) that may be a view of `rows`.

    Columns that have names are matched by name; those of an array are the table's own, in order. A derived column is
    worked out from its sources.
    """
    if schema.derived_columns and not all(name in schema.source_positions for name in names):
        needed, columns = schema.sources_of(names), schema.by_name()
        read = encode(rows, schema, needed)
        cells = dict(zip(needed, read.T, strict=True))
        expressions = ((name, columns[name].expression) for name in names)
        return interleave([evaluate(each, cells) if each else cells[name] for name, each in expressions], len(read))
    frame = frame_of(rows)
    positions, wanted = _positions(frame, schema, names), [schema.columns[schema.positions[name]] for name in names]
    if frame.matrix is not None and all(column.kind == "number" and not column.reading for column in wanted):
        if positions == list(range(frame.n_columns)):
            return np.ascontiguousarray(frame.matrix, np.float64)
        chosen = frame.matrix.take(positions, axis=1) if frame.matrix.flags.c_contiguous else frame.matrix[:, positions]
        return np.ascontiguousarray(chosen, np.float64)
    return interleave(list(map(encode_cells, map(frame.column, positions), wanted)), frame.n_rows)


def encode_as_written(rows: Any, schema: Schema, names: Sequence[str]) -> tuple[Floats, list[Column]]:
    """As `encode`, and the columns to decode it by: one that leaves categories unlisted gains those of these rows."""
    values, columns = encode(rows, schema, names), [schema.columns[schema.positions[name]] for name in names]
    if any(column.unlisted for column in columns):
        frame, values = frame_of(rows), values.copy()
        for at, column in enumerate(columns):
            if column.unlisted:
                distinct = coded(frame.column(*_positions(frame, schema, [column.name])))
                places = dict(zip(column.categories, count()))
                codes = [
                    places.setdefault(category_text(cell), len(places)) if code == UNSEEN else code
                    for cell, code in zip(distinct.cells, category_codes(distinct.cells, column), strict=True)
                ]
                values[:, at], columns[at] = distinct.spread(codes), replace(column, categories=tuple(places))
    return values, columns


def append_derived(values: Floats, schema: Schema, columns: Sequence[Column]) -> tuple[Floats, Schema]:
    """An encoded matrix of all the schema's columns, and the schema, each with these derived columns at the end.

    The new values are those that a model with the new schema works out when it predicts.
    """
    extended, cells = schema.with_derived(columns), dict(zip(schema.positions, values.T, strict=True))
    derived = [evaluate(column.expression, cells) for column in columns if column.expression]
    return interleave([*values.T, *derived], len(values)), extended


def encode_target(target: Any, schema: Schema) -> Floats:
    """Each row's number, or its index among the classes: UNSEEN for another label. A missing one is NaN."""
    labels = tuple(map(category_text, schema.classes))
    column = schema.target_reading or Column(schema.target)
    column = replace(column, kind="category", categories=labels) if labels else column
    return np.asarray(encode_cells(cells_of(target), column), np.float64)


def encode_cells(cells: Cells, column: Column) -> NDArray[Any]:
    if column.kind == "category":
        distinct = coded(cells)
        codes = distinct.spread(category_codes(distinct.cells, column))
        return np.where(codes == UNSEEN, np.nan, codes) if column.ordered else codes
    if column.kind == "date":
        days = _converted(cells, days_since_epoch, column) if isinstance(cells, Coded) else _days(cells, column.name)
        return np.where(np.isin(days, missing_values(column)), np.nan, days) if column.missing else days
    cells = _converted(cells, number_of, column) if isinstance(cells, Coded) else cells
    if cells.dtype.kind == "m":
        cells = np.divide(cells, np.timedelta64(unit_of_time(column)))
    if cells.dtype.kind == "M":
        raise InputError(f"The column {column.name!r} holds dates, but it must hold numbers.")
    values = without_codes(cells, column.missing)
    if column.unit == "%" and column.span and len(known := np.abs(values[~np.isnan(values)])):
        # A frame has no % signs to show which is meant, but training's range does.
        usual = float(np.median(known[:1000]))
        if usual > max(1, 10 * max(map(abs, column.span))):
            raise InputError(
                f"The column {column.name!r} holds percentages, and {usual:g} would be {100 * usual:g}%, over ten "
                f"times any in training. For {usual:g}%, pass {usual / 100:g}."
            )
    return values


def _days(cells: NDArray[Any], name: str) -> Floats:
    if cells.dtype.kind != "M" and not np.isnan(cells).all():
        raise InputError(f"The column {name!r} holds numbers, but it must hold dates.")
    moments = cells.astype("datetime64[us]")
    return np.where(np.isnan(cells), np.nan, moments.view(np.int64) / MICROSECONDS_A_DAY)


def without_codes(values: NDArray[Any], missing: tuple[str, ...]) -> NDArray[Any]:
    """With NaN for each number that marks a missing value."""
    if not missing or not (codes := missing_numbers(missing)):
        return values
    marked = np.isin(values, np.array(codes, values.dtype if values.dtype.kind == "f" else None))
    return np.where(marked, np.nan, values) if marked.any() else values


def interleave(columns: Sequence[NDArray[Any]], n_rows: int) -> Floats:
    """Columns as one C-ordered matrix."""
    step = max(_BLOCK_CELLS // max(len(columns), 1), 1024)
    if columns and n_rows <= step:
        return np.ascontiguousarray(np.array(columns, np.float64).T)
    values = np.empty((n_rows, len(columns)))
    for start in range(0, n_rows, step):
        block = values[start : start + step]
        for position, column in enumerate(columns):
            block[:, position] = column[start : start + step]
    return values


def _positions(frame: Frame, schema: Schema, names: Sequence[str]) -> list[int]:
    """Where the frame has these columns of the table."""
    if frame.numbered:
        frame = _numbers_as_names(frame, schema)
    if frame.names is None:
        if frame.n_columns != len(schema.source_positions):
            raise InputError(
                f"These rows have {frame.n_columns} columns, but the model was learned from "
                f"{len(schema.source_positions)}. Pass all of them in order, or a data frame with named columns."
            )
        return [schema.source_positions[name] for name in names]
    return column_positions(frame.names, names, schema.positions)


def column_positions(
    names: Sequence[str], wanted: Sequence[str], taken: Container[str] = (), hint: str = ""
) -> list[int]:
    """Where `names` has each of `wanted`. A name `taken` by another column cannot stand in for an absent one."""
    known = {name: position for position, name in enumerate(names)}
    if not all(name in known for name in wanted):
        spare, alike = [name for name in known if name and name not in taken], defaultdict(list)
        for name in spare:
            alike[folded(name)].append(name)
        wanted = [name if name in known else find_column(name, alike[folded(name)] or spare) for name in wanted]
    if len(known) < len(names) and (twice := [name for name in wanted if names.index(name) != known[name]]):
        raise InputError(f"The table has a duplicate name {twice[0]!r}: more than one column is named so.{hint}")
    return [known[name] for name in wanted]


def _numbers_as_names(frame: Frame, schema: Schema) -> Frame:
    """Training calls pandas' column 2 "x2" if the numbers are in order, and "2" if they are not."""
    for prefix in ("x", ""):
        names = [f"{prefix}{number}" for number in frame.names or range(frame.n_columns)]
        if set(names) == schema.source_positions.keys():
            return frame._replace(names=names)
    return frame


def _converted(cells: Coded, convert: Callable[[Any, Column], float], column: Column) -> Floats:
    values = []
    for index, cell in enumerate(cells.cells):
        try:
            values.append(convert(cell, column))
        except (TypeError, ValueError, OverflowError) as error:
            if len(rows := np.flatnonzero(cells.indices == index)):
                expected = "a date such as 2024-12-31" if column.kind == "date" else "a number"
                expected += f" with its unit, {column.unit}," * bool(column.unit)
                raise InputError(
                    f"The column {column.name!r} has {cell!r} in row {rows[0] + 1}, where {expected} is needed."
                ) from error
            values.append(np.nan)  # A declared category that no row has.
    return cells.spread(values)
