"""The rows that a fit works on, and their weights."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset, Rows
from rulewright.learning.objectives import Objective, Targets, TargetScale, objective_for
from rulewright.learning.objectives.amounts import SquaredError
from rulewright.learning.objectives.classes import Logistic, Softmax
from rulewright.learning.training import Loss, Training

SEARCH_ROWS = 16_000
REFIT_ROWS = 1_000_000
# Rows × classes, of which several arrays are held.
_MOST_SCORES = 20_000_000
# In a sample, each stratum keeps about this many rows if it has them.
_ROWS_PER_STRATUM = 500
# Of a sample of numbers, up to this share is drawn by squared distance from the mean.
_EXTREME_SHARE = 0.05
_RARE_MASS = 0.1
_FEWEST_THINNED = 15_000
_FEWEST_CLUSTERS = 20
# A wild target is so many times as far from the median as the next. Beyond a handful, they are a part of the table.
_WILD_LEAP, _MOST_WILD, _ROWS_PER_WILD = 50, 5, 100
# A larger table is spared the sort and the copies.
_CELLS_TO_TALLY = 300_000
_TALL, _FEW_BYTES = 2000, 64


class Sample(NamedTuple):
    dataset: Dataset
    objective: Objective
    targets: Targets
    scale: TargetScale

    def targets_of(self, start: int, stop: int) -> Targets:
        """Of a run of its rows."""
        if stop - start == len(self.dataset):
            return self.targets
        return self.objective.targets(self.dataset.without_columns().take(np.arange(start, stop)), self.scale)

    def held_out(self, start: int, stop: int) -> Targets:
        """Of a run of its rows that only judges rules, by the answers that a model with a ceiling would give."""
        return self.targets_of(start, stop)._replace(highest=self.objective.highest_score(self.dataset, self.scale))


class SearchSample(NamedTuple):
    rows: Sample
    emphasis: Floats  # For each row, how much more than its weight it counts when bins are cut.
    shift: Floats  # What the intercept of the whole table has more than the sample's: (outputs,).
    thinned: bool = False  # Rows of greater weight stand for others that say little.


def training_sample(training: Training, most: int) -> Sample:
    """About `most` rows at most. All samples of a table have one scale, so that weights carry over between them."""
    whole, objective = training.dataset, objective_for(training.dataset, training.guidance.loss)
    most = min(most, _MOST_SCORES // whole.schema.n_outputs)

    def prepare() -> Sample:
        return _prepared(training, counted(sample(whole, objective, most, training.seed), objective), objective)

    return training.shared(("additive rows", min(most, len(whole))), prepare)


def _prepared(training: Training, dataset: Dataset, objective: Objective) -> Sample:
    whole = training.dataset
    scale = training.shared("additive scale", lambda: objective.scale(dataset if len(whole) <= SEARCH_ROWS else whole))
    return Sample(dataset, objective, objective.targets(dataset, scale), scale)


def search_sample(training: Training, most: int, *, shuffled: bool) -> SearchSample:
    """The rows on which to seek conditions.

    Rare classes are kept whole and at their full weight, however large the others are. Under a softmax, to leave out
    rows of one class at random changes only the intercept.
    """
    whole, objective = training.dataset, objective_for(training.dataset, training.guidance.loss)
    most, outputs = min(most, _MOST_SCORES // whole.schema.n_outputs), objective.outputs(whole)
    if len(whole) <= most and not shuffled:
        rows = training_sample(training, most)
        return SearchSample(rows, np.ones(len(rows.dataset)), np.zeros(outputs))
    dataset, shift, rare = whole, np.zeros(outputs), np.zeros(len(whole), bool)
    thinning = objective.thinning(whole) if len(whole) > SEARCH_ROWS else None
    if thinning is not None:
        # Rows keep their evidence, unless the thinned table is still too large.
        thinning, share = _thinned_to(thinning, most)
        dataset, chances = _drawn(whole, thinning * share, training.seed)
        dataset = replace(dataset, weights=dataset.weights * (share / chances))
        rare = rare[: len(dataset)]
    elif len(whole) > most:
        if type(objective) in (Logistic, Softmax):
            chances = _class_chances(np.bincount(whole.target, minlength=len(whole.schema.classes)), most)
            shift = -np.log(chances) if outputs > 1 else -np.diff(np.log(chances))
            dataset, chances = _drawn(whole, chances[whole.target], training.seed)
        else:
            dataset, chances = _drawn(whole, _chances(whole, objective, most), training.seed)
            dataset = replace(dataset, weights=dataset.weights * (most / len(whole) / chances))
        rare = chances == 1
    else:
        dataset = training_sample(training, most).dataset
        rare = rare[: len(dataset)]
    # Bins are to be fine where the rare rows lie, so those get a share of the mass.
    emphasis = np.where(rare, max(_RARE_MASS * dataset.weights.sum() / (dataset.weights[rare].sum() or np.inf), 1), 1)
    if shuffled:
        order = _random_order(dataset, training.seed)
        dataset, emphasis = dataset.take(order), emphasis[order]
    return SearchSample(_prepared(training, dataset, objective), emphasis, shift, thinning is not None)


def _thinned_to(chances: Floats, most: int) -> tuple[Floats, float]:
    """Chances that keep at least `_FEWEST_THINNED` rows, and the share of those that a sample has room for."""
    kept = chances.sum()
    return chances + (1 - chances) * max(_FEWEST_THINNED - kept, 0) / (len(chances) - kept), min(most / kept, 1.0)


def _random_order(dataset: Dataset, seed: int) -> Rows:
    """The rows of a group or a date stay together, so that a run of them is held out fairly."""
    clusters, random = dataset.clusters(), np.random.default_rng(seed)
    if not _FEWEST_CLUSTERS <= clusters.max() + 1 < len(dataset):
        return random.permutation(len(dataset))
    return np.argsort(random.permutation(clusters.max() + 1)[clusters], kind="stable")


def _class_chances(counts: Rows, rows: int) -> Floats:
    """Each class gets as many of the `rows` as any other, if it has them."""
    ordered = np.sort(counts)
    quotas = (rows - np.cumsum(ordered) + ordered) / np.arange(len(counts), 0, -1)
    return np.minimum(quotas[np.argmax(ordered > quotas)] / np.maximum(counts, 1), 1)


def sample(dataset: Dataset, objective: Objective, rows: int, seed: int) -> Dataset:
    """About `rows` rows that stand for the table. Rare strata keep more than their share, at less weight."""
    if len(dataset) <= rows:
        return dataset
    taken, chances = _drawn(dataset, _chances(dataset, objective, rows), seed)
    return replace(taken, weights=taken.weights * (rows / len(dataset) / chances))


def _chances(dataset: Dataset, objective: Objective, rows: int) -> Floats:
    strata = objective.strata(dataset)
    counts = np.maximum(np.bincount(strata), 1)
    chances = (min(_ROWS_PER_STRATUM, rows / len(counts)) / counts)[strata]
    if dataset.schema.task == "regression":  # A few rows that hold much of the variance must not be left to luck.
        distances = np.abs(dataset.target - dataset.target.mean())
        squares = (distances / (distances.max() or 1)) ** 2
        chances = np.maximum(chances, _EXTREME_SHARE * rows * squares / (squares.sum() or 1))
    return np.clip(chances, rows / len(dataset), 1)


def _drawn(dataset: Dataset, chances: Floats, seed: int) -> tuple[Dataset, Floats]:
    """Each row by its own chance, with the chances of those that were drawn."""
    chosen = np.flatnonzero(np.random.default_rng(seed).random(len(dataset)) < chances)
    return dataset.take(chosen), chances[chosen]


def wild_rows(dataset: Dataset, loss: Loss) -> Rows:
    """The handful of rows, if any, whose number to predict lies far beyond all others, as a code or a slip does."""
    most = min(len(dataset) // _ROWS_PER_WILD, _MOST_WILD)
    if not most or not isinstance(objective_for(dataset, loss), SquaredError):
        return np.arange(0)
    distances = np.abs(dataset.target - np.median(dataset.target))
    farthest = np.sort(np.partition(distances, -most - 1)[-most - 1 :])
    leaps = np.flatnonzero((farthest[1:] > _WILD_LEAP * farthest[:-1]) & (farthest[:-1] > 0))
    return np.flatnonzero(distances > farthest[leaps[0]]) if len(leaps) else np.arange(0)


def without_wild_rows(training: Training) -> Training:
    """One such row would decide the whole of a squared error."""

    def tamed() -> Training | None:  # None stands for the training itself, which would be freed late if it held itself.
        dataset, wild = training.dataset, wild_rows(training.dataset, training.guidance.loss)
        if not len(wild):
            return None
        logging.getLogger(__name__).warning(
            "Rows whose %s is %s were left out of the fit: that is far beyond all other rows, like a code or a slip.",
            dataset.schema.target,
            " or ".join(f"{value:g}" for value in np.unique(dataset.target[wild])),
        )
        return training.on(dataset.take(np.delete(np.arange(len(dataset)), wild)))

    return training.shared("additive tamed", tamed) or training


def counted(dataset: Dataset, objective: Objective) -> Dataset:
    """On a small table, each distinct row once, in an order of their own.

    A greedy search magnifies rounding errors in sums. Without that order, shuffling a table, or giving a row weight 2
    in place of repeating it, would often change the rules.
    """
    if dataset.values.size > _CELLS_TO_TALLY:
        return dataset
    first, which = _distinct_rows(np.column_stack([*objective.outcomes(dataset), dataset.values]))
    return replace(dataset.take(first), weights=np.bincount(which, dataset.weights).astype(np.float64))


def _distinct_rows(cells: Floats) -> tuple[Rows, Rows]:
    """The first row of each kind, in the order of their bytes, and each row's kind."""
    words = cells.view(np.uint64)
    varying = np.flatnonzero(np.bitwise_or.reduce(words ^ words[0]).view(np.uint8)) if len(cells) > _TALL else ()
    if not 0 < len(varying) <= _FEW_BYTES:
        return np.unique(cells.view(f"V{cells[0].nbytes}")[:, 0], return_index=True, return_inverse=True)[1:]
    # Codes and whole numbers leave most bytes at 0, and a radix sort of the others takes half the time.
    keys, which = cells.view(np.uint8).T[varying], np.empty(len(cells), np.intp)
    order = np.lexsort(keys[::-1])
    opens = np.r_[True, np.diff(keys.take(order, axis=1)).any(axis=0)]
    which[order] = opens.cumsum() - 1
    return order[opens], which
