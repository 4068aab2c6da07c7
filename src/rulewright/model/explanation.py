"""Why each row got its answer from a rule model."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.model.inference import MATCH_LEVEL, class_scores, probabilities, rule_fits
from rulewright.model.schema import Column

if TYPE_CHECKING:
    from rulewright.model.rule_model import RuleModel

UNSEEN_TEXT = "(unseen)"


class Reasons(NamedTuple):
    """A term is one rule's weight for one output. Rules count from 1, and rule 0 is the base."""

    fits: Floats  # (rules, rows)
    rules: NDArray[np.intp]  # (terms,)
    outputs: NDArray[np.intp]  # (terms,)
    parts: Floats  # (terms, rows): summed over an output's terms, they are its score.
    stretched: NDArray[np.bool_]  # (rows,): no rule fits, and the parts are the votes of stretched rules.


def _stretched_votes(model: "RuleModel", values: Floats) -> Floats:
    """(rules, rows): each rule's vote once cut before its first condition that fails."""
    packed = model.packed.conditions
    alone = rule_fits(packed._replace(rule_start=np.arange(len(packed.column) + 1, dtype=np.int32)), values)
    join = np.multiply if packed.product else np.minimum
    votes = np.zeros((model.n_rules, len(values)))
    for number, rule in enumerate(model.rules):
        prefixes = join.accumulate(alone[packed.rule_start[number] : packed.rule_start[number + 1]])
        for kept, (certainty, fit) in enumerate(zip(rule.prefix_certainties, prefixes, strict=True), 1):
            votes[number] = np.where(fit > 0, certainty * (kept + 1) / (len(prefixes) + 2) * fit, votes[number])
    return votes


def _keep_strongest(votes: Floats, outputs: NDArray[np.intp]) -> None:
    """Of the (terms, rows) votes for each output, zero all but the first of the strongest."""
    for output in np.unique(outputs):
        terms = np.flatnonzero(outputs == output)
        votes[terms] *= np.arange(len(terms))[:, None] == votes[terms].argmax(axis=0)


def find_reasons(model: "RuleModel", values: Floats) -> Reasons:
    packed, n_outputs, adding = model.packed, len(model.base), model.inference == "add"
    fits = strengths = rule_fits(packed.conditions, values)
    if model.inference == "first_match":
        matched = fits >= MATCH_LEVEL
        strengths = 1.0 * (matched & (matched.cumsum(axis=0) == 1))
    rules, outputs = np.nonzero(packed.weights)
    parts = np.empty((n_outputs + len(rules), len(values)))
    votes = parts[n_outputs:]
    for vote, rule, output in zip(votes, rules, outputs, strict=True):
        np.multiply(strengths[rule], packed.weights[rule, output], out=vote)
    if model.inference == "max_vote":
        _keep_strongest(votes, outputs)
    undecided = np.ones(len(values), bool) if adding else ~votes.any(axis=0)
    stretched = np.zeros(len(values), bool)
    if model.stretching:
        reached = _stretched_votes(model, read_only(values[undecided]))[rules]
        _keep_strongest(reached, outputs)
        votes[:, undecided], stretched[undecided] = reached, reached.any(axis=0)
    parts[:n_outputs] = packed.base[:, None] * (undecided & ~stretched)
    return Reasons(fits, np.r_[[0] * n_outputs, rules + 1], np.r_[:n_outputs, outputs], parts, stretched)


def _decoded(cells: Floats, column: Column) -> Any:
    if column.kind == "category":
        # Gaps take the code -2 and unseen categories have -1, so both index from the end.
        names = np.array([*column.categories, None, UNSEEN_TEXT], object)
        return pd.Index(names).take(np.nan_to_num(cells, nan=-2).astype(np.intp))
    if column.kind == "date":
        return np.round(cells * 86_400_000).astype("datetime64[ms]")
    return cells.copy()


def explanation_frame(model: "RuleModel", values: Floats, index: Any = None) -> pd.DataFrame:
    reasons, scores = find_reasons(model, values), class_scores(model.packed, values)
    columns, classes = model.schema.by_name(), model.schema.classes
    frame: dict[str, Any] = {"prediction": model.answers(scores)}
    if classes:
        shares = probabilities(scores, model.packed.inference)
        frame |= {f"probability: {label}": shares[:, output] for output, label in enumerate(classes)}
        frame |= {f"total: {label}": scores[:, output] for output, label in enumerate(classes)}
    for position, name in enumerate(model.used_columns):
        frame[f"value: {name}"] = _decoded(values[:, position], columns[name])
    frame |= {f"fit: {number}": fit for number, fit in enumerate(reasons.fits, 1)}
    for rule, output, part in zip(reasons.rules, reasons.outputs, reasons.parts, strict=True):
        frame[f"part: {rule or 'base'}" + (f" for {classes[output]}" if classes else "")] = part
    if model.stretching:
        frame["stretched"] = reasons.stretched
    return pd.DataFrame(frame, index, copy=False)
