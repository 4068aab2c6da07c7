"""How far a table has moved from a model's training rows, by the population stability index (PSI)."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.data.dataset import sampled_rows
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import medians, spreads
from rulewright.model.explaining.coverage import coverage_and_precision
from rulewright.model.explaining.reasons import score_of, watched_score
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.storage import Model
from rulewright.model.summaries.profiles import far_outside
from rulewright.model.summaries.standings import standings
from rulewright.model.text.combiners import gates_text
from rulewright.model.text.conditions import premise_text

# The customary bounds of a shift worth a look, and of a large one.
MODERATE, _LARGE = 0.1, 0.25
# Stored shares are rounded to a hundredth, so none is known to be less than this.
_LEAST_SHARE = 0.005
# A normal deviate that chance passes once in 10,000 times.
_RARE = 3.72
# Drift is large past these shares of rows: far outside a column's range, and beyond a combiner's reach.
_MOST_FAR, _MOST_PULLED_IN = 0.05, 0.5
# A combiner's steps take many times the memory of its rows.
_MOST_TRACED = 50_000
SCORE = "(score)"
# Each figure's name, its training profile, and its cells now.
_Watched = list[tuple[str, Column, Floats]]


class Drift(NamedTuple):
    # The score, then each column or model in use, as far as the model holds their training shares.
    columns: pd.DataFrame
    # Each rule's coverage, or a combiner's rule's share, then and now.
    rules: pd.DataFrame


def stability_index(then: Floats, now: Floats) -> float:
    then, now = (np.maximum(shares / (shares.sum() or 1), _LEAST_SHARE) for shares in (then, now))
    return float((now - then) @ np.log(now / then))


def _verdict(then: Floats, now: Floats, noise: float) -> tuple[float, str]:
    """Between samples of n and m like rows, twice the divergence is chi-squared times `noise`, 1/n + 1/m.

    So is PSI given many rows, but with few it makes far too much of a bin that is empty.
    """
    index, freedom = stability_index(then, now), max(int(np.count_nonzero(then + now)) - 1, 1)
    # Wilson and Hilferty's quantile.
    by_chance = noise * freedom * (1 - 2 / (9 * freedom) + _RARE * (2 / (9 * freedom)) ** 0.5) ** 3
    seen, expected = (now / (now.sum() or 1))[now > 0], np.maximum(then / (then.sum() or 1), _LEAST_SHARE)[now > 0]
    if index <= MODERATE or 2 * seen @ np.log(seen / expected) <= by_chance:
        return index, "none"
    return index, "moderate" if index <= _LARGE else "large"


def _column_drift(column: Column, cells: Floats, noise: float, member: bool) -> dict[str, float | str]:
    """A combiner's `member` that is missing less often than in training has not drifted by that."""
    known, gaps = cells[~np.isnan(cells)], column.gap_share or 0.0
    if column.kind == "category":
        bins = np.where(known == UNSEEN, len(column.categories), known).astype(np.intp)
    else:
        bins = np.searchsorted(column.cuts, known)
    now = np.r_[np.bincount(bins, minlength=len(column.shares)), len(cells) - len(known)] / len(cells)
    usual_gaps = min(gaps, now[-1]) if member else gaps
    index, word = _verdict(np.r_[np.array(column.shares) * (1 - usual_gaps), usual_gaps], now, noise)
    far = far_outside(column, cells) / len(cells)
    # The outer bins have no end, so PSI cannot tell high values from absurd ones.
    word = "large" if far > _MOST_FAR + 10 * noise else word
    return {"psi": index, "missing_then": gaps, "missing_now": now[-1], "far_outside": far, "drift": word}


def _frames(watched: _Watched, rules: list[tuple[str, float | None, float]], noise: float, members: bool) -> Drift:
    """`rules` has each one's premise, and its coverage then and now."""
    lines = {name: _column_drift(each, cells, noise, members) for name, each, cells in watched if each.shares}
    titles = ["psi", "missing_then", "missing_now", "far_outside", "drift"]
    columns = pd.DataFrame(list(lines.values()), pd.Index(list(lines), name="column"), titles)
    covered = [
        (premise, np.nan, now, "unknown")
        if then is None
        else (premise, then, now, _verdict(np.array([then, 1 - then]), np.array([now, 1 - now]), noise)[1])
        for premise, then, now in rules
    ]
    index = pd.RangeIndex(1, len(rules) + 1, name="rule")
    return Drift(columns, pd.DataFrame(covered, index, ["conditions", "coverage_then", "coverage_now", "drift"]))


def _noise(model: Model, n_rows: int) -> float:
    return 1 / n_rows + 1 / (model.summary.rows if model.summary else n_rows)


def _rule_model_drift(model: RuleModel, rows: Any) -> Drift:
    values, columns = model.read(rows), model.schema.by_name()
    watched = [(name, columns[name], cells) for name, cells in zip(model.matrix_columns, values.T, strict=True)]
    if model.summary and model.summary.score:
        watched.insert(0, (SCORE, model.summary.score, watched_score(model, values)[1]))
    covered = coverage_and_precision(model.packed, values, None, np.ones(len(values)))
    rules = [
        (premise_text(rule.conditions, columns), rule.coverage, now)
        for rule, (now, _) in zip(model.rules, covered, strict=True)
    ]
    return _frames(watched, rules, _noise(model, len(values)), members=False)


def _beyond_reach(model: CombinerModel, predictions: Floats) -> Floats:
    """For each member, the share of rows in which the combiner pulls its prediction in."""
    if model.reach is None:
        return np.zeros(len(model.members))
    median = medians(predictions)
    limit = model.reach * spreads(predictions, median) + model.margin
    return np.asarray((np.abs(predictions - median[..., None]) > limit[..., None]).mean(axis=(0, 1)))


def _combiner_drift(model: CombinerModel, rows: Any) -> Drift:
    predictions, context = model.read(rows), model.read_context(rows)
    sample = sampled_rows(len(predictions), _MOST_TRACED, 0) if len(predictions) > _MOST_TRACED else slice(None)
    predictions = predictions[sample]
    trace = model.trace(predictions, None if context is None else context[sample])
    watched: _Watched = []
    wild = _beyond_reach(model, predictions)
    if summary := model.summary:
        watched.append((SCORE, summary.score, score_of(model.schema, trace.answers)[1]))
        watched += zip(model.positions, summary.members, standings(predictions, wild > _MOST_PULLED_IN), strict=True)
    rules = [
        (gates_text(rule, model.schema), rule.coverage, now)
        for rule, now in zip(model.rules, trace.mean_shares, strict=True)
    ]
    drift = _frames(watched, rules if len(rules) > 1 else [], _noise(model, len(predictions)), members=True)
    for name, share in zip(model.positions, wild.tolist(), strict=True):
        if share > _MOST_PULLED_IN and name in drift.columns.index:
            drift.columns.loc[name, ["far_outside", "drift"]] = [share, "large"]
    return drift


def drift_of(model: Model, rows: Any) -> Drift:
    return _rule_model_drift(model, rows) if isinstance(model, RuleModel) else _combiner_drift(model, rows)
