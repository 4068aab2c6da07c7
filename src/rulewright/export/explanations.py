"""Explanations as CSV."""

from collections.abc import Sequence
from typing import IO, NamedTuple

import pandas as pd

from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.tables.grid import distinct_names
from rulewright.tables.options import FileOptions
from rulewright.tables.writing import csv_column, csv_header, csv_lines, csv_numbers

# An explanation is many times as wide as its table, so it is made in blocks.
_BLOCK_ROWS = 20_000


class Question(NamedTuple):
    """What is asked beyond each rule's part: the arguments of `RuleModel.reasons` and `RuleModel.reach`."""

    reasons: int | None = None
    toward: str | None = None
    reach: str | None = None
    change: Sequence[str] | None = None
    typical: pd.DataFrame | None = None
    # For quantiles, which are sorted among rows that may not be asked about: the whole table's answers.
    answers: "pd.Series[float] | None" = None


def _frame(model: Model, rows: pd.DataFrame, question: Question) -> pd.DataFrame:
    if not isinstance(model, RuleModel) or (question.reasons is None and question.reach is None):
        lines = model.explain(rows)
        return lines if question.answers is None else lines.assign(prediction=question.answers[rows.index].to_numpy())
    rows = rows.reset_index(drop=True)
    parts = [pd.DataFrame({"prediction": model.predict(rows)})]
    if classes := model.schema.classes:
        parts.append(pd.DataFrame(model.predict_proba(rows), columns=[f"probability: {label}" for label in classes]))
    if question.reasons is not None:
        parts.append(model.reasons(rows, question.reasons, toward=question.toward, typical=question.typical))
    if question.reach is not None:
        parts.append(model.reach(rows, question.reach, question.change))
    return pd.concat(parts, axis=1)


def write_explanations(
    model: Model, rows: pd.DataFrame, stream: IO[bytes], question: Question, kept: pd.DataFrame
) -> None:
    """The column `row` is the frame's index plus 1. `kept` has the columns to carry along, by the same index."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        block = rows[first : first + _BLOCK_ROWS]
        frame = _frame(model, block, question)
        # A combiner has a line for each class, and says which row it belongs to.
        numbers = (block.index + 1)[frame.pop("row") if "row" in frame else slice(None)]
        if not first:
            own = ["row", *frame]
            names = distinct_names([*own, *kept], FileOptions(case="keep", rename_duplicates=True))
            stream.write(csv_header(["row", *names[len(own) :], *frame]))
        columns = (column for part in (kept.loc[numbers - 1], frame) for _, column in part.items())
        stream.write(csv_lines([csv_numbers(numbers.to_numpy()), *map(csv_column, columns)]))
