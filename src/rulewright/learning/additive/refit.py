"""The last fit: weights for fixed, rounded conditions, on all the rows."""

from collections.abc import Mapping, Sequence
from itertools import compress
from math import ceil

import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.additive.guidance import demanded_sign, membership_matrix
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.readable import Premise
from rulewright.learning.additive.rules import Penalties, given_rules
from rulewright.learning.additive.sampling import REFIT_ROWS, training_sample
from rulewright.learning.additive.weighting import for_refit
from rulewright.learning.objectives import Solution
from rulewright.learning.training import Fit, Training
from rulewright.learning.vectors import Singles
from rulewright.model.packed import ADD, PackedRules, pack_conditions
from rulewright.model.schema import Column

# About so many rows are enough to tell which weights matter.
_SPARSITY_ROWS = 16384
# Of a rule's weights, so many are tried as the one to make 0.
_PIVOTS = 16
# Turns at fitting the weights, and the parameters that the objective's kernel holds still.
_REVISIONS = 2


def demanded_signs(premises: Sequence[Premise], training: Training) -> list[float]:
    return [demanded_sign(premise, training.guidance.monotone) for premise in premises]


def refit(
    training: Training,
    premises: Sequence[Premise],
    weights: Floats,
    ridge: float,
    weight_penalty: float | None,
    *,
    product: bool,
    steps: int,
    derived: Mapping[Column, int] | None = None,
) -> Fit:
    """Fit `weights`, (1 + rules, outputs), in place and publish them. A learned rule that is left with none goes.

    With several outputs and a `weight_penalty`, a weight that gains less than that is made 0. `derived` holds the
    columns that the premises test and the table lacks, each with its monotone direction.
    """
    added = tuple(derived or ())
    columns = (*training.dataset.schema.columns, *added)
    monotone = {**training.guidance.monotone, **{column.name: sign for column, sign in (derived or {}).items()}}
    training, shift = for_refit(training)
    dataset, objective, targets, scale = training_sample(training, REFIT_ROWS)
    conditions = pack_conditions(premises, columns, product)
    memberships = membership_matrix(conditions, dataset, added)
    rules = given_rules([demanded_sign(premise, monotone) for premise in premises], 0)
    penalties = Penalties(ridge * objective.weight_scale)
    settings = TunerSettings(steps, 0.003, ramps=False, newest_only=False)
    derivatives, _, spent = tune(targets, penalties, rules, weights, memberships, settings)
    work = int(spent) + 2 * memberships.size
    if targets.outputs > 1 and weight_penalty is not None:
        _sparsify(weights, memberships, derivatives.hessian, penalties.ridge, weight_penalty)
        derivatives, _, spent = tune(targets, penalties, rules, weights, memberships, settings)
        work += int(spent)
    for _ in range(_REVISIONS):
        revised = objective.revised(Solution(weights, memberships, derivatives.hessian), dataset, penalties.ridge)
        if revised is None:
            break
        objective = revised
        derivatives, _, spent = tune(
            objective.targets(dataset, scale), penalties, rules, weights, memberships, settings
        )
        work += int(spent) + 200 * len(dataset)
    shifted = np.vstack([weights[0] + shift, weights[1:]])
    published, link, details = objective.publish(Solution(shifted, memberships, derivatives.hessian), dataset, scale)
    useful = np.count_nonzero(published[1:], axis=1) > 0
    useful[: len(training.guidance.initial_rules)] = True
    if not useful.all():
        conditions = pack_conditions(compress(premises, useful), columns, product)
    return Fit(
        PackedRules(conditions, published[1:][useful], published[0], np.empty(0), ADD),
        work,
        link,
        added,
        details={**details, **training.guidance.loss.stated()},
    )


def _sparsify(weights: Floats, memberships: Singles, hessian: Singles, ridge: float, penalty: float) -> None:
    """Adding one number to all of a rule's weights changes nothing: use that to make most 0, and drop the weak."""
    stride = 1 + memberships.shape[1] // _SPARSITY_ROWS
    hessian = hessian[:, ::stride].astype(np.float64) * stride
    memberships, totals = memberships[:, ::stride], hessian.sum(axis=1) + 1e-9
    means = np.einsum("rn,kn->rk", memberships, hessian) / totals
    weight_hessian = np.einsum("rn,kn->rk", memberships * memberships, hessian) - means**2 * totals + ridge
    rules, classes = np.arange(len(memberships)), weights.shape[1]
    zeros = weights[1:] if classes <= _PIVOTS else np.sort(weights[1:])[:, :: ceil(classes / _PIVOTS)]
    shifted = weights[1:, None, :] - zeros[:, :, None]  # (rules, the weight that is made 0, classes)
    gains = shifted**2 * weight_hessian[:, None, :] / 2
    # Among equals, prefer small weights, then positive ones.
    pivots = (np.minimum(gains, penalty) + 1e-3 * np.abs(shifted) - 1e-4 * shifted).sum(axis=2).argmin(axis=1)
    shifted, gains = shifted[rules, pivots], gains[rules, pivots]
    weights[1:] = np.where(gains >= np.minimum(penalty, gains.max(axis=1, keepdims=True)), shifted, 0.0)
    weights[0] += ((shifted - weights[1:]) * means).sum(axis=0)
