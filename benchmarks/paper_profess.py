"""The PROFESS paper's Tables 4 to 10 beside ours, its finding on selectors, and the time that its pool takes.

Each split tests on a third of the rows. The pool is trained once on three quarters of the rest, as
`FuzzyEnsembleRegressor(pool="paper")` does, and all three combiners learn from the last quarter. The paper does not
say which rows score its combiner, and `--in-sample` tries the other reading. Test rows stay unseen either way.
"""

import time

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression

from benchmarks.common import argument_parser, duration, load_suite, print_table, split_target
from rulewright import FuzzyCombinerRegressor
from rulewright.combining.pool.pools import paper_pool
from rulewright.combining.pool.training import PoolTrainer, member_predictions, predictions_table
from rulewright.data.dataset import make_dataset
from rulewright.data.folds import make_folds
from rulewright.model.combiner_rules import models_in

METHODS = ("profess", "gradient", "auto")
# The paper's figures, as (PROFESS, GRADIENT).
MSE = {
    "slump": ("39.83 ± 9.53", "40.33 ± 19.23"),
    "cpu": ("9,461 ± 6,267", "9,575 ± 7,789"),
    "boston": ("10.68 ± 2.97", "13.43 ± 1.04"),
}
BEST = {
    ("slump", "correlation"): ("0.8257", "0.9694"),
    ("cpu", "correlation"): ("0.978", "0.970"),
    ("boston", "rmse"): ("2.639", "2.66"),
}
NODES = {"slump": ("181.5", "106.1"), "cpu": ("165.9", "101.6"), "boston": ("75.0", "72.6")}
INSTANCES = {"slump": (40.4, 67.6), "cpu": (22.6, 35.2), "boston": (54.8, 71.6)}


