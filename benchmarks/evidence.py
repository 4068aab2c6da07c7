"""What weights and copies do to a fit: conditions found in pure noise, and the cost of looking for copies."""

import tracemalloc
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.common import best_time, print_table, shared_dir
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, FuzzyRuleSurvival
from rulewright.data.dataset import make_dataset
from rulewright.data.evidence import as_evidence
from rulewright.data.targets import timed_events

SEEDS, ROWS, COLUMNS = 20, 2000, 8


def conditions_in_noise(learner, positives, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(ROWS, COLUMNS)), (rng.random(ROWS) < positives).astype(int)
    plain = FuzzyRuleClassifier(learner)
    fits = {
        "unweighted": lambda: plain.fit(X, y),
        "all 1000": lambda: plain.fit(X, y, np.full(ROWS, 1000)),
        "three copies": lambda: plain.fit(np.tile(X, (3, 1)), np.tile(y, 3)),
        "survey, σ 1": lambda: plain.fit(X, y, 500 * rng.lognormal(0, 1, ROWS)),
        "survey, σ 2": lambda: plain.fit(X, y, 500 * rng.lognormal(0, 2, ROWS)),
        "balanced": lambda: FuzzyRuleClassifier(learner, class_weight="balanced").fit(X, y),
    }
    return {name: fit().model_.n_conditions for name, fit in fits.items()}


def noise_rows():
    for learner in ("default", "ripper", "furia"):
        for positives in (0.5, 0.03):
            found = [conditions_in_noise(learner, positives, seed) for seed in range(SEEDS)]
            means = {name: float(np.mean([each[name] for each in found])) for name in found[0]}
            yield {"learner": learner, "positives": f"{positives:.0%}", **means}


def survey(rng, rows, spread, effect):
    """40 columns, lognormal weights, and the score behind the outcome. The heaviest rows may follow another law."""
    X, heaviness = rng.normal(size=(rows, 40)), rng.normal(size=rows)
    score = X[:, 0] + 0.7 * (X[:, 1] > 0) * X[:, 2] - 0.5 * np.abs(X[:, 3])
    scores = {
        "none": 0 * score,
        "weak": 0.35 * score,
        "strong": score,
        "two laws": np.where(heaviness > 1, X[:, 4], score),
    }
    return X, np.exp(spread * heaviness), scores[effect]


def surveyed(numbers, rows, spread, effect, seed):
    """Whether the model has rules, and its weighted loss on new rows."""
    rng = np.random.default_rng(seed)
    (X, weights, score), (new, matters, truth) = (survey(rng, each, spread, effect) for each in (rows, 10_000))
    if numbers:
        fitted = FuzzyRuleRegressor().fit(X, score + 2 * rng.normal(size=rows), weights)
        losses = 1 + (fitted.predict(new) - truth) ** 2 / 4
    else:
        fitted = FuzzyRuleClassifier().fit(X, score + rng.logistic(size=rows) > 0, weights)
        losses = -(np.log(fitted.predict_proba(new)) / (1 + np.exp(np.outer(truth, [1, -1])))).sum(axis=1)
    return fitted.model_.n_rules > 0, np.average(losses, weights=matters)


def survey_rows():
    for numbers, (rows, seeds) in product((False, True), ((600, 100), (2000, 100), (6000, 20), (20_000, 20))):
        line = {"target": "number" if numbers else "classes", "rows": rows}
        for spread in (0, 1, 2, 3):
            found = [surveyed(numbers, rows, spread, "none", seed)[0] for seed in range(seeds)]
            line[f"noise, σ {spread}"] = f"{np.mean(found):.0%}"
        for effect in ("weak", "strong", "two laws"):
            found, loss = np.mean([surveyed(numbers, rows, 2, effect, seed) for seed in range(seeds // 2)], axis=0)
            line[f"{effect}, σ 2"] = f"{found:.0%}, {loss:.3f}"
        yield line


def in_noise(estimator, draw, spread, seed):
    rng = np.random.default_rng(seed)
    return estimator.fit(rng.normal(size=(ROWS, 20)), draw(rng), rng.lognormal(0, spread, ROWS)).model_.n_conditions


def outcome_rows():
    def thirds(rng):
        return np.digitize(rng.logistic(size=ROWS), [-1, 1])

    def times(rng):
        return timed_events(rng.random(ROWS) < 0.7, rng.exponential(size=ROWS))

    outcomes = {
        "three classes": (FuzzyRuleClassifier(), thirds),
        "grades": (FuzzyRuleClassifier(), lambda rng: pd.Series(pd.Categorical(thirds(rng), ordered=True))),
        "poisson": (FuzzyRuleRegressor(loss="poisson"), lambda rng: rng.poisson(1, ROWS)),
        "gamma": (FuzzyRuleRegressor(loss="gamma"), lambda rng: rng.gamma(2, 1, ROWS)),
        "quantile 0.9": (FuzzyRuleRegressor(loss="quantile", quantile=0.9), lambda rng: rng.normal(size=ROWS)),
        "survival": (FuzzyRuleSurvival(), times),
    }
    for name, outcome in outcomes.items():
        line = {"target": name}
        for spread in (0, 1, 2):
            found = np.array([in_noise(*outcome, spread, seed) for seed in range(SEEDS)])
            line[f"σ {spread}"] = f"{np.mean(found > 0):.0%}, {found.mean():.1f}"
        yield line


def cost_rows(n_rows=2_000_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20))
    y = X[:, 0] + rng.normal(size=n_rows) > 0
    for name, values in (("measurements", X), ("yes/no columns", (X > 0).astype(float))):
        seconds = best_time(partial(as_evidence, make_dataset(values, y, "classification")), repeats=1)
        tracemalloc.start()
        fit_seconds = best_time(partial(FuzzyRuleClassifier().fit, values, y), repeats=1)
        extra = tracemalloc.get_traced_memory()[1] / values.nbytes
        tracemalloc.stop()
        yield {"table": name, "finding copies, s": seconds, "fit, s": fit_seconds, "extra memory ÷ input": extra}


def main():
    shared_dir(__doc__)
    print_table(f"Mean conditions in {ROWS:,} rows of noise, over {SEEDS} seeds", list(noise_rows()))
    print_table("40 columns: share of models with rules, and weighted loss on new rows", list(survey_rows()))
    print_table(f"{ROWS:,} rows × 20 columns of noise: share with rules, and mean conditions", list(outcome_rows()))
    print_table("2,000,000 rows × 20 columns", list(cost_rows()))


if __name__ == "__main__":
    main()
