"""Breeding formulas for derived columns, by what they explain of a model's errors.

No rules are fitted for a formula, so thousands can be tried. Its gain is a score test: the rows are binned by the
formula's value, and each bin gets a shift of its own, while the model's answer gets one common slope. With that slope
a formula can also gain by replacing the model.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset
from rulewright.design.formulas.forms import (
    formula_grammar,
    formula_of,
    leaves,
    multiplied,
    shortenings,
    simplified,
    upright,
)
from rulewright.design.search.fitness import Trials
from rulewright.design.search_settings import SearchSettings
from rulewright.evaluation.cross_validation import constant_outcomes, fit_outcomes
from rulewright.evaluation.metrics import LEAST_PROBABILITY, Outcomes
from rulewright.evolution.engine import MAX_POPULATION, Breeding, Evolution
from rulewright.evolution.front import WORST
from rulewright.evolution.trees import Trees
from rulewright.learning.family import Recipe
from rulewright.learning.objectives.survival import breslow
from rulewright.model.expressions import Expression, Operation, evaluate, operations, sources

_ROWS = 4_000  # Of all the tables together.
# Formulas are cheap, so there are this many for each learner of the population, which is smaller beside rule sets.
_POPULATION_FACTOR, _FACTOR_BESIDE_RULE_SETS = 4, 12
_ISLANDS, _GENERATIONS = 4, 24
_MOST_WORDS = 19
_MOST_BINS, _ROWS_PER_BIN = 20, 40
# Arithmetic on fewer distinct values would be on a code and not a quantity.
_FEWEST_VALUES = 5
# The share of its gain that a formula keeps for each operator, and for each column that it names.
_KEPT_PER_OPERATOR, _KEPT_PER_LEAF = 0.93, 0.985
# In standard deviations. A few wild errors would otherwise choose the formula.
_LARGEST_ERROR = 4.0
# Of the rows. A formula that is undefined more often, as by dividing by 0, is of no use.
_MOST_UNDEFINED = 0.01
_OFFERS = 2
# Formulas whose columns overlap by more than this share are variants of one.
_ALIKE = 0.5
_WORK_PER_ROW, _WORK_PER_FORMULA = 30, 150_000


class Request(NamedTuple):
    recipe: Recipe | None  # Whose errors are to be explained. None stands for a constant answer.
    columns: tuple[str, ...]
    settings: SearchSettings
    seed: int


class Offers(NamedTuple):
    formulas: list[Operation]  # The best first.
    work: int


def shared_numbers(datasets: Sequence[Dataset]) -> tuple[str, ...]:
    """The quantities that every table has, but for those whose names a sentence cannot hold."""

    def numbers(dataset: Dataset) -> list[str]:
        columns = zip(dataset.schema.columns, dataset.values.T, strict=True)
        own = ((column.name, cells) for column, cells in columns if column.kind == "number" and not column.expression)
        return [name for name, cells in own if len(np.unique(cells)) >= _FEWEST_VALUES]

    first, *others = map(numbers, datasets)
    return tuple(name for name in first if all(name in each for each in others) and not re.search(r"[;{}]|  ", name))


class Errors:
    """A model's errors on one table's rows, laid out so that one sort scores a formula."""

    def __init__(self, rows: Dataset, outcomes: Outcomes) -> None:
        self.cells = dict(zip(rows.schema.positions, np.ascontiguousarray(rows.values.T), strict=True))
        gradient, hessian, score = _derivatives(outcomes)
        score = score - np.average(score, axis=0, weights=hessian)
        self.parts = np.stack([gradient, hessian, hessian * score], axis=1)  # (rows, 3, outputs)
        self.covariance, self.variance = (gradient * score).sum(axis=0), (hessian * score**2).sum(axis=0)
        # Narrower bins at the ends, where a skewed effect changes most.
        angles = np.linspace(0, np.pi, min(_MOST_BINS, max(3, len(rows) // _ROWS_PER_BIN)), endpoint=False)
        self.edges = ((1 - np.cos(angles)) / 2 * len(rows)).astype(np.intp)

    def gain(self, formula: Expression) -> float:
        """Twice the estimated gain in log-likelihood, beyond what as many bins would gain by chance."""
        values = evaluate(formula, self.cells)
        missing = np.count_nonzero(np.isnan(values))
        if missing > _MOST_UNDEFINED * len(values) and isinstance(formula, Operation):
            lacking = np.isnan([self.cells[name] for name in sources(formula)]).any(axis=0)
            if missing - np.count_nonzero(lacking) > _MOST_UNDEFINED * len(values):
                return -math.inf
        order = values.argsort()
        ordered = values[order]
        starts = np.unique(ordered.searchsorted(ordered[np.append(self.edges, -missing)]))
        gradient, hessian, score = np.add.reduceat(self.parts.take(order, axis=0), starts).swapaxes(0, 1)
        hessian = hessian + 1
        covariance = self.covariance - (gradient * score / hessian).sum(axis=0)
        variance = self.variance - (score**2 / hessian).sum(axis=0)
        gain = (gradient**2 / hessian).sum() + (covariance**2 / (variance + 1)).sum() - gradient.size
        return round(float(gain), 6)  # Formulas that order the rows alike tie exactly.


def _derivatives(outcomes: Outcomes) -> tuple[Floats, Floats, Floats]:
    """The negative gradient and the hessian of the log-likelihood, and the score that they are by: (rows, outputs)."""
    weights, answers = outcomes.weights[:, None] / outcomes.weights.mean(), outcomes.answers
    if outcomes.truth.dtype.names:  # Survival: events less those that were expected.
        events, times = outcomes.truth["event"], outcomes.truth["time"]
        distinct, _, hazards = breslow(times, events, outcomes.weights, answers[:, 0])
        expected = answers * hazards[distinct.searchsorted(times), None]
        return weights * (events[:, None] - expected), weights * expected + 1e-12, np.log(answers)
    if answers.shape[1] == 1:
        errors = outcomes.truth[:, None] - answers
        spread = errors.std() or 1.0
        return weights * (errors / spread).clip(-_LARGEST_ERROR, _LARGEST_ERROR), weights, answers / spread
    classes = np.arange(answers.shape[1])[int(answers.shape[1] == 2) :]
    chances = answers[:, classes].clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    errors = (outcomes.truth[:, None] == classes) - chances
    return weights * errors, weights * chances * (1 - chances), np.log(chances / (1 - chances))


def breed_formulas(trials: Trials, request: Request, cancel: CancelFlag) -> Offers:
    """On the training rows of each table's last fold."""
    tables, errors, work = range(len(trials.tables["search"])), [], 0
    for training in (trials.prepared("search", table)[-1].training for table in tables):
        rows = training.dataset.sample(max(_ROWS // len(tables), _ROWS // 10), request.seed)
        outcomes = constant_outcomes(rows, rows)
        if request.recipe is not None:
            fit = request.recipe.fit(training, cancel)
            if cancel[0]:
                return Offers([], 0)
            outcomes, work = fit_outcomes(fit, rows), work + fit.work
        errors.append(Errors(rows, outcomes))
    formulas, tried = _evolved(errors, request, cancel)
    return Offers(formulas, work + tried * sum(_WORK_PER_FORMULA + _WORK_PER_ROW * len(each.parts) for each in errors))


def _breeding(settings: SearchSettings) -> Breeding:
    factor = _FACTOR_BESIDE_RULE_SETS if settings.breed else _POPULATION_FACTOR
    population = min(settings.population * factor, MAX_POPULATION)
    return Breeding(
        population,
        crossover=0.4,
        mutation=0.7,
        elite=population // _ISLANDS // 4,
        islands=_ISLANDS,
        migrants=1,
        migration_interval=10,
        unseen=True,
        random_search=settings.strategy == "random",
    )


def _evolved(errors: list[Errors], request: Request, cancel: CancelFlag) -> tuple[list[Operation], int]:
    """Formulas that gain more than any column does alone, and how many were tried."""
    # What the best of so many choices of a column and an operator would gain by chance.
    price = 2 * math.log(8 * len(request.columns))

    @cache
    def loss(formula: Expression) -> float:
        kept = _KEPT_PER_OPERATOR ** len(list(operations(formula))) * _KEPT_PER_LEAF ** leaves(formula)
        return min(WORST, price * leaves(formula) - kept * sum(each.gain(formula) for each in errors))

    trees = Trees(formula_grammar(len(request.columns)), _MOST_WORDS, initial_depth=5, insertion=0.5)
    evolution = Evolution(
        trees, _breeding(request.settings), request.seed, key=partial(formula_of, names=request.columns)
    )
    for _ in range(_GENERATIONS):
        evolution.tell([loss(formula) for formula in evolution.ask()])
        if cancel[0]:
            return [], 0
    bar, offers = min(0, *map(loss, request.columns)), list[Operation]()
    for bred in sorted(evolution.living, key=loss):
        formula = _polished(bred, loss)
        if isinstance(formula, Operation) and loss(formula) < bar and not any(_alike(formula, each) for each in offers):
            offers.append(upright(formula) if loss(upright(formula)) < bar else formula)
        if len(offers) == _OFFERS:
            break
    return offers, loss.cache_info().currsize


def _polished(formula: Expression, loss: Callable[[Expression], float]) -> Expression:
    """With no part that it could do without."""
    while True:
        variants = filter(None, map(simplified, [multiplied(formula), *shortenings(formula)]))
        best = min([formula, *variants], key=loss)
        if best == formula:
            return formula
        formula = best


def _alike(one: Operation, other: Operation) -> bool:
    first, second = sources(one).keys(), sources(other).keys()
    return len(first & second) > _ALIKE * len(first | second)
