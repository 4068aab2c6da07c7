"""Small fits before the search: whether a number's rules add or multiply, and where the borders of grades lie."""

from dataclasses import replace

import numpy as np

from rulewright.compiled import Floats, cancel_flag
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.fit import fit_additive
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.sampling import counted, sample
from rulewright.learning.objectives import objective_for
from rulewright.learning.objectives.amounts import Amount
from rulewright.learning.objectives.grades import ProportionalOdds
from rulewright.learning.training import Fit, Guidance, Training
from rulewright.model.inference import class_scores
from rulewright.model.links import LINKS, cutpoints_of

_PILOT = AdditiveOptions(cuts="range", shortlist=1, branches=0, steps=4, patience=1, price=1.0, limit=10)
# A rule on two columns can stand in for a product, so the link is first judged by rules on one.
_LINK_PILOT = AdditiveOptions(cuts="range", shortlist=1, length=1, steps=4, patience=1, price=1.0, limit=20)
# Rows to learn from, of which there are at most half, and rows in all.
_PILOT_ROWS, _SAMPLE_ROWS = 1500, 6000
_FEWEST_ROWS = 60
# A target that varies by less than this share of its size cannot tell the two apart.
_LEAST_VARIATION = 0.1
# Multiplying must gain so many standard errors, and at least the first of these shares of the loss.
_CLEAR, _WORTHWHILE, _GREAT = 2.0, 0.02, 0.08


def after_pilots(training: Training) -> tuple[Training, int]:
    """The training with its loss settled, and the work that took. All recipes share one result."""
    loss = training.guidance.loss
    objective = objective_for(training.dataset, loss)

    def settled() -> tuple[Training | None, int]:
        changed, work = None, 0
        if isinstance(objective, ProportionalOdds) and not loss.cutpoints:
            changed, work = _with_cutpoints(training, objective)
        elif isinstance(objective, Amount) and loss.multiplies is None:
            multiplies, work = _multiplying_wins(training, objective)
            changed = training.guidance.linked(True) if multiplies else None
        # None stands for the training itself, which would be freed late if it held itself.
        return Training(training.dataset, training.seed, changed) if changed else None, work

    chosen, work = training.shared("additive pilots", settled)
    return chosen or training, work


def _pilot(recipe: AdditiveOptions, rows: Dataset, seed: int, guidance: Guidance) -> Fit:
    """Its result is kept for other recipes, so it cannot be cancelled halfway. It is brief."""
    most = recipe.limit + sum(len(rule.conditions) for rule in guidance.initial_rules)
    most = most if guidance.max_conditions is None else min(most, guidance.max_conditions)
    return fit_additive(recipe, Training(rows, seed, replace(guidance, max_conditions=most)), cancel_flag())


def _with_cutpoints(training: Training, objective: ProportionalOdds) -> tuple[Guidance, int]:
    """The better the rules, the further apart the cutpoints lie. The search holds them still, so it needs good ones."""
    guidance, rows = training.guidance, sample(training.dataset, objective, _PILOT_ROWS, training.seed)
    fit = _pilot(_PILOT, rows, training.seed, guidance)
    cutpoints = cutpoints_of([share for _, share in fit.details["start"]])
    centre = np.average(class_scores(fit.rules, rows.with_derived(fit.derived).values)[:, 0], weights=rows.weights)
    centred = tuple((cutpoints - centre + 1e-6 * np.arange(len(cutpoints))).tolist())  # None may tie.
    return replace(guidance, loss=replace(guidance.loss, cutpoints=centred)), fit.work


def _multiplying_wins(training: Training, objective: Amount) -> tuple[bool, int]:
    if training.guidance.max_conditions == 0 or not objective.may_multiply(training.dataset):
        return False, 0
    rows = counted(sample(training.dataset, objective, _SAMPLE_ROWS, training.seed), objective)
    if len(rows) < _FEWEST_ROWS:
        return False, 0
    order = np.random.default_rng(training.seed).permutation(len(rows))
    learned, held = map(rows.take, np.split(order, [min(len(rows) // 2, _PILOT_ROWS)]))
    centre, spread = objective.standardisation(learned)
    if not 0 < _LEAST_VARIATION * centre < spread:
        return False, 0
    shares, work = held.weights / held.weights.sum(), []

    def errors(recipe: AdditiveOptions, multiplies: bool) -> Floats:
        fit = _pilot(recipe, learned, training.seed, training.guidance.linked(multiplies))
        work.append(fit.work)
        return _errors(fit, held) / spread

    adding, multiplying = errors(_LINK_PILOT, False), errors(_LINK_PILOT, True)
    if not _clearly_better(multiplying, adding, shares, objective):
        return False, sum(work)
    # The gain may come from columns that act together, which longer rules can say as well while they add.
    adding = errors(_PILOT, False)
    if shares @ objective.losses(multiplying) < shares @ objective.losses(adding):
        return True, sum(work)
    return _clearly_better(errors(_PILOT, True), adding, shares, objective), sum(work)


def _clearly_better(errors: Floats, others: Floats, shares: Floats, objective: Amount) -> bool:
    losses = objective.losses(others)
    gains = losses - objective.losses(errors)
    saved = (shares * gains).sum() / ((shares * losses).sum() or 1.0)
    clear = saved > _WORTHWHILE and _significance(gains, shares) > _CLEAR
    # A few large errors can make even a great gain uncertain. Absolute errors then say whether it is real.
    return bool(clear or (saved > _GREAT and _significance(np.abs(others) - np.abs(errors), shares) > _CLEAR))


def _significance(gains: Floats, shares: Floats) -> float:
    """Their weighted mean, in standard errors."""
    mean = (shares * gains).sum()
    return float(mean / np.sqrt((shares**2 * (gains - mean) ** 2).sum() + 1e-300))


def _errors(fit: Fit, rows: Dataset) -> Floats:
    scores = class_scores(fit.rules, rows.with_derived(fit.derived).values)
    return rows.target - (fit.link_function(rows.schema) or LINKS["identity"]).inverse(scores)[:, 0]
