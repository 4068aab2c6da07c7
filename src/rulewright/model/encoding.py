"""A user's rows as the numbers that kernels read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.model.schema import Schema


def encode(rows: Any, schema: Schema, names: Sequence[str]) -> Floats:
    """The columns `names` of a frame or an array, as (rows, len(names)), read as the schema says."""
    columns = schema.by_name()
    frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows, columns=list(columns))
    values = np.empty((len(frame), len(names)))
    for position, name in enumerate(names):
        cells = frame[name]
        if columns[name].kind == "category":
            codes = pd.Index(columns[name].categories).get_indexer(pd.Index(cells.astype(str)))
            values[:, position] = np.where(cells.isna(), np.nan, codes)
        else:
            values[:, position] = cells
    return values
