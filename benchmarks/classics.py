"""The classic learners on the 26 classification tables and on 20,000 rows, with Weka's JRip timed beside them."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import arff
import numpy as np
import pandas as pd

from benchmarks.common import (
    argument_parser,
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
from rulewright import FuzzyRuleClassifier
from rulewright.learning.covering.classics import CLASSICS

PEERS = {"furia": "FURIA", "ripper": "JRip"}
LARGE = "20,000 rows"


def write_arff(path, table, rows):
    """Categories are written as their codes, so that no name needs quoting."""
    attributes, columns = [], []
    for position, (name, cells) in enumerate(table.items()):
        if name != "target" and pd.api.types.is_numeric_dtype(cells):
            attributes.append((f"x{position}", "NUMERIC"))
            columns.append(cells)
        else:
            codes, values = pd.factorize(cells, sort=True)
            attributes.append((f"x{position}", [str(code) for code in range(len(values))]))
            columns.append(pd.Series(codes.astype(str), cells.index).where(codes >= 0))
    data = pd.concat(columns, axis=1).iloc[rows].astype(object)
    path.write_text(arff.dumps({"relation": "table", "attributes": attributes, "data": data.to_numpy().tolist()}))


def run_jrip(jar, problems):
    """JRip's mean seconds and accuracy on each problem, all from one JVM."""
    with tempfile.TemporaryDirectory() as folder:
        paths, names = [], []
        for name, (table, folds) in problems.items():
            target_last = table[[*table.columns.drop("target"), "target"]]
            for fold in folds:
                names.append(name)
                for rows in fold:
                    paths.append(Path(folder) / f"{len(paths)}.arff")
                    write_arff(paths[-1], target_last, rows)
        command = ["java", "-XX:+UseSerialGC", "-cp", jar, Path(__file__).with_name("TimeJRip.java"), *paths]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    results = pd.DataFrame(np.loadtxt(output.splitlines()), names, ["seconds", "accuracy"])
    return results.groupby(level=0).mean()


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


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"), help="Weka's jar")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if not (options.weka.is_file() and shutil.which("java")):
        parser.error("this needs a JDK and Weka's jar: apt install default-jdk-headless weka")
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


if __name__ == "__main__":
    main()
