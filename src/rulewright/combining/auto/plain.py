"""The fixed blend: the same weights on every row, as far from the median as validation supports."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.limits import LEAST_SPELLS, SPELLS_TO_RESCALE
from rulewright.combining.auto.pruning import OptimalBrainSurgeon
from rulewright.combining.auto.stack import Stack
from rulewright.combining.auto.validation import Record, Validation
from rulewright.compiled import Floats

# A weight stays only if it is worth this share of the loss. Validation is too noisy to choose how many stay.
_WORTH_A_WEIGHT = 2e-4
_MOST_WEIGHTS = 56
# A few wild errors hide a bad candidate from a significance test, so a loss this many times the best counts too.
_PLAINLY_WORSE = 2.0
# Over time the standard errors rest on few spells, and the boldest candidates have the widest. So there, a candidate's
# log odds also fall by this much for each unit of its log loss.
_DRIFT_CAUTION = 20.0
# An offset must leave at most this share of the loss if the history is short; or if the trusted models are there so
# seldom that it would be learned from the errors of the others.
_OVERWHELMING, _LEAST_ATTENDANCE = 0.2, 0.75
# A long history puts free weights on an equal footing with convex ones.
_LONG_HISTORY_ODDS = 3.0
# A candidate with less of the mixture than this would only add small weights to read.
_LEAST_SHARE = 0.04


class PlainChoice(NamedTuple):
    mixture: Floats  # Each candidate's share.
    record: Record
    fits: list[Candidates]  # On each fold's training rows.
    seldom_there: bool  # Whether many rows lack the models that have most of the weight.


def mixed(stack: Stack, fitted: Candidates, mixture: Floats | None) -> Floats:
    """The blend's coefficients. Where validation has given no mixture, the candidates' own odds decide."""
    blend = (softmax(fitted.log_odds) if mixture is None else mixture) @ fitted.coefficients
    weights = blend[: stack.n_inputs]
    if weights.min() >= 0 and np.count_nonzero(weights) <= _MOST_WEIGHTS:
        return blend
    # With gaps, a small weight may be all that some rows have.
    pruned, price = OptimalBrainSurgeon(blend, fitted.hessian), 0 if stack.has_gaps else _WORTH_A_WEIGHT * len(stack)
    for offset in np.flatnonzero(blend[stack.n_inputs :] == 0):
        pruned.drop(stack.n_inputs + int(offset))
    pruned.prune(range(stack.n_inputs), _MOST_WEIGHTS, price, least=1)
    return pruned.values


def _attendance(validation: Validation, records: list[Record], fitted: Candidates) -> float:
    """The share of the best candidate's weight that an average row has."""
    best = fitted.coefficients[np.argmin([record.losses.mean() for record in records])]
    weights = np.abs(best[: validation.stack.n_inputs])
    return float(validation.stack.present.mean(axis=0) @ weights / (weights.sum() or 1))


def choose_plain(validation: Validation) -> PlainChoice:
    """Averaging the plausible candidates is steadier than taking the best."""
    fits = [candidates(train) for train, _ in validation.splits]
    records = [validation.of_blends(blends) for blends in zip(*(fitted.coefficients for fitted in fits), strict=True)]
    means = np.array([record.losses.mean() for record in records]) + 1e-300
    seldom_there = _attendance(validation, records, fits[-1]) < _LEAST_ATTENDANCE
    shifted, spells = fits[-1].coefficients[:, validation.stack.n_inputs :].any(axis=1), validation.table.spells()
    if seldom_there or spells < LEAST_SPELLS:
        means[shifted & (means > _OVERWHELMING * means[~shifted].min())] = 1e3 * means.max()
    doubts = np.array([validation.lead(records[means.argmin()], record) for record in records])
    excess = np.log(means) - np.log(means.min())
    odds = fits[0].log_odds - np.minimum(doubts, 100) ** 2 / 3 - 5 * np.maximum(excess - np.log(_PLAINLY_WORSE), 0)
    if validation.stack.time is not None:
        odds -= _DRIFT_CAUTION * excess
        odds += _LONG_HISTORY_ODDS * shifted * (spells >= SPELLS_TO_RESCALE and validation.stack.n_outputs == 1)
    mixture = softmax(odds)
    mixture[mixture < min(_LEAST_SHARE, mixture.max())] = 0
    mixture /= mixture.sum()
    blends = [mixed(train, fitted, mixture) for fitted, (train, _) in zip(fits, validation.splits, strict=True)]
    return PlainChoice(mixture, validation.of_blends(blends), fits, seldom_there)
