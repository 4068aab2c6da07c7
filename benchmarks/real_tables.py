"""The shipped learners on tables of real size, beside LightGBM and EBM; and on samples of 200 of their rows."""

import runpy
import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.common import argument_parser, cpu_timed, geometric_mean, peer_figures, print_table, split_target
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor

SHIPPED = ("default", "compact", "accurate")
APART = "letter"


def table_paths(shared):
    """By name: the task, the path, and whether it was set aside while the learners were tuned.

    Those are every third of each task, from the first, but for `adult`, whose spikes were studied.
    """
    found = {}
    for task in ("classification", "regression"):
        paths = {path.name.split(".")[0]: path for path in sorted((shared / "real" / task).glob("*.csv.gz"))}
        aside = set([name for name in paths if name != APART][::3]) - {"adult"}
        found |= {name: (task, path, name in aside) for name, path in paths.items()}
    return found


def row_losses(fitted, X, y):
    if not hasattr(fitted, "classes_"):
        return (fitted.predict(X) - y.to_numpy()) ** 2
    given = (fitted.predict_proba(X) * (fitted.classes_ == y.to_numpy()[:, None])).sum(axis=1)
    return -np.log(np.maximum(given, 1e-6))


def fit_lightgbm(X, y, classes):
    """A rate of 0.05, with the rounds chosen on 15% of the rows, and then a refit on all."""
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    X.columns = [f"x{place}" for place in range(X.shape[1])]
    make = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    settings = {"learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
    seen, held, y_seen, y_held = train_test_split(X, y, test_size=0.15, random_state=0, stratify=y if classes else None)
    stop = [lightgbm.early_stopping(50, verbose=False)]
    probe = make(n_estimators=2000, **settings).fit(seen, y_seen, eval_set=[(held, y_held)], callbacks=stop)
    return make(n_estimators=probe.best_iteration_, **settings).fit(X, y)


def fit_ebm(X, y, classes):
    from interpret import glassbox

    make = glassbox.ExplainableBoostingClassifier if classes else glassbox.ExplainableBoostingRegressor
    return make(outer_bags=1, n_jobs=1).fit(X, y)


def measure(name, task, table, folds, learners, recorded, ebm_seconds, seed):
    """The peers' losses are the recorded ones. They are fitted here for their times, on the first fold."""
    (X, y), classes = split_target(table), task == "classification"
    first = X.iloc[folds[0][0]], y.iloc[folds[0][0]], classes
    line = {"table": name, "LightGBM, s": cpu_timed(lambda: fit_lightgbm(*first))[1]}
    if recorded.fit_cpu_s["EBM"] <= ebm_seconds:
        line["EBM, s"] = cpu_timed(lambda: fit_ebm(*first))[1]
    for learner in learners:
        losses, sizes, times = [], [], []
        for train, test in folds:
            fitted = (FuzzyRuleClassifier if classes else FuzzyRuleRegressor)(learner, random_state=seed)
            times.append(cpu_timed(lambda: fitted.fit(X.iloc[train], y.iloc[train]))[1])  # noqa: B023
            losses.append(row_losses(fitted, X.iloc[test], y.iloc[test]))
            sizes.append(fitted.model_.n_conditions)
        line[learner] = np.concatenate(losses).mean() / recorded.loss["LightGBM"]
        line |= {f"{learner}, size": max(sizes), f"{learner}, s": np.mean(times)}
    return line


def summarise(results, learners, recorded):
    ebm = recorded.xs("EBM", level="peer").fit_cpu_s[results.table].to_numpy()
    timed = results.get("EBM, s", pd.Series(np.nan, results.index)) / ebm
    ebm_seconds = geometric_mean(ebm) * geometric_mean(timed.dropna()) if timed.notna().any() else np.nan
    lines = []
    for learner in learners:
        parts = {"all": results, "tuned on": results[~results.aside], "set aside": results[results.aside]}
        seconds = geometric_mean(results[f"{learner}, s"])
        lines.append(
            {"learner": learner}
            | {label: f"{geometric_mean(part[learner]):.3f}" for label, part in parts.items() if len(part)}
            | {"conditions": geometric_mean(results[f"{learner}, size"]), "most": results[f"{learner}, size"].max()}
            | {"time ÷ LightGBM's": seconds / geometric_mean(results["LightGBM, s"])}
            | {"EBM's time ÷ ours": ebm_seconds / seconds}
        )
    print_table("Loss over LightGBM's (EBM's recorded times are scaled by those that were taken here)", lines)


def small_samples(shared, tools, paths):
    ridge = peer_figures(shared, "small_samples").query("peer == 'ridge_logistic'").set_index("dataset").loss
    ratios = []
    for name in ridge.index.intersection(list(paths)):
        table = tools["read_real"](paths[name][1])
        X, y = split_target(table)
        losses = [
            row_losses(FuzzyRuleClassifier().fit(X.iloc[train], y.iloc[train]), X.iloc[test], y.iloc[test]).mean()
            for train, test in tools["small_samples"](table)
        ]
        ratios.append(np.mean(losses) / ridge[name])
    line = {"tables": len(ratios), "log loss ÷ ridge logistic's": f"{geometric_mean(ratios):.3f}"}
    print_table("Learning from 200 rows", [line])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--learners", nargs="*", default=SHIPPED)
    parser.add_argument("--tables", nargs="+", help="by default, all")
    parser.add_argument("--ebm-seconds", type=float, default=0, help="time EBM where it is recorded as this quick")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tools, paths = runpy.run_path(str(arguments.shared / "folds.py")), table_paths(arguments.shared)
    recorded = peer_figures(arguments.shared, "real").set_index(["dataset", "peer"])
    FuzzyRuleClassifier().fit(np.arange(60.0).reshape(30, 2), np.arange(30) // 10)  # Loads the kernels.
    lines = []
    with threadpool_limits(1):
        small_samples(arguments.shared, tools, paths)
        for name in arguments.tables or paths:
            task, path, aside = paths[name]
            table = tools["read_real"](path)
            folds = list(tools["real_folds"](table, task == "classification"))
            settings = arguments.learners, recorded.loc[name], arguments.ebm_seconds, arguments.seed
            line = measure(name, task, table, folds, *settings)
            lines.append(line | {"aside": aside})
            print(f"{name} is done.", file=sys.stderr)
    results = pd.DataFrame(lines)
    print_table("By table: loss over LightGBM's, conditions at most, and CPU seconds", results)
    if len(usual := results[results.table != APART]):
        summarise(usual, arguments.learners, recorded)


if __name__ == "__main__":
    main()