def jacobs(n_rows, variance, seed):
    """Eq. 7 (a reconstruction), with the target scaled to [0, 1], and the noise's deviation on that scale."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 5))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    y = signal / 13 - 1 + random.normal(0, np.sqrt(variance), n_rows)
    return X, (y - y.min()) / np.ptp(y), np.sqrt(variance) / np.ptp(y)


def errors(truth, predicted):
    mse = np.mean((truth - predicted) ** 2)
    return {"mse": mse, "rmse": np.sqrt(mse), "correlation": np.corrcoef(truth, predicted)[0, 1]}


def run_split(X, y, seed, in_sample):
    """A result for each method, and for two ways of doing without one."""
    dataset = make_dataset(X, y, "regression")
    train, test = make_folds(dataset, 3, seed)[0]
    fold = (np.arange(len(train)),) * 2 if in_sample else make_folds(dataset.take(train), 4, seed)[-1]
    pool = paper_pool(False, len(fold[0]), X.shape[1], seed)
    held_out = PoolTrainer(pool, X[train], y[train], ()).out_of_sample([fold])
    truth = y[train][held_out.rows]
    tested = predictions_table(
        {name: member_predictions(each, X[test], ()) for name, each in held_out.members.items()}, ()
    )
    best = held_out.predictions.sub(truth, axis=0).pow(2).mean().idxmin()
    ranks = tested.sub(y[test], axis=0).pow(2).mean().rank()
    yield {"method": "best member"} | errors(y[test], tested[best])
    yield {"method": "pool's mean"} | errors(y[test], tested.mean(axis=1))
    for method in METHODS:
        combiner = FuzzyCombinerRegressor(method=method, random_state=seed).fit(held_out.predictions, truth)
        rules = combiner.model_.rules
        instances = [name for rule in rules for name in models_in(rule.blend)]
        selectors = {gate.signal.model for rule in rules for gate in rule.gates} - {""}
        yield {"method": method, **errors(y[test], combiner.predict(tested))} | {
            "nodes": combiner.n_nodes_,
            "instances": len(instances),
            "rules": len(rules),
            "selectors": len(selectors),
            "contributors": len(set(instances)),
            "both": len(selectors & set(instances)),
            "selector_rank": ranks[list(selectors)].mean(),
            "contributor_rank": ranks[list(set(instances))].mean(),
        }


def interval(values):
    """The mean with its 95% interval. Splits of one table share rows, so this is narrower than the real doubt."""
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    digits = 0 if values.mean() >= 1000 else 2 if values.mean() >= 1 else 4
    return f"{values.mean():,.{digits}f} ± {half:,.{digits}f}"


def by_method(runs, column, summarise):
    return runs.groupby("method", sort=False)[column].agg(summarise).dropna()


def beside(label, paper, ours):
    return {"": label, "paper: PROFESS": paper[0], "paper: GRADIENT": paper[1], **ours}


def print_jacobs_readings(draws=50):
    rows = [{"noise": "the paper's Table 4", "linear fit": "0.0966", "isotonic fit": "0.1469", "PROFESS": "0.0958"}]
    for label, variance in (("variance 0.2, as stated", 0.2), ("deviation 0.2", 0.04), ("none", 0.0)):
        figures = []
        for seed in range(draws):
            X, y, floor = jacobs(1500, variance, seed)
            linear = LinearRegression().fit(X[:1000], y[:1000]).predict(X[1000:])
            isotonic = IsotonicRegression(out_of_bounds="clip").fit(X[:1000, 3], y[:1000]).predict(X[1000:, 3])
            figures.append([errors(y[1000:], linear)["rmse"], errors(y[1000:], isotonic)["rmse"], floor])
        means = [f"{mean:.4f}" for mean in np.mean(figures, axis=0)]
        rows.append({"noise": label} | dict(zip(("linear fit", "isotonic fit", "floor"), means, strict=True)))
    print_table("Reading the Jacobs data: RMSE with the target scaled to [0, 1]", rows)
    print(
        "\nAt the stated noise no model can get below the floor, which lies above the paper's figures (unscaled, it is"
        "\n0.447). They fit a scaled target with almost no noise, where PROFESS would only tie a linear fit."
    )


def print_paper_tables(runs, variance):
    of = dict(list(runs.groupby("table")))
    jacobs_row = beside("RMSE", ("0.0958", None), by_method(of["jacobs"], "rmse", interval))
    print_table(f"Table 4: Jacobs, scaled, with noise of variance {variance:g}", [jacobs_row])
    print_table(
        "Table 5: mean MSE with its 95% interval",
        [beside(name, paper, by_method(of[name], "mse", interval)) for name, paper in MSE.items()],
    )
    rows = []
    for (name, measure), paper in BEST.items():
        for how, figures in (("min" if measure == "rmse" else "max", paper), ("mean", (None, None))):
            summary = by_method(of[name], measure, how)
            rows.append(beside(f"{name}, {how} {measure}", figures, summary.map("{:.3f}".format)))
    print_table("Tables 6 to 8: the best split, as the paper reports, and the mean, which is the fair figure", rows)
    for title, column, paper in (("Table 9: nodes", "nodes", NODES), ("Table 10: learners", "instances", INSTANCES)):
        print_table(title, [beside(name, paper[name], by_method(of[name], column, "mean")) for name in paper])


def selector_finding(name, runs, pool_size=200, draws=20_000):
    """Against selectors drawn from the pool at random, most of which would be in no consequent either."""
    counts = runs[["contributors", "selectors"]].to_numpy(int).T
    chance = np.random.default_rng(0).hypergeometric(counts[0], pool_size - counts[0], counts[1], (draws, len(runs)))
    chance, both = chance.sum(axis=1), runs["both"].sum()
    return {
        "table": name,
        "selectors": int(counts[1].sum()),
        "in a consequent": int(both),
        "expected by chance": chance.mean(),
        "p (fewer than chance)": np.mean(chance <= both),
        "p (more than chance)": np.mean(chance >= both),
        f"selectors' mean rank of {pool_size}": runs["selector_rank"].mean(),
        "contributors'": runs["contributor_rank"].mean(),
    }


def print_pool_time():
    X, y, _ = jacobs(1000, 0.04, 0)
    pool = paper_pool(False, *X.shape, seed=0)
    wall, processor = time.perf_counter(), time.process_time()
    PoolTrainer(pool, X, y, (), n_jobs=2).on_all_rows(list(pool))
    figures = {"wall clock": time.perf_counter() - wall, "processor": time.process_time() - processor}
    print_table("The paper's pool on 1,000 rows, two threads", [{key: duration(each) for key, each in figures.items()}])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--noise", type=float, default=0.0, help="the variance of the Jacobs data's noise")
    parser.add_argument("--in-sample", action="store_true", help="train the pool and the combiners on the same rows")
    options = parser.parse_args()
    suite = load_suite(options.shared, "tables/regression/paper")
    tables = {name: tuple(part.to_numpy(float) for part in split_target(table)) for name, table in suite.items()}
    runs = pd.DataFrame(
        {"table": name} | result
        for seed in range(options.splits)
        for name, (X, y) in {**tables, "jacobs": jacobs(1500, options.noise, seed)[:2]}.items()
        for result in run_split(X, y, seed, options.in_sample)
    )
    print(f"Ours are over {options.splits} splits; the paper's are over 3.")
    print_jacobs_readings()
    print_paper_tables(runs, options.noise)
    evolved = runs[runs["method"] == "profess"]
    findings = [selector_finding(*each) for each in [*evolved.groupby("table"), ("all", evolved)]]
    print_table("Do selectors stay out of the consequents?", findings)
    print_pool_time()


if __name__ == "__main__":
    main()
