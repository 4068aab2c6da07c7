"""A combiner on rows that it did not learn from, beside the simple ways to use the same models; and what to keep."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulewright.combining.combination import Combination, mean_of, median_of, with_summary
from rulewright.combining.fit import fit_combiner
from rulewright.combining.table import PredictionTable, without_empty
from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.data.folds import make_folds
from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.verdict import Verdict, paired_verdict, score_error
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import answers
from rulewright.model.inputs.long_form import uncrossed

RULES, FIXED, MEDIAN, MEAN, BEST = "rules", "fixed", "median", "mean", "best"
_FOLDS = 5
_CHOICE_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Backtest:
    table: PredictionTable  # The tested rows, fold after fold.
    folds: Rows  # Each one's fold, from 0.
    clusters: Rows
    answers: dict[str, Floats]  # For each contender. `FIXED` is one only where rules had conditions.
    best_models: Counter[str]  # How many folds chose each as the best on their training rows.

    def outcomes(self, contender: str) -> Outcomes:
        return Outcomes.of(self.table.target, self.answers[contender], self.table.truth.weights)

    def error(self, contender: str) -> float:
        return score_error(self.table.scorer, self.outcomes(contender), self.clusters)

    def verdict(self, contender: str, baseline: str = MEDIAN) -> Verdict:
        return paired_verdict(self.table.scorer, self.outcomes(contender), self.outcomes(baseline), self.clusters)

    def winner(self, *, conditions: bool = True) -> str:
        """What is more complicated must be ahead of what is simpler. The mean must lead by a standard error.

        Unless the fit on all rows has `conditions`, it cannot claim what the folds earned with theirs.
        """
        plain = FIXED in self.answers and (not conditions or self.verdict(RULES, FIXED).gain <= 0)
        winner = FIXED if plain else RULES
        winner = winner if self.verdict(winner).gain > 0 else MEDIAN
        mean = self.verdict(MEAN, winner)
        return MEAN if mean.gain > mean.standard_error else winner


def _alone(table: PredictionTable, member: int) -> Floats:
    """The median stands in where the model is missing."""
    cells = table.predictions[:, :, member]
    return answers(np.where(np.isnan(cells), table.median, cells), None)


def _best_member(table: PredictionTable) -> int:
    table = table.sample(_CHOICE_ROWS, seed=0)
    outcomes = (Outcomes.of(table.target, _alone(table, at), table.truth.weights) for at in range(len(table.members)))
    return int(np.argmin([table.scorer.loss(each) for each in outcomes]))


def backtest(table: PredictionTable, method: str, seed: int, tasks: pd.DataFrame | None = None) -> Backtest:
    """Each fold repeats the whole fit, and the choice of the best model, on its training rows alone.

    `tasks` has the task of each of the caller's rows, if the table was long.
    """
    rows, by_fold, best, gated = [], [], Counter[str](), False
    for train, test in make_folds(table.truth, _FOLDS, seed):
        seen, unseen = table.take(train), table.take(test)
        model, _, fixed = fit_combiner(without_empty(seen), method, seed)
        median, member = unseen.answers_of(median_of(seen)), _best_member(seen)
        own = [unseen.answers_of(each) for each in (model, fixed or model, mean_of(seen))]
        # A row that only newcomers forecast has no answer from a model that never saw them.
        rules, plain, mean = (np.where(np.isnan(each), median, each) for each in own)
        by_fold.append({RULES: rules, FIXED: plain, MEDIAN: median, MEAN: mean, BEST: _alone(unseen, member)})
        rows.append(test)
        best[table.names[member]] += 1
        gated |= fixed is not None
    tested, order = table.take(np.concatenate(rows)), np.concatenate(rows)
    found = {name: np.concatenate([fold[name] for fold in by_fold]) for name in by_fold[0] if gated or name != FIXED}
    if tasks is not None and tested.truth.kept is not None:
        found = {name: uncrossed(each[:, 0], tasks.iloc[tested.truth.kept])[:, None] for name, each in found.items()}
    return Backtest(tested, np.repeat(np.arange(len(rows)), list(map(len, rows))), table.clusters()[order], found, best)


def kept_model(winner: str, fitted: Combination, table: PredictionTable) -> CombinerModel:
    if winner in (MEDIAN, MEAN):
        return with_summary(median_of(table) if winner == MEDIAN else mean_of(table), table)
    return with_summary(fitted.fixed, table) if winner == FIXED and fitted.fixed else fitted.model
