"""The classic learners on the 26 classification tables and on 20,000 rows, with Weka's JRip timed beside them."""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, product, takewhile
from multiprocessing import get_context
from pathlib import Path

import arff
import jpype
import numpy as np
import pandas as pd

from benchmarks.common import (
    argument_parser,
    best_time,
    classification_folds,
    cpu_timed,
    duration,
    geometric_mean,
    load_suite,
    peer_figures,
    print_table,
    scale_table,
    split_target,
)
from benchmarks.generated import mixed_table
from rulewright import FuzzyRuleClassifier
from rulewright.learning.covering.classics import CLASSICS

PEERS = {"furia": "FURIA", "ripper": "JRip"}
LARGE = "20,000 rows"
WARM_UP_SECONDS = 3


def arff_text(table):
    """With the target last. Categories are written as their codes, so that no name needs quoting."""
    attributes, columns = [], []
    for position, name in enumerate([*table.columns.drop("target"), "target"]):
        if name != "target" and pd.api.types.is_numeric_dtype(table[name]):
            attributes.append((f"x{position}", "NUMERIC"))
            columns.append(table[name])
        else:
            codes, values = pd.factorize(table[name], sort=True)
            attributes.append((f"x{position}", [str(code) for code in range(len(values))]))
            columns.append(pd.Series(codes.astype(str), table.index).where(codes >= 0))
    data = pd.concat(columns, axis=1).astype(object).to_numpy().tolist()
    return arff.dumps({"relation": "table", "attributes": attributes, "data": data})


def weka_folds(table, folds):
    instances = jpype.JClass("weka.core.Instances")
    whole = instances(jpype.JClass("java.io.StringReader")(arff_text(table)))
    whole.setClassIndex(whole.numAttributes() - 1)

    def part(rows):
        chosen = instances(whole, len(rows))
        for row in rows.tolist():
            chosen.add(whole.instance(row))
        return chosen

    return [(part(train), part(test)) for train, test in folds]


def jrip_in_this_process(jar, problems):
    """Times are the fitting thread's own. That leaves out the compiler and the garbage collector, in Weka's favour."""
    jpype.startJVM("-XX:+UseSerialGC", classpath=[str(jar)])
    jrip, evaluation = jpype.JClass("weka.classifiers.rules.JRip"), jpype.JClass("weka.classifiers.Evaluation")
    folds = [(name, *fold) for name, problem in problems.items() for fold in weka_folds(*problem)]
    warm = time.thread_time() + WARM_UP_SECONDS
    for _, train, _ in takewhile(lambda _: time.thread_time() < warm, cycle(folds)):
        jrip().buildClassifier(train)
    results = []
    for name, train, test in folds:
        learner, judge, start = jrip(), evaluation(train), time.thread_time()
        learner.buildClassifier(train)
        seconds = time.thread_time() - start
        judge.evaluateModel(learner, test)
        results.append((name, seconds, float(judge.pctCorrect())))
    return pd.DataFrame(results, columns=["table", "seconds", "accuracy"]).groupby("table").mean()


def run_jrip(jar, problems):
    """JRip's mean seconds and accuracy on each problem. The JVM has its own process, to stay out of our timings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(jrip_in_this_process, jar, problems).result()


def run_ours(learner, table, folds, seed=0):
    X, y = split_target(table)
    results = []
    for train, test in folds:
        estimator, rows, labels = FuzzyRuleClassifier(learner, random_state=seed), X.iloc[train], y.iloc[train]
        _, seconds = cpu_timed(lambda estimator=estimator, rows=rows, labels=labels: estimator.fit(rows, labels))
        results.append((100 * estimator.score(X.iloc[test], y.iloc[test]), estimator.model_.n_conditions, seconds))
    return pd.Series(np.mean(results, axis=0), ["accuracy", "conditions", "seconds"])


def run_suite(learner, problems, seed=0):
    return pd.DataFrame({name: run_ours(learner, *problem, seed) for name, problem in problems.items()}).T


def large_problem():
    X_train, X_test, y_train, y_test = scale_table(20_000)
    table = pd.DataFrame(np.vstack([X_train, X_test])).add_prefix("x").assign(target=np.r_[y_train, y_test])
    return table, [(np.arange(len(y_train)), np.arange(len(y_train), len(table)))]


def summary(name, results):
    return {
        "Learner": name,
        "Accuracy": f"{results['accuracy'].mean():.2f}",
        "Conditions": geometric_mean(results["conditions"].clip(lower=1)) if "conditions" in results else None,
        "Fit": duration(geometric_mean(results["seconds"])),
    }


def recorded_figures(shared):
    figures = peer_figures(shared, "classifiers").set_index(["peer", "dataset"]).sort_index()
    return figures.assign(accuracy=100 * figures["accuracy"], seconds=figures["fit_cpu_s"])


def print_tables_apart(ours, recorded, jrip):
    rows = []
    for name in ours["furia"].index:
        row = {"Table": name}
        for learner, peer in PEERS.items():
            mine, theirs = ours[learner].loc[name], recorded.loc[peer, name]
            row[learner] = f"{mine['accuracy']:.1f} ({mine['conditions']:.0f})"
            rough = "" if theirs["folds"] == 5 else ", one fold"
            row[f"{peer}, recorded"] = f"{theirs['accuracy']:.1f} ({theirs['conditions']:.0f}{rough})"
        row["JRip, run here"] = f"{jrip.loc[name, 'accuracy']:.1f}"
        row["ripper's speed-up"] = jrip.loc[name, "seconds"] / ours["ripper"].loc[name, "seconds"]
        rows.append(row)
    print_table("Accuracy (conditions) on each table", rows)


def print_seed_spread(problems, recorded, seeds):
    """Both learners split rows at random, so one run of ours or of Weka's can be points off on a small table."""
    rows = []
    for learner, peer in PEERS.items():
        accuracy = pd.concat([run_suite(learner, problems, seed)["accuracy"] for seed in range(seeds)], axis=1)
        gaps = accuracy.sub(recorded.loc[peer, "accuracy"], axis=0)
        outliers = gaps[(gaps.abs() > 3).any(axis=1)]
        spreads = (f"{name} {gap.min():+.1f} to {gap.max():+.1f}" for name, gap in outliers.iterrows())
        rows.append(
            {
                "Learner": learner,
                "Mean accuracy, by seed": ", ".join(f"{mean:.2f}" for mean in accuracy.mean()),
                "Tables over 3 points from Weka under any seed": "; ".join(spreads),
            }
        )
    print_table(f"Over {seeds} seeds", rows)


