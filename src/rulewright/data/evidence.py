"""What a weight means. Learners count weights as rows, so this turns a user's weights into such counts.

A weight says how much a row matters, and not how sure it is: only the ratios of weights have an effect. Copies of a row
are that row with their weights added. Together the rows are worth their effective sample size, (Σw)² / Σw² (Kish), and
the weights are scaled to add up to it. (A frequency table never comes here: `make_dataset` repeats its rows.)
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, read_only
from rulewright.data.dataset import Dataset

# While rules are chosen, no row is worth more than this many of its class, or it would earn a rule of its own.
_MOST_EVIDENCE = 2.0
_TRIMMINGS = 30
_LEAST_WEIGHT = 1e-30  # Beside the largest. Learners hold weights in single precision.
# Weights are uneven if they leave less evidence than this share of the rows. Copies seldom do.
_EVEN_SHARE = 0.75
# A row with less evidence than this is all but absent.
_NEGLIGIBLE = 1e-4


def as_evidence(dataset: Dataset) -> Dataset:
    """Each observation once, with its evidence as its weight. Rows that have been through here stay as they are."""
    if dataset.importance is not None:
        return dataset
    if (first := dataset.originals()) is not None:
        kept = np.flatnonzero(first == np.arange(len(first)))
        dataset = replace(dataset.take(kept), weights=read_only(np.bincount(first, dataset.weights)[kept]))
    if not np.count_nonzero(dataset.weights != dataset.weights[0]):
        ones = dataset.weights if dataset.weights[0] == 1 else read_only(np.ones(len(dataset)))
        return replace(dataset, weights=ones, importance=ones)
    given, classes = np.maximum(dataset.weights / dataset.weights.max(), _LEAST_WEIGHT), _classes(dataset)
    trimmed = _with_totals_of(given, _trimmed(given, classes), classes)
    weights = _tidy(trimmed / _typical(trimmed, np.zeros_like(classes)))
    return replace(dataset, weights=weights, importance=read_only(given / weights))


def is_weighted(evidence: Dataset) -> bool:
    return bool(np.count_nonzero(evidence.importance != 1) or np.count_nonzero(evidence.weights != 1))


def given_weights(evidence: Dataset) -> Floats:
    """In proportion to the user's."""
    return evidence.weights if evidence.importance is None else read_only(evidence.weights * evidence.importance)


def without_class_weights(evidence: Dataset) -> Dataset:
    """Each class weighs its own effective sample size."""
    return _reweighted(evidence, evidence.weights / _typical(evidence.weights, _classes(evidence)))


def untrimmed(evidence: Dataset) -> Dataset:
    """Each class's evidence, shared among its rows as their weights were given. Uneven ones then leave less of it."""
    classes = _classes(evidence)
    whole = _with_totals_of(evidence.weights, given_weights(evidence), classes)
    if is_uneven(_trimmed(whole, classes)):
        whole *= effective_rows(whole) / effective_rows(evidence.weights)
    return _reweighted(evidence, whole)


def tempered(evidence: Dataset) -> Dataset:
    """With the cube roots of the weights, so that light rows are evidence too. Each class weighs its own."""
    roots = np.cbrt(evidence.weights)
    return _reweighted(evidence, roots / _typical(roots, _classes(evidence)))


def effective_rows(weights: Floats) -> float:
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled * scaled).sum())


def is_uneven(weights: Floats) -> bool:
    return effective_rows(weights) < _EVEN_SHARE * len(weights)


def rows_behind(weights: NDArray[np.floating], total: float) -> float:
    """How large a table is whose weights count `total` rows of evidence. Uneven weights do not make it a small one."""
    present = int(np.count_nonzero(weights > _NEGLIGIBLE))
    return present if total < _EVEN_SHARE * present else total


def class_shifts(evidence: Dataset) -> Floats:
    """For each class, the log of how much more it matters than its evidence says."""
    classes = _classes(evidence)
    count = len(evidence.schema.classes) if evidence.schema.task == "classification" else 1
    wanted, held = (np.bincount(classes, each, count) for each in (given_weights(evidence), evidence.weights))
    shifts = np.log(np.divide(wanted, held, out=np.full(count, np.nan), where=held > 0))
    return np.nan_to_num(shifts - np.nanmin(shifts))


def _reweighted(evidence: Dataset, weights: Floats) -> Dataset:
    weights = _tidy(weights)
    return replace(evidence, weights=weights, importance=read_only(given_weights(evidence) / weights))


def _classes(dataset: Dataset) -> Ints:
    return dataset.target if dataset.schema.task == "classification" else np.zeros(len(dataset), np.int32)


def _typical(weights: Floats, classes: Ints) -> Floats:
    """For each row, the weight that is worth one row in its class: Σw² / Σw."""
    return np.bincount(classes, weights * weights)[classes] / np.bincount(classes, weights)[classes]


def _trimmed(weights: Floats, classes: Ints) -> Floats:
    for _ in range(_TRIMMINGS):
        most = _MOST_EVIDENCE * _typical(weights, classes)
        if (weights <= 1.01 * most).all():
            break
        weights = np.minimum(weights, most)
    return weights


def _with_totals_of(model: Floats, weights: Floats, classes: Ints) -> Floats:
    return weights * (np.bincount(classes, model)[classes] / np.bincount(classes, weights)[classes])


def _tidy(weights: Floats) -> Floats:
    """Rounding errors would make weights that should be 1 differ from it, and depend on the order of the rows."""
    return read_only(weights.astype(np.float32).astype(np.float64))
