"""One view of the containers that rows come in: pandas, polars and other frames, dicts, arrays and lists."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.errors import InputError, concerning
from rulewright.model.schema import find_column

NUMERIC_KINDS = "fiu"


class Coded(NamedTuple):
    """A column as its distinct cells and each row's index among them. A null may have the index -1."""

    indices: NDArray[Any]
    cells: list[Any]
    # Whether the column's type says that it is categorical.
    declared: bool = False
    # Whether it also says that `cells` go from the lowest to the highest.
    ordered: bool = False

    def spread(self, per_cell: Any) -> NDArray[np.float64]:
        """One number for each distinct cell, as one for each row."""
        return np.array([*per_cell, np.nan])[self.indices]


# An array here holds numbers, truth values, datetime64 or timedelta64.
Cells = NDArray[Any] | Coded


class Frame(NamedTuple):
    n_rows: int
    n_columns: int
    names: list[str] | None
    column: Callable[[int], Cells]
    # All the columns, if they are numbers that already lie in one array.
    matrix: NDArray[Any] | None = None
    # Whether pandas labels the columns 0, 1, 2 and so on, in any order.
    numbered: bool = False


def frame_of(rows: Any) -> Frame:
    if isinstance(rows, np.ndarray | list | tuple):
        return _array_frame(rows)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(rows, pandas.DataFrame):
        return _pandas_frame(rows)
    if isinstance(rows, Mapping):
        return _mapping_frame(rows)
    import narwhals

    table = narwhals.from_native(rows, eager_only=True, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        return _array_frame(rows)
    names = table.columns
    return Frame(len(table), len(names), names, lambda position: _series_cells(table.get_column(names[position])))


def column_beside(rows: Any, name: str, role: str) -> Cells:
    """A column that no rule tests, such as the exposure."""
    frame = frame_of(rows)
    with concerning(f"This needs the model's {role} among the rows"):
        names = frame.names or []
        return frame.column(names.index(find_column(name, names)))


def cells_of(column: Any) -> Cells:
    """A series of any library, an array or a list."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(column, pandas.Series | pandas.Index):
        return _pandas_cells(column.values if isinstance(column.dtype, np.dtype) else column.array)
    if pandas and isinstance(column, pandas.api.extensions.ExtensionArray):
        return _pandas_cells(column)
    if not isinstance(column, np.ndarray | list | tuple):
        import narwhals

        series = narwhals.from_native(column, series_only=True, pass_through=True)
        if isinstance(series, narwhals.Series):
            return _series_cells(series)
    array = _array_of(column)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise InputError(f"Expected one column of values, but got an array of shape {array.shape}.")
    return _array_cells(array.reshape(-1))


def row_labels(rows: Any) -> Any:
    """A pandas frame's index, which a result must share if it is to be joined to the frame. Otherwise None."""
    pandas = sys.modules.get("pandas")
    return rows.index if pandas and isinstance(rows, pandas.DataFrame) else None


def coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    distinct, indices = np.unique(
        cells / np.timedelta64(1, "D") if cells.dtype.kind == "m" else cells, return_inverse=True
    )
    return Coded(indices, list(distinct) if cells.dtype.kind == "M" else distinct.tolist())


def _array_of(rows: Any) -> NDArray[Any]:
    if isinstance(rows, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(rows), np.array(None), rows.data)
    if hasattr(rows, "tocsr"):
        raise InputError("A sparse matrix is not supported. Pass X.toarray() instead.")
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise InputError("The rows differ in length.") from error
    # One piece of text in a list makes NumPy turn every cell into text.
    return np.array(rows, object) if array.dtype.kind == "U" and not isinstance(rows, np.ndarray) else array


def _array_frame(rows: Any) -> Frame:
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        return _mapping_frame({name: [row.get(name) for row in rows] for name in names})
    array = _array_of(rows)
    if array.dtype.names:
        return _mapping_frame({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, but got an array of shape {array.shape}. "
            "Reshape your data: one row is [[a, b, c]]."
        )
    matrix = array if array.dtype.kind in NUMERIC_KINDS else None
    return Frame(array.shape[0], array.shape[1], None, lambda position: _array_cells(array[:, position]), matrix)


def _mapping_frame(columns: Mapping[Any, Any]) -> Frame:
    series = [
        [column] if isinstance(column, str) or not hasattr(column, "__len__") else column for column in columns.values()
    ]
    lengths = {len(column) for column in series}
    if len(lengths) > 1:
        raise InputError("The columns differ in length.")
    names = [str(name) for name in columns]
    return Frame(max(lengths, default=0), len(series), names, lambda position: cells_of(series[position]))


def _pandas_frame(frame: Any) -> Frame:
    labels = frame.columns.tolist()
    # pandas numbers the columns that have no names.
    numbered = not (labels and isinstance(labels[0], str)) and set(labels) == set(range(len(labels)))
    names = None if numbered and labels == sorted(labels) else list(map(str, labels))
    by_name = frame.columns.is_unique and all(isinstance(label, str) for label in labels)

    def column(position: int) -> Cells:
        # By name is the quicker way, where the name means one column.
        return cells_of(frame[labels[position]] if by_name else frame.iloc[:, position])

    return Frame(len(frame), len(labels), names, column, numbered=numbered)


def _pandas_cells(array: Any) -> Cells:
    if isinstance(array, np.ndarray):
        return _array_cells(array)
    kind = array.dtype.kind
    if hasattr(array, "categories"):
        return Coded(array.codes, array.categories.tolist(), declared=True, ordered=bool(array.ordered))
    if kind in NUMERIC_KINDS:
        return array.to_numpy(np.float64, na_value=np.nan) if array.isna().any() else array.to_numpy()
    if hasattr(array, "to_timestamp"):  # A period counts as its first moment.
        return _pandas_cells(array.to_timestamp())
    if hasattr(array, "__arrow_array__") and not hasattr(array, "closed"):  # Arrow has no intervals of this kind.
        return _arrow_cells(array.__arrow_array__())
    if kind in "mM":
        return _array_cells(array.to_numpy("datetime64[us]" if kind == "M" else None))
    return _array_cells(array.to_numpy(object))


def _series_cells(series: Any) -> Cells:
    if type(series.dtype).__name__ == "Enum":  # Only some versions of polars tell Arrow that it is ordered.
        enum = series.to_native()
        indices = enum.to_physical().cast(int).fill_null(-1).to_numpy()
        return Coded(indices, enum.dtype.categories.to_list(), declared=True, ordered=True)
    return _array_cells(series.to_numpy()) if series.dtype.is_float() else _arrow_cells(series.to_arrow())


def _arrow_cells(array: Any) -> Cells:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_integer(array.type) or pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type):
        return _array_cells(array.to_numpy(zero_copy_only=False))
    declared = pa.types.is_dictionary(array.type)
    if len(array) == 1 or pa.types.is_nested(array.type):
        return Coded(np.arange(len(array)), array.to_pylist(), declared)
    encoded = array if declared else array.dictionary_encode(null_encoding="encode")
    indices = encoded.indices.cast(pa.int64()).fill_null(-1) if encoded.indices.null_count else encoded.indices
    return Coded(indices.to_numpy(), encoded.dictionary.to_pylist(), declared, declared and array.type.ordered)


def _array_cells(array: NDArray[Any]) -> Cells:
    kind = array.dtype.kind
    if kind in "fiubMm":
        return array
    if kind == "c":
        raise InputError("Complex data not supported.")
    cells = array.tolist()
    if cells and all(type(cell) is float for cell in cells):
        return np.array(cells)
    try:
        distinct = {cell: index for index, cell in enumerate(dict.fromkeys(cells))}
    except TypeError:  # A cell that cannot be hashed, such as a list.
        return Coded(np.arange(len(cells)), cells)
    return Coded(np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells)), list(distinct))