def mixed_split(n_rows):
    table, trained = mixed_table(n_rows, 20), n_rows * 4 // 5
    X, y = table.drop(columns="target"), table["target"]
    return X[:trained], X[trained:], y[:trained], y[trained:]


def print_growth():
    rows = []
    tables = {"make_classification": scale_table, "mixed": mixed_split}
    for learner, (name, split) in product(("furia", "ripper", "cn2"), tables.items()):
        row, seconds = {"Learner": learner, "Table": name}, []
        for size in (10_000, 100_000):
            X_train, X_test, y_train, y_test = split(size)
            estimator = FuzzyRuleClassifier(learner)
            seconds.append(best_time(partial(estimator.fit, X_train, y_train), repeats=3))
            row[f"{size:,} rows"] = f"{duration(seconds[-1])}, {estimator.score(X_test, y_test):.1%}"
        rows.append(row | {"Times as long": seconds[1] / seconds[0]})
    print_table("Ten times the rows", rows)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"), help="Weka's jar")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--growth", action="store_true", help="only time ten times the rows")
    options = parser.parse_args()
    if options.growth:
        print_growth()
        return
    if not (options.weka.is_file() and shutil.which("java")):
        parser.error("this needs Java and Weka's jar: apt install weka")
    tables = load_suite(options.shared, "tables/classification")
    problems = {name: (table, classification_folds(options.shared, table)) for name, table in tables.items()}
    large, recorded = large_problem(), recorded_figures(options.shared)

    jrip = run_jrip(options.weka, problems | {LARGE: large})
    jrip_large, jrip = jrip.loc[LARGE], jrip.drop(LARGE)
    for learner in CLASSICS:
        run_ours(learner, *problems["iris"])  # Loads the kernels.
    ours = {learner: run_suite(learner, problems) for learner in CLASSICS}

    pace = geometric_mean(jrip["seconds"] / recorded.loc["JRip", "seconds"])
    scaled = {peer: recorded.loc[peer].assign(seconds=pace * recorded.loc[peer, "seconds"]) for peer in PEERS.values()}
    rows = [summary(learner, results) for learner, results in ours.items()]
    for row, peer in zip(rows, PEERS.values(), strict=False):
        row["Times faster than Weka"] = geometric_mean(scaled[peer]["seconds"] / ours[row["Learner"]]["seconds"])
    rows += [summary(f"Weka {peer}, recorded; time × {pace:.2f}", results) for peer, results in scaled.items()]
    print_table("26 tables, 5 folds, through the estimator", [*rows, summary("Weka JRip, run here", jrip)])
    print_tables_apart(ours, recorded, jrip)
    print_seed_spread(problems, recorded, options.seeds)

    on_large = {learner: run_ours(learner, *large) for learner in PEERS} | {"Weka JRip, run here": jrip_large}
    print_table(
        LARGE,
        [
            summary(name, result.to_frame().T) | {"Times faster than JRip": jrip_large["seconds"] / result["seconds"]}
            for name, result in on_large.items()
        ],
    )
    print_growth()


if __name__ == "__main__":
    main()
