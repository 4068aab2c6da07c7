"""The moves of a search for rules on one set of rows, and the plain order in which to make them."""

from dataclasses import dataclass, field
from math import exp, log, sqrt

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.evidence import rows_behind
from rulewright.learning.additive.binning import ALL_BINS, Records, Table
from rulewright.learning.additive.growing import Draft, grow_or_prune
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.proposals import RoundSettings
from rulewright.learning.additive.rules import (
    CONDITION,
    GIVEN,
    POSITIONS,
    UNUSED,
    Penalties,
    memberships_of,
    ramp_inputs,
)
from rulewright.learning.additive.splits import split_workspace
from rulewright.learning.additive.whole_ends import fix_whole_ends
from rulewright.learning.objectives import Objective, Targets
from rulewright.learning.objectives.kernels import TWEEDIE
from rulewright.learning.vectors import cross_products

MOST_NAMES = 12
# A plain rule holds for at least so many rows; in a small table for this share of them, but no fewer than the last.
_LEAST_ROWS, _LEAST_SHARE, _FEWEST_ROWS = 20, 0.02, 5
# Two plain rules' memberships have a squared correlation of at most the first. What they add together keeps at least
# the second share of the variance that they add apart.
_MOST_ALIKE, _LEAST_LEFT = 0.9, 0.12
# The first rules are grown at this many times the penalty. Their weights say how strong the table's effects are.
_PILOT_PENALTY = 3.0
# A plain recipe's first rules rank by their gain for each condition, with next to no overhead.
_PILOT_OVERHEAD = 0.01
# The mean squared weight at which the recipe's ridge applies as it stands.
_USUAL_STRENGTH = 7.0
# A shared rule's gain is estimated one class at a time, which would count most confusions twice without this.
_SHARED_HESSIAN_FACTOR = 1.7
# Large tables can tell interactions that no single column hints at, so they branch more.
_ROWS_PER_BRANCH, _MOST_EXTRA_BRANCHES = 7000, 2
# A condition that later rules have left with less than this share of its price is idle.
_IDLE = 0.3
_ROWS_FOR_CURVATURE = 300
_USUAL_COLUMNS, _WIDEST = 30, 3.0
# Below this price the test against chance is waived: there are too few rows, or the recipe asks for every hint.
_LEAST_TESTED_PRICE = 1.25
_USUAL_EDGES = 6
_SWEEP, _HASTY_SWEEP = 12, 3
# Of the price, for each time that a number's errors are larger, where a change acts, than they are on the whole.
_NOISE_PRICE = 0.5
# What a category must gain for its place on a plain rule's list.
_NAME_PRICE = 1.0
# A column's many ramps are worth about so many independent tests. Noise passes for a finding at these log odds against.
_TESTS_PER_COLUMN, _CHANCE_ODDS = 1.5, 4.0
_MOST_PARTED = 100  # Keeps a power of 2 finite.
# A surplus of so much for each row and free score is always kept, since a few dozen rows could never pass the test.
_NEVER_CHANCE = 0.03


