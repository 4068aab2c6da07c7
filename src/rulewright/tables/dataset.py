"""A table with its target, encoded for learning."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.model.encoding import encode
from rulewright.model.schema import Column, Schema

Task = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Dataset:
    """All arrays are read-only and C-ordered."""

    schema: Schema
    values: Floats  # (rows, columns), encoded as `Column` says.
    target: NDArray[Any]  # int32 indices into the classes, or float64 numbers.
    weights: Floats

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: NDArray[Any]) -> "Dataset":
        return Dataset(self.schema, *(read_only(array[rows]) for array in (self.values, self.target, self.weights)))


def make_dataset(rows: Any, target: Any, task: Task, *, sample_weight: Any = None, class_weight: Any = None) -> Dataset:
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x")
    columns = tuple(
        Column(str(name))
        if pd.api.types.is_numeric_dtype(cells)
        else Column(str(name), "category", tuple(sorted(cells.dropna().astype(str).unique())))
        for name, cells in frame.items()
    )
    if task == "classification":
        classes, codes = np.unique(np.asarray(target), return_inverse=True)
        schema, encoded = Schema(columns, classes=tuple(classes.tolist())), codes.astype(np.int32)
    else:
        schema, encoded = Schema(columns), np.asarray(target, np.float64)
    weights = np.ones(len(frame)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    return Dataset(schema, *map(read_only, (encode(frame, schema, list(schema.by_name())), encoded, weights)))
