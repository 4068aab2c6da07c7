"""Combiners: the suites against the peers' figures, safety and size, fit times, and the paper's search.

AutoGluon's selection is timed beside ours when autogluon.core can be imported.
"""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import (
    argument_parser,
    best_time,
    cpu_timed,
    duration,
    geometric_mean,
    load_suite,
    other_folds,
    peer_figures,
    print_table,
    split_target,
)
from benchmarks.forecasts import part_of
from rulewright import FuzzyCombinerClassifier, FuzzyCombinerRegressor
from rulewright.combining.paper.search import make_scorer, scale_of, search
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset

TARGETS = {"pools": 0.97, "sites": 0.58, "probabilities": 0.97, "forecasts": None, "innsbruck": None}
# The first one's shared bias would dominate its suite, and the second one's random folds leak.
APART = {"innsbruck_temperature": "innsbruck", "insurgency": "insurgency"}


def row_losses(estimator, X, y):
    if not hasattr(estimator, "classes_"):
        return (estimator.predict(X) - y.to_numpy()) ** 2
    chances = estimator.predict_proba(X)[np.arange(len(y)), np.searchsorted(estimator.classes_, y)]
    return -np.log(np.maximum(chances, 1e-6))


def measure(shared, table, peers, method, seed):
    """Losses are pooled over the test rows, and relative to greedy selection's."""
    X, y = split_target(table)
    kind = FuzzyCombinerRegressor if peers["metric"].iloc[0] == "mse" else FuzzyCombinerClassifier
    losses, seconds, models = [], [], []
    for train, test in other_folds(shared, table):
        fit = partial(kind(method, random_state=seed).fit, time="time" if "time" in X else None)
        estimator, spent = cpu_timed(partial(fit, X.iloc[train], y.iloc[train]))
        losses.append(row_losses(estimator, X.iloc[test], y.iloc[test]))
        seconds.append(spent)
        models.append(estimator.model_)
    theirs = peers.set_index("peer")["loss"]
    greedy = theirs["autogluon_greedy"]
    return {
        "rows": len(table),
        "ours": np.concatenate(losses).mean() / greedy,
        "linear stack": theirs.get("ridge_stack", theirs.get("logistic_stack")) / greedy,
        "best peer": theirs.min() / greedy,
        "gated folds": sum(model.n_conditions > 0 for model in models),
        "most rules": max(model.n_rules for model in models),
        "slowest fit, s": max(seconds),
    }


def four_places(frame):
    return frame.assign(**{name: frame[name].map("{:.4f}".format) for name in ("ours", "linear stack", "best peer")})


def suites(shared, method, seed):
    lines = []
    for suite, figures in peer_figures(shared, "combiners").groupby("suite"):
        tables = load_suite(shared, f"predictions/{suite}")
        for name, peers in figures.groupby("dataset"):
            complete = tables[name].dropna().reset_index(drop=True)
            lines.append(
                {"suite": APART.get(name, suite), "table": name, "part": part_of(list(tables).index(name))}
                | measure(shared, complete, peers, method, seed)
            )
    results = pd.DataFrame(lines)
    print_table(f"`{method}`: loss relative to greedy selection, by table", four_places(results))
    means = results.groupby("suite")[["ours", "linear stack", "best peer"]].agg(geometric_mean).loc[list(TARGETS)]
    print_table("By suite, geometric means", four_places(means).assign(target=TARGETS.values()).reset_index())
    by_part = results.pivot_table("ours", "suite", "part", geometric_mean).round(3).astype(str)
    print_table("Ours, by whether the method was tuned on the table", by_part.reset_index())
    worst = results.loc[results["ours"].where(results["rows"] > 100).idxmax()]
    pools = results[results["suite"] == "pools"]
    limits = [
        ("worst table of over 100 rows", f"{worst['ours']:.3f} ({worst['table']})", "1.03"),
        ("most rules", results["most rules"].max(), "8"),
        ("slowest fit on a pool", duration(pools["slowest fit, s"].max()), "1 s"),
    ]
    print_table("Safety, size and time", pd.DataFrame(limits, columns=["measure", "ours", "limit"]))


def generated_pool(n_rows, n_models, local=False):
    """Models with a shared error and errors of their own. With `local`, each is good in one part of the range."""
    random = np.random.default_rng(0)
    truth = random.normal(size=n_rows)
    errors = random.normal(size=(n_rows, n_models)) * random.uniform(0.3, 1, n_models)
    if local:
        errors *= 0.1 + np.abs(truth[:, None] - random.normal(size=n_models))
    errors += truth[:, None] + 0.2 * random.normal(size=(n_rows, 1))
    return errors, truth


