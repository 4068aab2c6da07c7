"""Whether a number's rules add or multiply, as two small pilot fits do on held-out training rows."""

from dataclasses import replace

import numpy as np

from rulewright.compiled import Floats, cancel_flag
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.fit import fit_additive
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.sampling import counted, sample
from rulewright.learning.objectives import objective_for
from rulewright.learning.objectives.amounts import Amount
from rulewright.learning.training import Fit, Guidance, Training
from rulewright.model.inference import class_scores
from rulewright.model.links import LINKS

_PILOT = AdditiveOptions(cuts="range", shortlist=1, branches=0, steps=4, patience=1, price=1.0)
_PILOT_CONDITIONS = 10
# Rows to learn from, of which there are at most half, and rows in all.
_PILOT_ROWS, _SAMPLE_ROWS = 1500, 6000
_FEWEST_ROWS = 60
# A target that varies by less than this share of its size cannot tell the two apart.
_LEAST_VARIATION = 0.1
# Multiplying must gain so many standard errors, and this share of the loss.
_CLEAR, _WORTHWHILE = 2.0, 0.02


def with_link_chosen(training: Training) -> tuple[Training, int]:
    """The training with its loss settled, and the work that took. All recipes share one choice."""
    loss, dataset = training.guidance.loss, training.dataset
    objective = objective_for(dataset, loss)
    if loss.multiplies is not None or not isinstance(objective, Amount):
        return training, 0

    def choose() -> tuple[Training | None, int]:
        multiplies, work = _multiplying_wins(training, objective)
        # None stands for the training itself, which would be freed late if it held itself.
        return Training(dataset, training.seed, _linked(training.guidance, True)) if multiplies else None, work

    chosen, work = training.shared("additive link", choose)
    return chosen or training, work


def _linked(guidance: Guidance, multiplies: bool) -> Guidance:
    return replace(guidance, loss=replace(guidance.loss, multiplies=multiplies))


def _multiplying_wins(training: Training, objective: Amount) -> tuple[bool, int]:
    if training.dataset.target.min() < 0 or training.guidance.max_conditions == 0:
        return False, 0
    rows = counted(sample(training.dataset, objective, _SAMPLE_ROWS, training.seed), objective)
    if len(rows) < _FEWEST_ROWS:
        return False, 0
    order = np.random.default_rng(training.seed).permutation(len(rows))
    learned, held = map(rows.take, np.split(order, [min(len(rows) // 2, _PILOT_ROWS)]))
    centre, spread = objective.standardisation(learned)
    if not 0 < _LEAST_VARIATION * centre < spread or objective.standardisation(training.dataset).centre <= 0:
        return False, 0
    guidance = training.guidance
    given = sum(len(rule.conditions) for rule in guidance.initial_rules)
    guidance = replace(guidance, max_conditions=min(guidance.max_conditions or 10**9, given + _PILOT_CONDITIONS))
    # The choice is kept for other recipes, so it cannot be cancelled halfway. It is brief.
    fits = [
        fit_additive(_PILOT, Training(learned, training.seed, _linked(guidance, each)), cancel_flag())
        for each in (False, True)
    ]
    adding, multiplying = (objective.losses(_errors(fit, held) / spread) for fit in fits)
    shares, gains = held.weights / held.weights.sum(), adding - multiplying
    gain = (shares * gains).sum()
    error = np.sqrt((shares**2 * (gains - gain) ** 2).sum())
    return bool(gain > max(_CLEAR * error, _WORTHWHILE * (shares * adding).sum())), sum(fit.work for fit in fits)


def _errors(fit: Fit, rows: Dataset) -> Floats:
    scores = class_scores(fit.rules, rows.with_derived(fit.derived).values)
    return rows.target - LINKS[fit.link or "identity"].inverse(scores)[:, 0]
