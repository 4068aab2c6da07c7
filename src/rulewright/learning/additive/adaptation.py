"""Fitting the weights of carried rules, and of any others beside them, to one table."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.additive.carried_rules import Premises, class_places
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.posterior import Likelihood, Point, Posterior, Prior, among
from rulewright.learning.additive.refit import refit
from rulewright.learning.additive.sampling import REFIT_ROWS, training_sample
from rulewright.learning.additive.weighting import for_refit
from rulewright.learning.brain_surgeon import drop_weight, saliences
from rulewright.learning.carried import Carried, Spreads
from rulewright.learning.objectives import Solution
from rulewright.learning.training import Fit, Training
from rulewright.learning.vectors import TINY
from rulewright.model.packed import ADD, PackedRules, pack_conditions
from rulewright.model.rule_base import count_operators
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema

# Factors on the prior's variances, each with minus the log of its own prior chance.
_WIDENINGS = {1.0: 0.0, 0.25: 0.7, 4.0: 0.7, 16.0: 2.0, 100.0: 4.0}
# Of a level that nothing is known of, on the search's scale.
_VAGUE = 10.0
# For rules that come with no spreads: of the level on the search's scale, of the slope, and as a share of each weight.
_USUAL_SHIFT, _USUAL_SLOPE, _USUAL_SHARE = 0.5, 0.25, 0.3
# When rules are dropped, the family's rows count as so many beside the table's: a few rows miss the rarer rules.
_FAMILY_ROWS = 50
# How much better a condition fits the rows that it was chosen on than new ones, in log likelihood.
_OPTIMISM = 6.0
# What such a condition must gain beside the carried rules, at a freedom of 1.
_OWN_PRICE = 2.0
# A rule that was sought in the errors themselves has had more luck, and must gain so many times as much.
_ERRORS_SURCHARGE = 1.5
# Beside carried rules, the table's own get so many times the recipe's ridge, before any widening.
_OWN_RIDGE = 20.0
_REVISIONS = 2


def score_weights(model: RuleModel, table: Schema) -> Floats:
    """The base and the weights, (outputs, 1 + rules), for the scores that the table's objective has."""
    weights = np.vstack([model.packed.base, model.packed.weights]).T
    if table.task != "classification":
        return weights
    weights = weights[class_places(model.schema, table)]
    return np.diff(weights, axis=0) if len(weights) == 2 else weights - weights.mean(axis=0)


class _Kinds(NamedTuple):
    """Places among the weights, where the intercept is 0."""

    given: np.ndarray
    carried: np.ndarray
    own: np.ndarray


