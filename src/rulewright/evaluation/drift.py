"""How far a table has moved from a model's training rows, by the population stability index (PSI)."""

import numpy as np
import pandas as pd

from rulewright.compiled import Floats
from rulewright.model.inference import rule_fits
from rulewright.model.profiles import far_outside
from rulewright.model.reasons import watched_score
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.text.conditions import premise_text

# The customary bounds of a shift worth a look, and of a large one.
_MODERATE, _LARGE = 0.1, 0.25
# Stored shares are rounded to a hundredth, so none is known to be less than this.
_LEAST_SHARE = 0.005
# A normal deviate that chance passes once in 10,000 times.
_RARE = 3.72
_MOST_FAR = 0.05
_CHUNK = 16384


def stability_index(then: Floats, now: Floats) -> float:
    then, now = (np.maximum(shares / (shares.sum() or 1), _LEAST_SHARE) for shares in (then, now))
    return float((now - then) @ np.log(now / then))


def _verdict(then: Floats, now: Floats, noise: float) -> tuple[float, str]:
    """Between samples of n and m like rows, PSI is chi-squared times `noise`, 1/n + 1/m."""
    index, freedom = stability_index(then, now), max(int(np.count_nonzero(then + now)) - 1, 1)
    # Wilson and Hilferty's quantile.
    by_chance = noise * freedom * (1 - 2 / (9 * freedom) + _RARE * (2 / (9 * freedom)) ** 0.5) ** 3
    return index, "none" if index <= max(_MODERATE, by_chance) else "moderate" if index <= _LARGE else "large"


def _column_drift(column: Column, cells: Floats, noise: float) -> dict[str, float | str]:
    known, gaps = cells[~np.isnan(cells)], column.gap_share or 0.0
    if column.kind == "category":
        bins = np.where(known == UNSEEN, len(column.categories), known).astype(np.intp)
    else:
        bins = np.searchsorted(column.cuts, known)
    now = np.r_[np.bincount(bins, minlength=len(column.shares)), len(cells) - len(known)] / len(cells)
    index, word = _verdict(np.r_[np.array(column.shares) * (1 - gaps), gaps], now, noise)
    far = far_outside(column, cells) / len(cells)
    # The outer bins have no end, so PSI cannot tell high values from absurd ones.
    word = "large" if far > _MOST_FAR + 10 * noise else word
    return {"psi": index, "missing_then": gaps, "missing_now": now[-1], "far_outside": far, "drift": word}


def _noise(model: RuleModel, values: Floats) -> float:
    return 1 / len(values) + 1 / (model.summary.rows if model.summary else len(values))


def column_drift(model: RuleModel, values: Floats) -> pd.DataFrame:
    """The score as `(score)`, then each column in use, as far as the model holds their training shares."""
    columns = model.schema.by_name()
    watched = [(name, columns[name], cells) for name, cells in zip(model.matrix_columns, values.T, strict=True)]
    if model.summary and model.summary.score:
        watched.insert(0, ("(score)", model.summary.score, watched_score(model, values)[1]))
    lines = {name: _column_drift(each, cells, _noise(model, values)) for name, each, cells in watched if each.shares}
    titles = ["psi", "missing_then", "missing_now", "far_outside", "drift"]
    return pd.DataFrame(list(lines.values()), pd.Index(list(lines), name="column"), titles)


def rule_drift(model: RuleModel, values: Floats) -> pd.DataFrame:
    """Each rule's coverage then and now."""
    chunks = (values[first : first + _CHUNK] for first in range(0, len(values), _CHUNK))
    covered = np.sum([rule_fits(model.packed.conditions, chunk).sum(axis=1) for chunk in chunks], axis=0) / len(values)
    lines = []
    for rule, now in zip(model.rules, covered.tolist(), strict=True):
        then = np.nan if rule.coverage is None else rule.coverage
        _, word = _verdict(np.array([then, 1 - then]), np.array([now, 1 - now]), _noise(model, values))
        premise = premise_text(rule.conditions, model.schema.by_name())
        lines.append((premise, then, now, "unknown" if rule.coverage is None else word))
    index = pd.RangeIndex(1, model.n_rules + 1, name="rule")
    return pd.DataFrame(lines, index, ["conditions", "coverage_then", "coverage_now", "drift"])
