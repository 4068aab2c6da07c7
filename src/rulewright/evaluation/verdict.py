"""Whether one result is better than another, and how sure that is."""

from typing import Literal, NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.evaluation.metrics import Metric, Outcomes

# A difference of fewer standard errors is called level.
_CLEAR = 2.0
_JACKKNIFE_BLOCKS = 30


class Verdict(NamedTuple):
    """Two results on the same held-out rows, in the metric's own units."""

    metric: Metric
    score: float
    baseline: float
    # Of their difference. The rows are the same, so it is far smaller than either's own. Infinite if unknown.
    standard_error: float

    @property
    def gain(self) -> float:
        """How much better the score is than the baseline's."""
        return self.score - self.baseline if self.metric.higher_is_better else self.baseline - self.score

    @property
    def word(self) -> Literal["better", "level", "worse"]:
        return self.word_at(_CLEAR)

    def word_at(self, standard_errors: float) -> Literal["better", "level", "worse"]:
        if not abs(self.gain) > standard_errors * self.standard_error:
            return "level"
        return "better" if self.gain > 0 else "worse"


def paired_verdict(metric: Metric, ours: Outcomes, baseline: Outcomes, clusters: Rows) -> Verdict:
    """Rows of one cluster may err together, as those of a group or a date do."""
    loss, baseline_loss = metric.loss(ours), metric.loss(baseline)
    error = standard_error(_influences(metric, ours, clusters) - _influences(metric, baseline, clusters), clusters)
    scores = float(metric.from_loss(loss)), float(metric.from_loss(baseline_loss))
    return Verdict(metric, *scores, _in_score_units(metric, (loss + baseline_loss) / 2, error))


def score_error(metric: Metric, outcomes: Outcomes, clusters: Rows) -> float:
    """The standard error of one score."""
    error = standard_error(_influences(metric, outcomes, clusters), clusters)
    return _in_score_units(metric, metric.loss(outcomes), error)


def _influences(metric: Metric, outcomes: Outcomes, clusters: Rows) -> Floats:
    """A number for each row, whose mean varies as the loss does."""
    if metric.by_row:
        shares, losses = np.atleast_2d(metric.shares(outcomes.truth, outcomes.weights), metric.row_losses(outcomes))
        # Centred, since shares are normalised: a heavy row of typical loss moves nothing.
        typical = np.average(losses, axis=1, weights=shares, keepdims=True)
        if metric.by_class:
            classes = outcomes.truth + 1
            totals, sizes = (np.bincount(classes, each)[classes] for each in (shares[0] * losses[0], shares[0]))
            typical = totals / np.where(sizes > 0, sizes, 1)
        return (2 if metric.by_pair else 1) * len(clusters) * (shares * (losses - typical)).sum(axis=0)
    _, cluster, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    count = min(_JACKKNIFE_BLOCKS, len(sizes))
    if count < 2:
        return np.zeros(len(clusters))
    # The jackknife, over blocks of clusters. Each block's influence is put on one of its clusters.
    without = np.array([metric.loss(outcomes.take(cluster % count != block)) for block in range(count)])
    by_cluster = np.pad(
        (without.mean() - without) * (count - 1) / np.sqrt(count * (count - 1)), (0, len(sizes) - count)
    )
    return len(clusters) * (by_cluster / sizes)[cluster]


def _in_score_units(metric: Metric, loss: float, error: float) -> float:
    """By the slope of the score in the loss."""
    step = 1e-6 * abs(loss)
    return abs(metric.from_loss(loss + step) - metric.from_loss(loss)) / step * error if step else error


def standard_error(values: Floats, clusters: Rows) -> float:
    """Of the mean of `values`, where rows of one cluster may err together. Infinite if there is only one."""
    count = np.count_nonzero(np.bincount(clusters))
    if count < 2:
        return np.inf
    sums = np.bincount(clusters, values - values.mean())
    return float(np.sqrt(sums @ sums * count / (count - 1)) / len(values))


def significance(differences: Floats, clusters: Rows) -> float:
    """The mean of `differences` in standard errors."""
    return float(differences.mean() / (standard_error(differences, clusters) + 1e-300))