class Adaptation:
    """`rules` are the user's, then those of `carried` at `places`, then the learner's own."""

    def __init__(
        self, recipe: AdditiveOptions, training: Training, rules: Premises, carried: Carried | None, places: list[int]
    ) -> None:
        self.recipe, self.training, self.rules, self.carried, self.places = recipe, training, rules, carried, places
        whole, self.class_shift = for_refit(training)
        self.rows = Likelihood(training_sample(whole, REFIT_ROWS), rules.premises, tuple(rules.derived))
        given = len(training.guidance.initial_rules)
        self.kinds = _Kinds(*np.split(np.arange(1, len(rules.premises) + 1), [given, given + len(places)]))
        self.tested = [set[str](), *({each.column for each in premise} for premise in rules.premises)]
        self.signs = np.r_[0, rules.signs(training)]
        columns = (*training.dataset.schema.derived_columns, *rules.derived)
        self.operators = {column.name: count_operators([column]) for column in columns}
        self.coverage = np.r_[1, self.rows.coverage()]
        for at, place in zip(self.kinds.carried, places, strict=True):
            known = carried.model.rules[place].coverage if carried else None
            self.coverage[at] = self.coverage[at] if known is None else known

    def fit(self, found_alone: int = 0) -> tuple[Fit, float]:
        """With the loss to expect of as many new rows. Own rules after the first so many were found in the errors."""
        used = np.r_[0, self.kinds.given, self.kinds.carried]
        prior, posterior = self._best_prior(used)
        if len(self.kinds.own):
            used = self._with_own_rules(prior, posterior.mode, found_alone)
            posterior = self.rows.posterior(prior, posterior.mode, used)
        point, kept = self._pruned(posterior.mode, used)
        return self._published(point, kept), self._promise(point, posterior, used, kept)

    def carried_mode(self) -> Point:
        return self._best_prior(np.arange(len(self.tested)))[1].mode

    def differences(self) -> Floats:
        """For the shift, the slope and each weight: (3, 2 + rules), in the units of `Spreads`, squared.

        The rows are the table's estimated difference from the rules, the share of that which its rows decide, and the
        usual spread.
        """
        assert self.carried
        prior, (mode, covariance, _) = self._best_prior(np.arange(len(self.tested)), {1.0: 0.0})
        unit, weights = self.rows.units[1], score_weights(self.carried.model, self.rows.dataset.schema)[:, 1:]
        now, usual = (self._spreads(each, weights / unit, unit) for each in (self.carried.spreads, None))
        variances, usual_variances = (np.square([each.shift, each.slope, *each.weights]) for each in (now, usual))
        # How a unit of each difference moves the weights: (outputs, 2 + rules, 1 + rules).
        moves = np.tile(self._centring().T, (len(weights), 1, 1))
        moves = np.insert(moves, 1, np.einsum("kr,kri->ki", weights / unit, moves[:, 1:]), axis=1)
        precision = np.linalg.inv(prior.covariance)
        estimates = variances * np.einsum("kdi,kij,kj->kd", moves, precision, mode.weights - prior.mean)
        shares = variances * (moves @ (precision - precision @ covariance @ precision) * moves).sum(axis=2)
        units = np.r_[unit, 1, [unit] * weights.shape[1]] ** 2
        return np.array([units * (estimates**2).mean(axis=0), shares.mean(axis=0).clip(0, 1), units * usual_variances])

    def promise_unchanged(self) -> float:
        used = np.arange(len(self.tested))
        posterior = self._best_prior(used)[1]
        return self._promise(posterior.mode, posterior, used, used)

    def _promise(self, point: Point, posterior: Posterior, used: np.ndarray, kept: np.ndarray) -> float:
        """As in Akaike's criterion, with more for conditions that were chosen on these rows."""
        hessian = posterior.mode.hessian[among(used)]
        chosen = self._size(np.intersect1d(kept, self.kinds.own))
        return point.loss + float(np.vdot(hessian, posterior.covariance)) + (_OPTIMISM - 1) * chosen

    def _size(self, kept: np.ndarray) -> int:
        tested = [self.tested[place] for place in kept]
        return sum(map(len, tested)) + sum(self.operators.get(name, 0) for name in set().union(*tested))

    def _best_prior(self, used: np.ndarray, widenings: Mapping[float, float] = _WIDENINGS) -> tuple[Prior, Posterior]:
        """The rows choose how far they may differ from the family."""
        widenings = widenings if self.carried and self.recipe.firmness else {1.0: 0.0}
        priors = [self._prior(each) for each in widenings]
        starts = (self.rows.at(priors[0].mean * each) for each in (0.0, 1.0))
        point = min(starts, key=lambda each: each.loss if np.isfinite(each.loss) else np.inf)
        for _ in range(_REVISIONS):
            point = self.rows.posterior(priors[0], point, used).mode
            if (revised := self.rows.revised(point)) is None:
                break
            point = revised
        posteriors = [self.rows.posterior(prior, point, used) for prior in priors]
        best = int(np.argmin([each.surprise for each in posteriors] + np.array([*widenings.values()])))
        return priors[best], posteriors[best]

    def _prior(self, widening: float) -> Prior:
        """It is laid out for the level at the rules' usual coverage, which is independent of the weights."""
        outputs, count, at = self.rows.targets.outputs, len(self.tested), self.kinds.carried
        mean, deviations = np.zeros((outputs, count)), np.full(count, self._ridge(widening) ** -0.5)
        deviations[0], together = _VAGUE, np.zeros((outputs, count))
        if self.carried and self.recipe.firmness:
            (origin, unit), model, schema = self.rows.units, self.carried.model, self.rows.dataset.schema
            weights, looseness = score_weights(model, schema) / unit, widening**0.5 / self.recipe.firmness
            mean[:, at] = weights[:, 1:][:, self.places]
            spreads = self._spreads(self.carried.spreads, weights[:, 1:], unit)
            deviations[at] = looseness * np.array(spreads.weights)[self.places]
            together = mean * spreads.slope * max(looseness, 1 / self.recipe.firmness)
            if schema.task in ("classification", "regression"):  # Other objectives fit their own level.
                coverage = [1.0, *(0.5 if rule.coverage is None else rule.coverage for rule in model.rules)]
                mean[:, 0] = weights @ coverage - origin / unit
                deviations[0] = min(spreads.shift * max(looseness, 1 / self.recipe.firmness), _VAGUE)
        covariance = np.diag(deviations**2) + together[:, :, None] * together[:, None, :]
        centring = self._centring()
        return Prior(mean @ centring.T, centring @ covariance @ centring.T)

    def _centring(self) -> Floats:
        """From the level and the weights to the intercept and the weights."""
        centring = np.eye(len(self.tested))
        centring[0, 1:] = -self.coverage[1:]
        return centring

    @staticmethod
    def _spreads(known: Spreads | None, weights: Floats, unit: float) -> Spreads:
        """On the search's scale, as the `weights` are."""
        if known:
            return Spreads(known.shift / unit, known.slope, tuple(each / unit for each in known.weights))
        return Spreads(_USUAL_SHIFT, _USUAL_SLOPE, tuple(_USUAL_SHARE * np.abs(weights).max(axis=0) + 1e-3))

    def _ridge(self, widening: float) -> float:
        """For weights that are not carried. A table that is like its family seldom has strong rules besides."""
        factor = max(_OWN_RIDGE / widening, 1) if self.carried and self.recipe.firmness else 1
        return self.recipe.ridge * self.rows.objective.weight_scale * factor

    def _with_own_rules(self, prior: Prior, start: Point, found_alone: int) -> np.ndarray:
        used, price = np.arange(len(self.tested)), _OWN_PRICE / self.recipe.freedom
        mode, covariance, _ = self.rows.posterior(prior, start, used)
        weights, own = mode.weights.copy(), self.kinds.own.tolist()
        sizes = np.array([*map(len, self.tested)], float)
        sizes[own[found_alone:]] *= _ERRORS_SURCHARGE
        while own:
            worth = saliences(weights, covariance)[own] / sizes[own]
            if worth.min() >= price:
                break
            drop_weight(weights, covariance, own.pop(int(worth.argmin())))
        return np.r_[0, self.kinds.given, self.kinds.carried, own].astype(np.intp)

    def _pruned(self, mode: Point, used: np.ndarray) -> tuple[Point, np.ndarray]:
        """The smaller model whose scores are nearest to those of the whole one, and which keeps columns monotone."""
        limit = self.training.guidance.max_conditions
        limit = self.recipe.carry + self._size(self.kinds.given) if limit is None else limit
        hessian = mode.hessian[among(used)]
        each_row = hessian[:, :1, :1] / self.rows.targets.total_weight + 1e-9
        usual = self.coverage[used]
        hessian = hessian + _FAMILY_ROWS * each_row * (np.outer(usual, usual) + np.diag(usual * (1 - usual) + 1e-3))
        weights, covariance = mode.weights[:, used], np.linalg.inv(hessian)
        left, fixed = list(range(len(used))), 1 + len(self.kinds.given)
        sizes = [self._size(used[[at]]) for at in left]
        while True:
            wrong = [at for at in left if weights[0, at] * self.signs[used[at]] < 0]
            worth = saliences(weights, covariance)
            weakest = min(wrong or left[fixed:], key=lambda at: worth[at] / sizes[at], default=None)
            if weakest is None:
                break
            cheap = worth[weakest] < self.recipe.carry_price * sizes[weakest]
            if not (wrong or cheap or self._size(np.union1d(used[left], self.kinds.given)) > limit):
                break
            drop_weight(weights, covariance, weakest)
            left.remove(weakest)
            fixed -= weakest < 1 + len(self.kinds.given)
        whole = np.zeros_like(mode.weights)
        whole[:, used] = weights
        return self.rows.at(whole), np.union1d(used[left], self.kinds.given).astype(np.intp)

    def _published(self, point: Point, kept: np.ndarray) -> Fit:
        premises, rows = [self.rules.premises[place - 1] for place in kept[1:]], self.rows
        tested = {condition.column for premise in premises for condition in premise}
        derived = {column: sign for column, sign in self.rules.derived.items() if column.name in tested}
        weights = point.weights.T[kept]
        if not self.recipe.firmness:
            start = np.where(weights == 0, TINY * (self.signs[kept, None] + (self.signs[kept, None] == 0)), weights)
            penalty = self.recipe.weight_price if self.recipe.shared_rules else None
            fit = refit(
                self.training, premises, start, self.recipe.ridge, penalty, product=True, steps=50, derived=derived
            )
            return fit._replace(work=fit.work + int(rows.work))
        weights[0] += self.class_shift
        if weights.shape[1] > 1:  # Only differences count, so a rule's middle class gets no weight.
            weights[1:] -= np.sort(weights[1:])[:, (weights.shape[1] - 1) // 2, None]
        solution = Solution(weights, rows.memberships[kept[1:] - 1], point.by_row.hessian)
        published, link, details = rows.objective.publish(solution, rows.dataset, rows.scale)
        useful = published[1:].any(axis=1) | (np.arange(len(premises)) < len(self.kinds.given))
        premises = [premise for premise, keep in zip(premises, useful, strict=True) if keep]
        conditions = pack_conditions(premises, (*rows.dataset.schema.columns, *derived), True)
        return Fit(
            PackedRules(conditions, published[1:][useful], published[0], np.empty(0), ADD),
            int(rows.work),
            link,
            tuple(derived),
            {**details, **self.training.guidance.loss.stated()},
        )
