"""The shipped learners beside their peers: 26 classification tables, 11 regression tables, large tables, prediction."""

import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from imodels import FIGSClassifier, FIGSRegressor, RuleFitRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.classics import run_jrip
from benchmarks.common import (
    argument_parser,
    best_time,
    classification_folds,
    cpu_timed,
    duration,
    geometric_mean,
    load_suite,
    other_folds,
    peer_figures,
    print_table,
    scale_table,
    split_target,
)
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor

SHIPPED = ("default", "compact", "accurate")
SUITES = ("dev", "paper")


def numbers_only(train, test):
    """What the peers need: gaps filled, numbers scaled, categories one-hot. This is left out of their times."""
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return encoder.fit_transform(train), encoder.transform(test)


def figs_conditions(model):
    """As for ours: the columns tested on the way to each leaf, summed over leaves."""

    def below(node, tested):
        if node.left is None:
            return len(tested)
        return below(node.left, tested | {node.feature}) + below(node.right, tested | {node.feature})

    return sum(below(tree, frozenset()) for tree in model.trees_)


def conditions(model):
    if hasattr(model, "model_"):
        return model.model_.n_conditions
    if isinstance(model, FIGSClassifier | FIGSRegressor):
        return figs_conditions(model)
    if isinstance(model, RuleFitRegressor):
        linear = np.count_nonzero(model.coef[: model.n_features_in_])
        return linear + sum(len({column for column, _ in rule.agg_dict}) for rule in model.rules_)
    return np.nan


def class_measures(model, X, y):
    probabilities = model.predict_proba(X)
    predicted = probabilities.argmax(axis=1)
    classes = np.asarray(model.classes_)
    given = (probabilities * (classes == y[:, None])).sum(axis=1)
    return {
        "accuracy": 100 * np.mean(classes[predicted] == y),
        "balanced": 100 * balanced_accuracy_score(y, classes[predicted]),
        "log loss": -np.log(np.maximum(given, 1e-15)).mean(),
    }


def cross_validate(shared, task, makers):
    """A line for each table and model, with means over the folds."""
    lines = []
    for suite in SUITES:
        for name, table in load_suite(shared, f"tables/{task}/{suite}").items():
            X, y = split_target(table)
            classes = task == "classification"
            y = pd.factorize(y, sort=True)[0] if classes else y.to_numpy()
            for train, test in (classification_folds if classes else other_folds)(shared, table):
                raw = X.iloc[train], X.iloc[test]
                encoded = numbers_only(*raw)
                for label, make in makers.items():
                    model, (seen, unseen) = make(), raw if label in SHIPPED else encoded
                    _, seconds = cpu_timed(lambda: model.fit(seen, y[train]))  # noqa: B023
                    if classes:
                        measures = class_measures(model, unseen, y[test])
                    else:
                        measures = {"mse": np.mean((np.ravel(model.predict(unseen)) - y[test]) ** 2)}
                    size = {"conditions": conditions(model), "seconds": seconds}
                    lines.append({"model": label, "suite": suite, "table": name} | measures | size)
    return pd.DataFrame(lines).groupby(["model", "suite", "table"], sort=False).mean().reset_index()


def ours(estimator):
    return {name: lambda name=name: estimator(name) for name in SHIPPED}


def classification(shared, jar, peers):
    makers = ours(FuzzyRuleClassifier) | {"Logistic regression": lambda: LogisticRegression(max_iter=1000)}
    if peers:
        makers |= {"HistGradientBoosting": HistGradientBoostingClassifier, "FIGS": FIGSClassifier}
    results = cross_validate(shared, "classification", makers)
    recorded = peer_figures(shared, "classifiers").drop_duplicates(["dataset", "peer"])
    recorded = recorded[recorded.peer.isin(["RandomForest300", "FURIA", "JRip"])].rename(
        columns={"peer": "model", "dataset": "table", "balanced_accuracy": "balanced", "fit_cpu_s": "seconds"}
    )
    recorded[["accuracy", "balanced"]] *= 100
    scale = np.nan
    if peers and Path(jar).is_file():
        tables = load_suite(shared, "tables/classification")
        jrip = run_jrip(jar, {name: (table, classification_folds(shared, table)) for name, table in tables.items()})
        scale = geometric_mean(jrip.seconds) / geometric_mean(recorded[recorded.model == "JRip"].seconds)
    recorded["seconds"] *= np.where(recorded.model == "RandomForest300", np.nan, scale)
    results = pd.concat([results, recorded])
    fastest = geometric_mean(results[results.model == "default"].seconds)
    print_table(
        "Classification (the last three as recorded, with Weka's times scaled by JRip's here)",
        [
            {"model": label}
            | {suite: f"{rows[rows.suite == suite].accuracy.mean():.2f}" for suite in SUITES}
            | {"all": f"{rows.accuracy.mean():.2f}", "balanced": rows.balanced.mean()}
            | {"log loss": rows["log loss"].mean(), "conditions": geometric_mean(rows.conditions.clip(lower=1))}
            | {"fit": duration(geometric_mean(rows.seconds)), "× default": geometric_mean(rows.seconds) / fastest}
            for label, rows in results.groupby("model", sort=False)
        ],
    )
    by_table = results.pivot(index=["suite", "table"], columns="model", values="accuracy")
    print_table("Accuracy by table", by_table[[*SHIPPED, "RandomForest300", "FURIA"]].reset_index())


