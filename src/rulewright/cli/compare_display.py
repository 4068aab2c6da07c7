"""What `rulewright compare` shows."""

import time
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rulewright.cli.console import note
from rulewright.evaluation.comparison import Comparison
from rulewright.evaluation.metrics import METRICS
from rulewright.files import replacing
from rulewright.tables.writing import csv_header, csv_lines, csv_numbers, csv_text

_SECONDS_BETWEEN_LINES = 2.0
_FORMATS: dict[Any, Any] = {
    **{name: metric.text for name, metric in METRICS.items()},
    "rules": "{:.1f}".format,
    "conditions": "{:.1f}".format,
    "seconds": "{:.4f}".format,
    "rank": "{:.3g}".format,
    "p_value": "{:.3f}".format,
}


class ProgressLines:
    def __init__(self) -> None:
        self.shown = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if done < total and time.monotonic() > self.shown + _SECONDS_BETWEEN_LINES:
            self.shown = time.monotonic()
            note(f"{done:,} of {total:,} fits done.")


def comparison_text(comparison: Comparison) -> str:
    by_table, by_learner = comparison
    parts = [f"{name}:\n{_aligned(rows.drop(columns='table'))}" for name, rows in by_table.groupby("table", sort=False)]
    tests = "a corrected t-test over the folds"
    if len(parts) > 1:
        parts.append(f"All {len(parts)} tables:\n{_aligned(by_learner)}")
        tests += ", or Wilcoxon's test over the tables"
    if len(by_learner) > 1:
        parts.append(f"p_value is for the difference from {by_learner['learner'][0]}: {tests}, with Holm's correction.")
    return "\n\n".join(parts)


def _aligned(frame: pd.DataFrame) -> str:
    shown = frame.set_index("learner").rename_axis(None)
    return "\n".join(line.rstrip() for line in shown.to_string(formatters=_FORMATS, na_rep="").splitlines())


def save_csv(comparison: Comparison, path: Path) -> None:
    """The rows over all tables come last, with an empty `table`."""
    frame = pd.concat(comparison, ignore_index=True)
    columns = [
        csv_numbers(cells.to_numpy()) if name in _FORMATS else csv_text(pa.array(cells.fillna("").tolist()))
        for name, cells in frame.items()
    ]
    with replacing(path) as stream:
        stream.write(csv_header(list(frame.columns)) + csv_lines(columns))
    note(f"Saved the results to {path}.")
