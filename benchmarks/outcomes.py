"""Survival, counts, amounts, grades and quantiles on the real tables. Needs LightGBM and scikit-survival for times."""

import runpy
import time

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import GammaRegressor
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import argument_parser, peer_figures, split_target
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, FuzzyRuleSurvival
from rulewright.evaluation.survival import kaplan_meier

# No setting was chosen on these.
SET_ASIDE = ("dialysis", "nhanes1_mortality", "veteran", "mine_injuries", "nmes1988_visits")
QUANTILE_TABLES = ("ames", "california_housing", "injury_claim_cost")


def timed(fit, *arguments, **keywords):
    start = time.process_time()
    return fit(*arguments, **keywords), time.process_time() - start


def numbers():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def boosting(X, y, weights=None, **settings):
    """The rounds are chosen on 15% of the rows, and then it is fitted again."""
    import lightgbm

    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")).set_axis(range(X.shape[1]), axis=1)
    whole = lightgbm.Dataset(X, y, weight=weights, free_raw_data=False)
    train, held = (
        whole.subset(np.sort(rows)) for rows in train_test_split(range(len(X)), test_size=0.15, random_state=0)
    )
    settings |= {"learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    stopped = lightgbm.train(settings, train, 2000, [held], callbacks=[lightgbm.early_stopping(50, verbose=False)])
    return lightgbm.train(settings, whole, stopped.best_iteration)


def forest(X, y):
    from sksurv.ensemble import RandomSurvivalForest

    trees = RandomSurvivalForest(100, min_samples_leaf=15, low_memory=True, random_state=0)
    return trees.fit(numbers().fit_transform(X), y)


def survival(table, folds, peer):
    """Calibration: at the median time of an event, the mean gap from Kaplan and Meier's figure in fifths by risk."""
    X, y = table.iloc[:, :-2], np.rec.fromarrays([table["event"] > 0, table["time"]], names="event,time")
    at, predicted, found = np.median(y["time"][y["event"]], keepdims=True), np.empty(len(y)), []
    for train, test in folds:
        fitted, seconds = timed(FuzzyRuleSurvival().fit, X.iloc[train], y[train])
        predicted[test] = fitted.predict_survival(X.iloc[test], at)[:, 0]
        found.append((fitted.score(X.iloc[test], y[test]), fitted.model_.n_conditions, seconds))
    fifths = np.array_split(predicted.argsort(), 5)
    gaps = [predicted[rows].mean() - kaplan_meier(y["event"][rows], y["time"][rows], at)[0] for rows in fifths]
    peer_seconds = timed(forest, X.iloc[folds[0][0]], y[folds[0][0]])[1] if peer else np.nan
    return _means(found) | {"peer seconds": peer_seconds, "calibration": np.abs(gaps).mean(), "bias": np.mean(gaps)}


def counts(table, folds, peer):
    X, y, exposure, found = table.iloc[:, :-2], table["target"].to_numpy(), table["exposure"].to_numpy(), []
    for train, test in folds:
        fitted, seconds = timed(FuzzyRuleRegressor().fit, X.iloc[train], y[train], exposure=exposure[train])
        rates = fitted.predict(X.iloc[test]), y[train].sum() / exposure[train].sum()
        ours, constant = (mean_poisson_deviance(y[test], rate * exposure[test]) for rate in rates)
        found.append((1 - ours / constant, fitted.model_.n_conditions, seconds))
    train = folds[0][0]
    rows = X.iloc[train], (y / exposure)[train], exposure[train]
    return _means(found) | {"peer seconds": timed(boosting, *rows, objective="poisson")[1] if peer else np.nan}


def _means(found):
    return dict(zip(("ours", "conditions", "seconds"), np.mean(found, axis=0), strict=True))


def with_speed(frame):
    return frame.assign(**{"times as fast": frame.get("peer seconds", np.nan) / frame["seconds"]})


def suite(shared, tools, task, measure, peer):
    paths = sorted((shared / "real" / task).glob("*.csv.gz"))
    tables = {path.name.split(".")[0]: tools["read_real"](path) for path in paths}
    rows = {name: measure(table, list(tools["outcome_folds"](table)), peer) for name, table in tables.items()}
    peers = peer_figures(shared, "outcomes").query("task == @task").pivot_table("value", "dataset", "peer")
    frame = pd.DataFrame(rows).T.join(peers)
    means = dict.fromkeys(frame, "mean") | dict.fromkeys(("conditions", "seconds", "peer seconds"), gmean)
    aside = frame.index.isin(SET_ASIDE)
    parts = {"tuned on": frame[~aside], "set aside": frame[aside], "all": frame}
    summary = {
        name: {key: part[key].agg(how) if how == "mean" else how(part[key]) for key, how in means.items()}
        for name, part in parts.items()
    }
    return with_speed(pd.concat([frame, pd.DataFrame(summary).T]))


def proportional_odds(X, ranks, new):
    """The probabilities for the `new` rows."""
    scaler, cuts = StandardScaler().fit(X), ranks.max()

    def chances(point, rows):
        return np.diff(expit(np.r_[-np.inf, np.sort(point[:cuts]), np.inf] - (rows @ point[cuts:])[:, None]))

    def loss(point):
        return -np.log(chances(point, scaled)[np.arange(len(ranks)), ranks] + 1e-12).mean()

    scaled, start = scaler.transform(X), np.r_[np.linspace(-4, 4, cuts), np.zeros(X.shape[1])]
    return chances(minimize(loss, start).x, scaler.transform(new))


def gamma_fold(X, y, new, truth):
    fitted, seconds = timed(FuzzyRuleRegressor(loss="gamma").fit, X, y)
    linear = make_pipeline(numbers(), GammaRegressor(alpha=1e-4, max_iter=1000)).fit(X, y)
    return fitted, seconds, *(mean_gamma_deviance(truth, each.predict(new)) for each in (fitted, linear))


def ordinal_fold(X, y, new, truth):
    fitted, seconds = timed(FuzzyRuleClassifier().fit, X, pd.Categorical(y, ordered=True))
    chances = fitted.predict_proba(new), proportional_odds(X, fitted.classes_.searchsorted(y), new)
    cells = np.arange(len(truth)), fitted.classes_.searchsorted(truth)
    return fitted, seconds, *(-np.log(each[cells].clip(1e-6)).mean() for each in chances)


def quantile_fold(level):
    def fold(X, y, new, truth):
        fitted, seconds = timed(FuzzyRuleRegressor(quantile=level).fit, X, y)
        return fitted, seconds, np.mean(truth <= fitted.predict(new)), level

    return fold


def others(shared, tools, peer):
    cases = [
        ("injury_claim_cost", "gamma deviance", gamma_fold, {"objective": "gamma"}),
        ("wine_white", "log loss", ordinal_fold, {"objective": "multiclass", "num_class": 7}),
    ]
    for name in QUANTILE_TABLES:
        cases += [
            (name, f"cover {q}", quantile_fold(q), {"objective": "quantile", "alpha": q}) for q in (0.1, 0.5, 0.9)
        ]
    rows = {}
    for name, label, measure, settings in cases:
        table, found = tools["read_real"](shared / "real" / "regression" / f"{name}.csv.gz"), []
        X, y = split_target(table)
        for train, test in tools["real_folds"](table, False):
            fitted, seconds, ours, theirs = measure(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])
            found.append((ours, theirs, fitted.model_.n_conditions, seconds))
        rows[name, label] = dict(
            zip(("ours", "to match", "conditions", "seconds"), np.mean(found, axis=0), strict=True)
        )
        if peer:
            labels = y.iloc[train] - (y.min() if "num_class" in settings else 0)
            rows[name, label]["peer seconds"] = timed(boosting, X.iloc[train], labels, **settings)[1]
    return with_speed(pd.DataFrame(rows).T)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--no-peers", action="store_true", help="leave out the peers' times")
    arguments = parser.parse_args()
    shared, peer = arguments.shared, not arguments.no_peers
    tools, warm = runpy.run_path(str(shared / "folds.py")), np.random.default_rng(0).random((4000, 3))
    FuzzyRuleRegressor().fit(warm, np.exp(5 * warm[:, 0] * warm[:, 1]))  # Loads the kernels.
    for task, measure in (("survival", survival), ("counts", counts)):
        print(suite(shared, tools, task, measure, peer).round(4).to_string(), end="\n\n", flush=True)
    print(others(shared, tools, peer).round(4).to_string())


if __name__ == "__main__":
    main()
