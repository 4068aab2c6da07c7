"""A rule model explained in frames: why each row got its answer, its rules, and its columns by importance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.model.explaining.reach import differs, reaches
from rulewright.model.explaining.reasons import class_position, squared_shares
from rulewright.model.explaining.shares import factors, mean_fits
from rulewright.model.inference import MATCH_LEVEL, class_scores, rule_fits, stretched_votes
from rulewright.model.inputs.encoding import encode_as_written
from rulewright.model.inputs.frames import row_labels
from rulewright.model.links import LINKS
from rulewright.model.rule_base import RuleBase
from rulewright.model.rules import sway
from rulewright.model.schema import Column
from rulewright.model.text.conditions import premise_text
from rulewright.model.text.printing import outcome_text

UNSEEN_TEXT = "(unseen)"


class RuleParts(NamedTuple):
    """A term is one rule's weight for one output. Rules count from 1, and rule 0 is the base."""

    strengths: Floats  # (rules, rows)
    rules: NDArray[np.intp]  # (terms,)
    outputs: NDArray[np.intp]  # (terms,)
    parts: Floats  # (terms, rows): summed over an output's terms, they are its score.
    stretched: NDArray[np.bool_]  # (rows,): no rule fires, and the parts are the votes of stretched rules.


def _keep_strongest(votes: Floats, outputs: NDArray[np.intp]) -> None:
    """Of the (terms, rows) votes for each output, zero all but the first of the strongest."""
    for output in np.unique(outputs):
        terms = np.flatnonzero(outputs == output)
        votes[terms] *= np.arange(len(terms))[:, None] == votes[terms].argmax(axis=0)


def rule_parts(model: RuleBase, values: Floats) -> RuleParts:
    packed, n_outputs, adding = model.packed, len(model.base), model.inference == "add"
    strengths = counted = rule_fits(packed.conditions, values)
    if model.inference == "first_match":
        matched = strengths >= MATCH_LEVEL
        counted = 1.0 * (matched & (matched.cumsum(axis=0) == 1))
    rules, outputs = np.nonzero(packed.weights)
    parts = np.empty((n_outputs + len(rules), len(values)))
    votes = parts[n_outputs:]
    for vote, rule, output in zip(votes, rules, outputs, strict=True):
        np.multiply(counted[rule], packed.weights[rule, output], out=vote)
    if model.inference == "max_vote":
        _keep_strongest(votes, outputs)
    undecided = np.ones(len(values), bool) if adding else ~votes.any(axis=0)
    stretched = np.zeros(len(values), bool)
    if model.stretching:
        reached = stretched_votes(packed, read_only(values[undecided]))[rules]
        _keep_strongest(reached, outputs)
        votes[:, undecided], stretched[undecided] = reached, reached.any(axis=0)
    parts[:n_outputs] = packed.base[:, None] * (undecided & ~stretched)
    return RuleParts(strengths, np.r_[[0] * n_outputs, rules + 1], np.r_[:n_outputs, outputs], parts, stretched)


def _decoded(cells: Floats, column: Column) -> Any:
    if column.kind == "category":
        # Missing values take the code -2 and unseen categories have -1, so both index from the end.
        names = np.array([*column.categories, None, UNSEEN_TEXT], object)
        return pd.Index(names).take(np.nan_to_num(cells, nan=-2).astype(np.intp))
    if column.kind == "date":
        return np.round(cells * 86_400_000).astype("datetime64[ms]")
    return cells.copy()


def explanation_frame(model: RuleBase, rows: Any) -> pd.DataFrame:
    values, (written, columns) = model.read(rows), encode_as_written(rows, model.schema, model.matrix_columns)
    terms, scores = rule_parts(model, values), class_scores(model.packed, values)
    classes = model.schema.classes
    frame: dict[str, Any] = {"prediction": model.answers(scores)}
    if classes:
        shares = model.link_function.inverse(scores)
        frame |= {f"probability: {label}": shares[:, output] for output, label in enumerate(classes)}
    if by_class := model.n_totals > 1:
        frame |= {f"total: {label}": scores[:, output] for output, label in enumerate(classes)}
    elif model.link_function is not LINKS["identity"]:
        frame["total"] = scores[:, 0]
    for cells, column in zip(written.T, columns, strict=True):
        frame[f"value: {column.name}"] = _decoded(cells, column)
    frame |= {f"fit: {number}": strength for number, strength in enumerate(terms.strengths, 1)}
    for rule, output, part in zip(terms.rules, terms.outputs, terms.parts, strict=True):
        frame[f"part: {rule or 'base'}" + (f" for {classes[output]}" if by_class else "")] = part
    if model.stretching:
        frame["stretched"] = terms.stretched
    return pd.DataFrame(frame, row_labels(rows), copy=False)


def rules_frame(model: RuleBase) -> pd.DataFrame:
    columns, weights = model.schema.by_name(), model.packed.weights
    classes = model.schema.classes if model.n_totals > 1 else ()
    frame = pd.DataFrame(
        {
            "conditions": [premise_text(rule.conditions, columns) for rule in model.rules],
            "outcome": [outcome_text(model, rule.weights) for rule in model.rules],
            "class": np.array(classes or [model.schema.target])[weights.argmax(axis=1)],
            "weight": weights.max(axis=1),
            "coverage": np.array([rule.coverage for rule in model.rules], float),
            "precision": np.array([rule.precision for rule in model.rules], float),
        },
        index=pd.RangeIndex(1, model.n_rules + 1, name="rule"),
    )
    return frame if classes else frame.drop(columns=["class", "precision"])


def reach_frame(model: RuleBase, rows: Any, label: Any, change: Sequence[str] | None) -> pd.DataFrame:
    values, columns = model.read(rows), model.schema.by_name()
    found = reaches(model, values, class_position(model, label), change)
    old = values[:, : len(model.used_columns)]
    new = np.array([each.values for each in found]).reshape(old.shape)
    changed = differs(new, old)
    frame: dict[str, Any] = {"reach": [each.status for each in found], "changes": changed.sum(axis=1)}
    for name, cells in zip(model.used_columns, np.where(changed, new, np.nan).T, strict=True):
        frame[f"new: {name}"] = _decoded(cells, columns[name])
    return pd.DataFrame(frame, row_labels(rows))


def _sizes(model: RuleBase, rows: Any) -> Sequence[float]:
    """By tested column. With nothing better to go by, each rule's sway is shared equally among its columns."""
    if rows is not None:
        values = model.read(rows)
        return list(squared_shares(model, values, mean_fits(model, values)))
    if model.summary and model.summary.importances:
        return model.summary.importances
    sizes = np.zeros(len(model.tested_columns))
    for rule, tested in zip(model.rules, factors(model), strict=True):
        sizes[list(tested)] += sway(rule) / max(len(tested), 1)
    return list(sizes)


def column_importances(model: RuleBase, rows: Any) -> "pd.Series[float]":
    """A derived column's goes to its sources, in equal parts."""
    totals = dict.fromkeys(model.schema.source_positions, 0.0)
    for name, size in zip(model.tested_columns, _sizes(model, rows), strict=True):
        sources = model.schema.sources_of([name])
        for source in sources:
            totals[source] += size / len(sources)
    importances = pd.Series(totals, dtype=float, name="importance")
    return importances / (importances.sum() or 1)
