"""A row's shares, and the change that would give it another class, in words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rulewright.model.explaining.reach import differs, reaches
from rulewright.model.explaining.reasons import class_position, ranking, shares_of
from rulewright.model.inputs.encoding import encode_as_written
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.text.accounts import grid, value_text
from rulewright.model.text.words import label_text, name_text


def share_unit(model: RuleModel, toward: int) -> str:
    if model.n_totals == 1:
        link = model.link_function
        return f"the log of the {link.subject or 'product'}" if link.multiplies else "the total"
    label = label_text(model.schema.classes[toward])
    if model.inference != "add":
        return f"the probability of {label}"
    return f"the log odds of {label}" if model.n_totals == 2 else f"the lead of {label} over the other classes"


def share_accounts(model: RuleModel, rows: Any, count: int | None, toward: Any, typical: Any) -> Iterator[str]:
    """For each row: the columns by the size of their shares, and with `count` so many reasons."""
    (shares, start), classes = shares_of(model, rows, toward, typical)
    names = list(map(name_text, model.tested_columns))
    for row, (own, ranked) in enumerate(zip(shares, ranking(model, shares, count or 0).T, strict=True)):
        order = np.argsort(-np.abs(own), kind="stable")
        table = [["a typical row", f"{start[row]:+.4g}"]]
        table += [[f"  {names[at]}", f"{own[at]:+.4g}"] for at in order if abs(own[at]) > 1e-12]
        table.append(["this row", f"{start[row] + own.sum():+.4g}"])
        reasons = [f"Reasons: {', '.join(names[at] for at in ranked if at < len(names)) or 'none'}."] * bool(count)
        yield "\n".join([f"Each column's share of {share_unit(model, classes[row])}:", *grid(table), *reasons])


def _change_text(column: Column, old: str, new: float) -> str:
    unnamed = column.kind == "category" and new == UNSEEN
    goal = "any category that the rules do not name" if unnamed else value_text(new, column)
    return f"{name_text(column.name)} from {old} to {goal}"


def reach_accounts(model: RuleModel, rows: Any, label: Any, change: Sequence[str] | None) -> Iterator[str]:
    goal, values, columns = class_position(model, label), model.read(rows), model.schema.by_name()
    wanted = f"{name_text(model.schema.target)} = {label_text(model.schema.classes[goal])}"
    allowed = ", ".join(map(name_text, change)) if change else "its columns"
    written, read_as = encode_as_written(rows, model.schema, model.used_columns)
    for row, cells, (status, new) in zip(values, written, reaches(model, values, goal, change), strict=True):
        changes = [
            _change_text(columns[read_as[at].name], value_text(cells[at], read_as[at]), new[at])
            for at in np.flatnonzero(differs(new, row[: len(new)]))
        ]
        yield {
            "already": f"It has {wanted} already.",
            "reached": f"To reach {wanted}, change {', and '.join(changes)}.",
            "impossible": f"No change to {allowed} reaches {wanted}, within the range of the training rows.",
            "not found": f"No change to {allowed} was found that reaches {wanted}, though not every one was tried.",
        }[status]
