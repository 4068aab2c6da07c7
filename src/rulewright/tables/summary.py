"""The few lines that say how a table was read."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from rulewright.model.cells import category_text
from rulewright.model.schema import Task
from rulewright.model.text.words import counted

_KIND_NAMES = {"O": "categorical", "M": "of dates"}
_MOST_CLASSES = 6
_MOST_LINES = 30


def describe_columns(features: pd.DataFrame) -> str:
    kinds = Counter(_KIND_NAMES.get(dtype.kind, "numeric") for dtype in features.dtypes)
    missing = features.isna().to_numpy().sum(axis=0)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    n_missing, n_incomplete = int(missing.sum()), int((missing > 0).sum())
    where = f"{counted(n_missing, 'gap')} in {counted(n_incomplete, 'column')}" if n_missing else "no gaps"
    return f"{counted(len(features), 'row')}, {counted(features.shape[1], 'column')} to learn from ({listed}), {where}."


def describe_target(target: pd.Series, task: Task, chosen_as: str) -> str:
    if task == "regression":
        detail = f"from {target.min():.6g} to {target.max():.6g}"
    else:
        counts = [(label, count) for label, count in target.value_counts().items() if count]
        detail = ", ".join(f"{category_text(label)} ({count:,})" for label, count in counts[:_MOST_CLASSES])
        detail += f" and {len(counts) - _MOST_CLASSES:,} more classes" if len(counts) > _MOST_CLASSES else ""
    return f"Target {target.name!r} ({chosen_as}): {task}, {detail}."


def describe_left_out(reasons: Mapping[str, str]) -> list[str]:
    """Every column is named, so that none is dropped silently."""
    if not reasons:
        return []
    listed = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
    guessed = any(not reason.startswith(("--", "no model")) for reason in reasons.values())
    return [f"Left out: {listed}.{' --use COLUMN brings one back.' if guessed else ''}"]


def shortened(merges: Sequence[str]) -> list[str]:
    if len(merges) <= _MOST_LINES:
        return list(merges)
    return [*merges[:_MOST_LINES], f"Merged {len(merges) - _MOST_LINES:,} more; the model file lists every spelling."]