def autogluon_selection(X, y):
    """Its weights and its CPU seconds, or None if it is not installed."""
    try:
        from autogluon.core.metrics import get_metric
        from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
    except ImportError:
        return None
    selection = EnsembleSelection(25, "regression", get_metric("mean_squared_error", "regression"))
    columns = list(np.ascontiguousarray(X.T))
    seconds = cpu_timed(lambda: selection.fit(columns, y))[1]
    return np.array(selection.weights_), seconds


def large_pool(n_rows=100_000, n_models=200, n_test=10_000):
    lines = []
    for name, local in (("ordinary", False), ("local experts", True)):
        X, y = generated_pool(n_rows + n_test, n_models, local)
        (X, test_X), (y, test_y) = np.split(X, [n_rows]), np.split(y, [n_rows])
        estimator, seconds = cpu_timed(partial(FuzzyCombinerRegressor().fit, X, y))
        tracemalloc.start()
        FuzzyCombinerRegressor().fit(X, y)
        peak = tracemalloc.get_traced_memory()[1] + X.nbytes
        tracemalloc.stop()
        line = {"pool": name, "ours": duration(seconds), "arrays at peak, with the input, MB": peak / 1e6}
        line["AutoGluon"] = "not installed"
        if theirs := autogluon_selection(X, y):
            ratio = np.mean((estimator.predict(test_X) - test_y) ** 2) / np.mean((test_X @ theirs[0] - test_y) ** 2)
            line |= {
                "AutoGluon": duration(theirs[1]),
                "times faster": theirs[1] / seconds,
                "loss, ours / theirs": ratio,
            }
        lines.append(line)
    print_table(f"`auto` on {n_rows:,} rows x {n_models} models", lines)


def numpy_average(function, words, outputs):
    parts = [
        numpy_average(word, words, outputs) if isinstance(word, str) else outputs[word]
        for word in iter(words.__next__, "END")
    ]
    if function == "QUAD":
        return np.sqrt(np.mean(np.square(parts), axis=0))
    return np.mean(parts, axis=0) if function == "MEAN" else np.median(parts, axis=0)


def numpy_loss(sentence, outputs, truth):
    """A sentence's fitness as one would write it in NumPy. `outputs` has a line for each model."""
    words, logs, blends = iter(sentence), [], []
    for word in words:
        if word == "RULE":
            logs.append(np.log(next(words)))
        elif word == "IF":
            model, term, slide, skew = (next(words) for _ in range(4))
            centre = {"LOW": 0, "MEDIUM": 0.5, "HIGH": 1}[term] + 0.125 * slide
            logs[-1] = logs[-1] - ((outputs[model] - centre) / (0.25 + 0.2 * skew)) ** 2
        elif word in ("MEAN", "MEDIAN", "QUAD"):
            blends.append(numpy_average(word, words, outputs))
    weights = np.exp(logs - np.max(logs, axis=0)) if logs else None
    return np.mean((np.average(blends, axis=0, weights=weights) - truth) ** 2)


def paper_search(method, X, y):
    table = prediction_table(make_dataset(X, y, "regression"))
    scale = scale_of(table)
    scorer, generations = make_scorer(table, method, scale), []

    def recording(sentences):
        generations.append(sentences)
        return scorer(sentences)

    search(table, method, 0, recording)
    outputs, truth = ((np.ascontiguousarray(values) - scale.low) / scale.span for values in (X.T, y))
    expected, plain = cpu_timed(lambda: [numpy_loss(each, outputs, truth) for asked in generations for each in asked])
    compiled = best_time(lambda: [scorer(asked) for asked in generations], 3)
    whole = best_time(lambda: FuzzyCombinerRegressor(method).fit(X, y), 3)
    return {
        "method": method,
        "individuals": len(expected),
        "whole fit": duration(whole),
        "scoring": duration(compiled),
        "scoring in NumPy": duration(plain),
        "NumPy / scoring": plain / compiled,
        "NumPy / whole fit": plain / whole,
        "largest relative difference": np.abs(np.concatenate([*map(scorer, generations)]) / expected - 1).max(),
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--method", default="auto", help="the method to run on the suites")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["suites", "large", "paper"])
    options = parser.parse_args()
    X, y = generated_pool(1000, 200)
    FuzzyCombinerRegressor().fit(X[:200, :5], y[:200])  # Loads the kernels.
    if options.only in (None, "suites"):
        suites(options.shared, options.method, options.seed)
    if options.only in (None, "large"):
        large_pool()
    if options.only in (None, "paper"):
        lines = [paper_search(method, X, y) for method in ("profess", "gradient")]
        print_table("The paper's search, 200 models x 1,000 rows", lines)


if __name__ == "__main__":
    main()
