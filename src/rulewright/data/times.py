"""A column that puts rows in order of time."""

from typing import Any

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.errors import InputError

# Such as 2024-Q1, 2024-W07 and padded counts.
_PERIOD = r"\d{4}\W?[A-Za-z]?\d+|\d+"


def time_values(cells: Any) -> Floats:
    """Numbers as they are, dates as microseconds since 1970, and periods or ordered categories by their rank.

    Any other text is refused: it would sort alphabetically, and put some of the future among the training rows.
    """
    series: Any = pd.Series(cells)
    if isinstance(series.dtype, pd.CategoricalDtype):
        if series.dtype.ordered:
            return series.cat.codes.to_numpy(np.float64)
        series = series.astype(object)
    series = series.infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy()
    if series.dtype.kind in "fiub" or pd.api.types.infer_dtype(series) == "decimal":
        return series.to_numpy(np.float64)
    if series.dtype.kind != "M":
        text = series.astype(str)
        if text.str.len().nunique() == 1 and text.str.fullmatch(_PERIOD).all():
            return pd.factorize(text, sort=True)[0].astype(np.float64)
        series = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if series.isna().any():
            raise InputError(f"A time must be a number or a date, and {text[series.isna()].iloc[0]!r} is neither.")
    return series.to_numpy("datetime64[us]").astype(np.int64).astype(np.float64)