def regression(shared, peers):
    makers = ours(FuzzyRuleRegressor) | {"HistGradientBoosting": HistGradientBoostingRegressor}
    if peers:
        makers |= {"FIGS": FIGSRegressor, "RuleFit": lambda: RuleFitRegressor(random_state=0)}
    results = cross_validate(shared, "regression", makers)
    boosted = results[results.model == "HistGradientBoosting"].set_index("table").mse
    results["ratio"] = results.mse / results.table.map(boosted)
    print_table(
        "Regression: MSE relative to HistGradientBoosting",
        [
            {"model": label}
            | {suite: geometric_mean(rows[rows.suite == suite].ratio) for suite in SUITES}
            | {"all": f"{geometric_mean(rows.ratio):.3f}", "conditions": geometric_mean(rows.conditions.clip(lower=1))}
            | {"fit": duration(geometric_mean(rows.seconds))}
            for label, rows in results.groupby("model", sort=False)
        ],
    )


def large_tables():
    train, test, y_train, y_test = scale_table(200_000)
    million = np.tile(test, (25, 1))
    lines = []
    for label, model in {
        "default": FuzzyRuleClassifier(),
        "HistGradientBoosting": HistGradientBoostingClassifier(random_state=0),
    }.items():
        _, seconds = cpu_timed(lambda: model.fit(train, y_train))  # noqa: B023
        lines.append(
            {"model": label, "accuracy": f"{100 * model.score(test, y_test):.2f}", "conditions": conditions(model)}
            | {"fit": duration(seconds), "predict 1,000,000": duration(best_time(lambda: model.predict(million), 2))}  # noqa: B023
            | {"predict 1": duration(best_time(lambda: model.predict(test[:1]), 200))}  # noqa: B023
        )
    print_table("200,000 rows × 20 columns", lines)


def peak_of_fit(folder):
    """Run in a process of its own, so that the peak is the fit's."""
    X, y = np.load(f"{folder}/X.npy"), np.load(f"{folder}/y.npy")
    FuzzyRuleClassifier().fit(X[:500], y[:500])
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    _, seconds = cpu_timed(lambda: FuzzyRuleClassifier().fit(X, y))
    print(seconds, 1 + 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / X.nbytes)


def largest_table():
    train, _, y_train, _ = scale_table(2_000_000)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", train)
        np.save(f"{folder}/y.npy", y_train)
        program = "import sys; from benchmarks.default_learner import peak_of_fit; peak_of_fit(sys.argv[1])"
        # Through a shell, since a direct child would inherit this process's peak.
        command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", program, folder]
        seconds, memory = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    print_table("2,000,000 rows × 20 columns", [{"fit": duration(seconds), "memory, input included ÷ input": memory}])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--weka", default="/usr/share/java/weka.jar", help="Weka's jar, to time JRip")
    parser.add_argument("--quick", action="store_true", help="leave out the slow peers and the largest table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for estimator in (FuzzyRuleClassifier, FuzzyRuleRegressor):
        estimator().fit(np.arange(60.0).reshape(30, 2), np.arange(30) // 10).predict([[0, 0]])  # Loads the kernels.
    with threadpool_limits(1):
        classification(arguments.shared, arguments.weka, not arguments.quick)
        regression(arguments.shared, not arguments.quick)
        large_tables()
        if not arguments.quick:
            largest_table()


if __name__ == "__main__":
    main()