@dataclass
class Search:
    """The rows, the table and the ridge may be changed between moves. A draft must then be tuned again."""

    recipe: AdditiveOptions
    objective: Objective
    targets: Targets
    table: Table
    cancel: CancelFlag
    ridge: float  # On the recipe's scale.
    deep: bool = False
    hasty: bool = False  # Rounds branch from few of the present rules.
    work: float = field(default=0.0, init=False)
    # For each column, the best estimated gain of a condition on it when rules last grew.
    promise: Floats = field(default_factory=lambda: np.zeros(0), init=False)

    def run(self, rules: Records, weights: Floats, budget: int) -> Draft:
        """Learn at most `budget` conditions beside those in `rules`."""
        recipe, price, given = self.recipe, self.price(), self.given(rules, weights)
        draft = self._piloted(given, budget)
        if not recipe.prunings:
            draft = self.grown(draft, price, budget)
            draft = self.pruned(draft, price * _IDLE, budget) if recipe.plain else draft
        for _ in range(recipe.prunings):
            draft = self.pruned(self.grown(draft, price * recipe.discount, budget + budget // 8 + 1), price, budget)
        return self.unless_chance(self.finished(self.polished(draft)), given)

    def unless_chance(self, draft: Draft, given: Draft) -> Draft:
        """For a plain recipe, only the `given` rules if the others gain no more than rules on pure noise would.

        Chance gains have an exponential tail. So a Poisson number of them reach the price, and each has an exponential
        surplus with a mean of 1. The test is Chernoff's bound on their sum, or on as many times the largest of them.
        An objective that lowers the price trusts that there are effects, so its rules are tested at the full one.
        """
        share, rows = self.objective.price_share, rows_behind(self.targets.weights, self.targets.total_weight)
        if not self.recipe.plain or self.price(rows) / share < _LEAST_TESTED_PRICE:
            return draft
        freedom = max(self.targets.outputs - 1, 1)
        partings = 2.0 ** min(freedom, _MOST_PARTED) - 1  # Of the classes, into two sides.
        tests = _TESTS_PER_COLUMN * max(len(self.table.columns), 1) * partings
        unit = self.objective.chance_gain(self.targets)
        price = self.price() / share / unit

        def stands(tested: Draft) -> bool:
            in_all = (sqrt(tests * exp(-price)) + sqrt(_CHANCE_ODDS)) ** 2
            largest = tested.conditions * (log(tests) - price) + _CHANCE_ODDS * sqrt(tested.conditions)
            surplus = (given.loss - tested.loss) / unit - price * tested.conditions
            return surplus >= min(in_all, largest, _NEVER_CHANCE * rows * freedom)

        if stands(draft):
            return draft
        # One true rule is not to go with the chance ones around it.
        best = self.pruned(self.polished(draft), unit * max(price, log(tests)), draft.conditions)
        if not (best.conditions and stands(best)):
            return given
        return draft if share < 1 else self.finished(self.polished(best))

    def price(self, rows: float | None = None) -> float:
        """What a condition must gain, on these rows or on so many."""
        recipe = self.recipe
        price = (recipe.price + self.objective.surcharge) * self.objective.price_share
        return price * ((rows or self.targets.total_weight) / 500) ** recipe.price_growth

    def given(self, rules: Records, weights: Floats) -> Draft:
        """The rules that the search starts from, with their weights fitted."""
        return self.tuned(rules, weights, 0, TunerSettings(20, 0.01, ramps=False, newest_only=False))

    def started(self, rules: Records, weights: Floats, budget: int) -> Draft:
        """The given rules, tuned; and if the ridge adapts, the first few learned ones."""
        return self._piloted(self.given(rules, weights), budget)

    def _piloted(self, draft: Draft, budget: int) -> Draft:
        if not self.recipe.adapt:
            return draft
        # By gain alone, two strong columns would come as one rule, and print an interaction that is not there.
        overhead = _PILOT_OVERHEAD if self.recipe.plain and not self.deep else None
        draft = self.grown(draft, self.price() * _PILOT_PENALTY, budget, overhead)
        self._adapt_ridge(draft.weights[1:])
        return self.polished(draft)

    def _adapt_ridge(self, weights: Floats) -> None:
        """Weak effects are mostly noise and want a firm ridge; strong ones want a loose one."""
        if len(weights):
            differences = weights - weights.mean(axis=1, keepdims=True) if weights.shape[1] > 1 else weights
            strength = self.objective.weight_scale * float((differences**2).sum()) / len(weights) + 1e-9
            loosest = 0.1 * self._wideness() ** 3 if self.objective.surcharge else 0.1
            self.ridge *= min(max((_USUAL_STRENGTH / strength) ** self.recipe.adapt, loosest), 10.0)

    def grown(self, draft: Draft, price: float, budget: int, overhead: float | None = None) -> Draft:
        settings = self.settings(2 * max(budget - draft.conditions, 0) + 4 if self.deep else 4 * budget + 20)
        settings = settings if overhead is None else settings._replace(overhead=overhead)
        return self.changed(draft, settings, self.penalties(price), budget, growing=True)

    def pruned(self, draft: Draft, price: float, budget: int) -> Draft:
        return self.changed(draft, self.settings(0), self.penalties(price), budget, growing=False)

    def changed(
        self, draft: Draft, settings: RoundSettings, penalties: Penalties, budget: int, *, growing: bool
    ) -> Draft:
        workspace = split_workspace(self.table)
        draft, self.work = grow_or_prune(
            settings, penalties, self.targets, self.table, workspace, draft, growing, budget, self.work, self.cancel
        )
        self.promise = workspace.promise if growing else self.promise
        return draft

    def polished(self, draft: Draft) -> Draft:
        """A copy, tuned for longer than after a change."""
        settings = TunerSettings(2 * self.recipe.steps, 0.003, ramps=self.recipe.refit == "ramps", newest_only=False)
        return self.tuned(draft.rules.copy(), draft.weights.copy(), draft.conditions, settings)

    def tuned(self, rules: Records, weights: Floats, conditions: int, settings: TunerSettings) -> Draft:
        inputs = ramp_inputs(rules, self.table.scaled, self.table.bins)
        derivatives, loss, work = tune(self.targets, self.penalties(0.0), rules, weights, inputs, settings)
        self.work += work
        return Draft(rules, weights, derivatives, loss, conditions)

    def loss_on(self, draft: Draft, table: Table, targets: Targets) -> float:
        """On other rows, with no tuning and no penalty."""
        inputs, still = ramp_inputs(draft.rules, table.scaled, table.bins), TunerSettings(0, 0.0, False, False)
        _, loss, work = tune(targets, Penalties(0.0), draft.rules, draft.weights, inputs, still)
        self.work += work
        return loss

    def finished(self, draft: Draft) -> Draft:
        """For a plain recipe: tidied, and with whole ends on whole numbers."""
        if not self.recipe.plain:
            return draft
        for share in (0.5, 0.5, 1.0) if self.deep else (1.0,):
            if fix_whole_ends(rules := draft.rules.copy(), self.table.columns, share):
                draft = self.polished(draft._replace(rules=rules))
        return self.tidied(draft)

    def tidied(self, draft: Draft) -> Draft:
        """For a plain recipe, without the rules that a reader would object to. Tuning can make any rule into one."""
        while self.recipe.plain and (faulty := self._faulty_rules(draft)):
            draft = min((self._without(draft, *each) for each in faulty), key=lambda each: each.loss)
        return draft

    def without_exceptions(self, draft: Draft) -> Draft:
        """For a plain recipe, without any condition that only lets a handful of rows off its rule.

        They stay if those rows are so far off that most of the model's gain would go with them.
        """
        first = draft
        while self.recipe.plain and (sizes := _is_learned(draft.rules).sum(axis=1)).max() > 1:
            places = [(rule, at) for rule in np.flatnonzero(sizes > 1).tolist() for at in range(sizes[rule])]
            shorter = draft.rules[[rule for rule, _ in places]]
            for each, (_, at) in zip(shorter, places, strict=True):
                each[at:-1] = each[at + 1 :].copy()
            memberships = memberships_of(
                np.concatenate([draft.rules, shorter], dtype=CONDITION), self.table.scaled, self.table.bins
            )
            covered = (memberships * self.table.counts).sum(axis=1, dtype=np.float64)
            self.work += 2 * memberships.size
            spared = covered[len(draft.rules) :] - covered[[rule for rule, _ in places]]
            if spared.min() >= self._least_rows() / 2:
                break
            rules = draft.rules.copy()
            rules[places[spared.argmin()][0]] = shorter[spared.argmin()]
            draft = self.tidied(self.polished(draft._replace(rules=rules, conditions=self.count(rules))))
        if draft is first:
            return draft
        constant = self.given(first.rules[:1].copy(), first.weights[:1].copy())
        return draft if draft.loss - first.loss < constant.loss - draft.loss else first

    def _faulty_rules(self, draft: Draft) -> list[tuple[int, Floats]]:
        """Rules of which one must go, each with the mix of the others' memberships that is most like its own."""
        rules = draft.rules
        memberships = memberships_of(rules, self.table.scaled, self.table.bins)
        moments = cross_products(memberships, self.table.counts)
        self.work += 0.1 * memberships.size * (len(rules) + 10)
        total, covered, learned = moments[0, 0], moments[0], _is_learned(rules[:, 0])
        covariance = moments / total - np.outer(covered, covered) / total**2
        variance = np.maximum(covariance.diagonal(), 1e-12)

        def leaving(rule: int, heir: int) -> tuple[int, Floats]:
            mix = np.zeros(len(rules))
            mix[heir] = covariance[rule, heir] / variance[heir] if heir else 0.0
            mix[0] = (covered[rule] - mix[heir] * covered[heir]) / total
            return rule, mix

        if len(thin := np.flatnonzero(learned & (np.minimum(covered, total - covered) < self._least_rows()))):
            return [leaving(int(thin[0]), 0)]
        weights = draft.weights - (draft.weights.mean(axis=1, keepdims=True) if self.targets.outputs > 1 else 0)
        effects = covariance * (weights @ weights.T)
        apart = effects.diagonal() + effects.diagonal()[:, None]
        alike = (covariance**2 > _MOST_ALIKE * np.outer(variance, variance)) | (
            apart + 2 * effects < _LEAST_LEFT * apart
        )
        for first, second in np.argwhere(np.triu(alike, 1)).tolist():
            if first and learned[second]:
                return [leaving(rule, heir) for rule, heir in ((first, second), (second, first)) if learned[rule]]
        return []

    def _without(self, draft: Draft, rule: int, mix: Floats) -> Draft:
        rules, weights = np.delete(draft.rules, rule, 0), draft.weights + np.outer(mix, draft.weights[rule])
        # A weight keeps the sign that a monotone column demands, and one of 0 stays 0.
        signed = (draft.rules["weight_sign"] != 0) & (draft.rules["kind"] != UNUSED)
        stays = (signed.any(axis=1)[:, None] & (weights * draft.weights <= 0)) | (draft.weights == 0)
        weights = np.delete(np.where(stays, draft.weights, weights), rule, 0)
        return self.polished(draft._replace(rules=rules, weights=weights, conditions=self.count(rules)))

    def count(self, rules: Records) -> int:
        learned = _is_learned(rules)
        tested = [set(rule["column"][used].tolist()) for rule, used in zip(rules, learned, strict=True)]
        columns = self.table.columns
        sources = np.unique(columns["source"][list(set().union(*tested))])
        return sum(map(len, tested)) + int(columns["operators"][sources].sum())

    def _least_rows(self) -> float:
        rows = float(self.table.counts.sum())
        return min(max(_LEAST_SHARE * rows, min(_FEWEST_ROWS, rows / 10)), _LEAST_ROWS)

    def _wideness(self) -> float:
        """From 1 up. The more columns, the likelier it is that a narrow ramp or a large weight is chance."""
        wide = self.recipe.plain and not self.deep
        return min(max(len(self.table.columns) / _USUAL_COLUMNS, 1.0), _WIDEST) if wide else 1.0

    def penalties(self, condition: float) -> Penalties:
        recipe = self.recipe
        return Penalties(  # All floats: an int in a recipe would have the kernels compiled again.
            ridge=self.ridge * self.objective.weight_scale,
            width=0.0 if recipe.cuts == "crisp" else float(recipe.pull * self._wideness()),
            log_softness=log(recipe.softness),
            condition=float(condition),
            join=float(recipe.join_price + self.objective.join_surcharge),
            category=float(recipe.category_price * self.objective.price_share),
            name=_NAME_PRICE if recipe.plain else 0.0,
            fee=float(recipe.operator_price),
            operator=float(recipe.operator_price * condition if recipe.invented else 0),
            noise=float(_NOISE_PRICE * condition if self.deep and self.objective.surcharge else 0),
            least_rows=float(self._least_rows() if recipe.plain else 0),
            most_alike=_MOST_ALIKE if recipe.plain else 0.95,
            most_names=MOST_NAMES if recipe.plain else ALL_BINS,
        )

    def settings(self, rounds: int) -> RoundSettings:
        recipe, targets = self.recipe, self.targets
        extra_branches = 0 if self.hasty else min(len(targets.weights) // _ROWS_PER_BRANCH, _MOST_EXTRA_BRANCHES)
        # Curvature misleads on few rows, and where rules multiply, since a row predicted near 0 has none however wrong.
        unsure = targets.total_weight < _ROWS_FOR_CURVATURE or bool(targets.growth) or targets.kernel == TWEEDIE
        unsure |= self.deep and self.objective.surcharge > 0  # A number's largest errors would lead the long rules.
        return RoundSettings(
            length=recipe.length,
            beam=recipe.beam,
            shortlist=recipe.shortlist,
            branches=recipe.branches + extra_branches if recipe.length > 1 else 0,
            revisit=recipe.revisit,
            reweighting=recipe.covering == "reweighting" or (recipe.plain and unsure),
            shared_rules=recipe.shared_rules,
            hessian_factor=_SHARED_HESSIAN_FACTOR if targets.outputs > 1 and recipe.shared_rules else 1.0,
            patience=recipe.patience,
            steps=recipe.steps,
            tune_ramps=recipe.refit == "ramps",
            newest_only=recipe.refit == "newest",
            overhead=1.0 if self.deep else 0.0,
            last_patience=recipe.patience * (2 if self.deep else 1),
            edges=POSITIONS - 1 if self.deep else _USUAL_EDGES,
            sweep=_HASTY_SWEEP if self.hasty else _SWEEP if self.deep else 10**6,
            first_round=int(self.work) % 1000 if self.deep else 0,
            rounds=rounds,
        )


def _is_learned(conditions: Records) -> NDArray[np.bool_]:
    return (conditions["kind"] != UNUSED) & (conditions["kind"] != GIVEN)
