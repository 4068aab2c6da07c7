"""Whether intervals cover as they say, whether drift and importance are right, and what reasons and resamples cost."""

import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.inspection import permutation_importance

from benchmarks.common import best_time, cpu_timed, duration, print_table, run_command, shared_dir, split_target
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, load, score
from rulewright.data.dataset import make_dataset
from rulewright.data.evidence import as_evidence
from rulewright.design.learner_files import resolve_learner
from rulewright.evaluation import resampling
from rulewright.learning.plan import Plan

ROWS = 12_000
PLANTED = np.array([1.2, -0.8, 1.5])
PLANTED_RULES = "IF a is high (0 -> 1)\nIF b >= 1\nIF c >= 0.6 AND d >= 0.4"
REPEATS = 60
PLANTINGS = ((1000, 1), (4000, 3))  # Rows, and what the weights are multiplied by.
RESAMPLED = ("taiwan_default", "hmeq", "polish_bankruptcy", "wall_robot", "pol", "letter")
NUMBERS = ("ames", "diamonds", "injury_claim_cost")


def halves(shared, name):
    table = pd.read_csv(shared / "real" / f"{name}.csv.gz").sample(frac=1, random_state=0)[:ROWS]
    return split_target(table[::2]), split_target(table[1::2])


def bounded(learned, tested):
    with tempfile.TemporaryDirectory() as folder:
        learned.to_csv(f"{folder}/table.csv", index=False)
        run_command("learn", f"{folder}/table.csv", "-o", f"{folder}/model.json")
        model = load(f"{folder}/model.json")
    covered = tested["target"].between(*model.predict_interval(tested, 0.9).T).to_numpy()
    # By rank, since many rows may share one prediction.
    fifth = pd.qcut(pd.Series(model.predict(tested)).rank(method="first"), 5, labels=False)
    return pd.DataFrame({"covered": covered, "fifth": fifth})


def interval_line(shared, name):
    """Fifths of the rows are kept back in turn, until 4,000 rows or all have been tested."""
    table = pd.read_csv(shared / "real/regression" / f"{name}.csv.gz").sample(frac=1, random_state=0)
    parts = [table[start::5] for start in range(min(5, 1 + 20_000 // len(table)))]
    results = pd.concat([bounded(table.drop(part.index)[: ROWS // 2], part) for part in parts])
    fifths = results.groupby("fifth")["covered"].mean()
    return {
        "Table": name,
        "Rows tested": len(results),
        "90% intervals cover": f"{results['covered'].mean():.1%}",
        "By fifth": f"{fifths.min():.1%} to {fifths.max():.1%}",
    }


def importance_line(shared, name):
    (rows, target), (new_rows, truth) = halves(shared, f"regression/{name}")
    fitted = FuzzyRuleRegressor().fit(rows, target)
    shuffled = permutation_importance(fitted, new_rows, truth, n_repeats=1, random_state=0).importances_mean
    first = shuffled.argmax()
    return {
        "Table": name,
        "First column": rows.columns[first],
        "Importance": f"{fitted.feature_importances_[first]:.0%}",
        "By permutation": f"{shuffled[first] / shuffled.sum():.0%}",
    }


def planted_line(for_classes, count, strength):
    """Strong effects in many rows get the deep search, which picks its own ridge."""
    covered = []
    for seed in range(REPEATS):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.random((count, 4)), columns=list("abcd")).assign(b=rng.integers(0, 2, count))
        fits = np.column_stack([rows["a"], rows["b"], (rows["c"] >= 0.6) & (rows["d"] >= 0.4)])
        totals = strength * (fits @ PLANTED - 0.7)
        settings = {"initial_rules": PLANTED_RULES, "max_conditions": 4, "resamples": 100, "random_state": seed}
        if for_classes:
            fitted = FuzzyRuleClassifier(positive_class=True, **settings).fit(rows, totals > rng.logistic(size=count))
        else:
            fitted = FuzzyRuleRegressor(loss="squared_error", **settings).fit(rows, rng.normal(totals))
        weights = np.exp(strength * PLANTED) if for_classes else strength * PLANTED
        covered.append((fitted.resampled_["lower"] <= weights) & (weights <= fitted.resampled_["upper"]))
    return {
        "Target": "two classes" if for_classes else "number",
        "Rows": count,
        "95% intervals cover": f"{np.mean(covered):.1%}",
    }


def event_line(shared, name, rate):
    (rows, target), (new_rows, truth) = halves(shared, f"classification/{name}")
    model = FuzzyRuleClassifier(threshold=0.1).fit(rows, target).model_
    many = new_rows.sample(100_000, replace=True, random_state=0)
    sheet, rare = score(model, new_rows), model.schema.positive
    flagged = new_rows[model.predict(new_rows) == rare][:200]
    other = next(label for label in model.schema.classes if label != rare)
    reached, seconds = cpu_timed(partial(model.reach, flagged, other))
    new = {name: reached[f"new: {name}"].fillna(flagged[name]) for name in model.used_columns}
    crossed = (model.predict(pd.DataFrame(new)) == other)[reached["reach"] == "reached"]
    return {
        "Table": name,
        "Rules": model.n_rules,
        "Reasons, 100,000 rows": duration(best_time(partial(model.reasons, many), 2)),
        "Score, 100,000 rows": duration(best_time(partial(score, model, many, truth.loc[many.index]), 1)),
        "Reach, a row": duration(seconds / len(flagged)),
        "Reached, of which cross": f"{len(crossed)} of {len(flagged)}, {crossed.sum()}",
        "Drift flags, random half": int((pd.concat([sheet.drift["drift"], sheet.coverage["drift"]]) != "none").sum()),
        "Rate as a fraction": score(model, new_rows.assign(**{rate: new_rows[rate] / 100})).drift["drift"].get(rate),
    }


def resampling_line(shared, name):
    (path,) = shared.glob(f"real/*/{name}.csv.gz")
    estimator = FuzzyRuleRegressor if path.parent.name == "regression" else FuzzyRuleClassifier
    table, start = pd.read_csv(path).sample(5000, random_state=0), time.perf_counter()
    fitted, seconds = cpu_timed(partial(estimator(resamples=200).fit, *split_target(table)))
    wall, searches = time.perf_counter() - start, fitted.model_.resampled.searches
    return {"Table": name, "Searches": searches, "CPU": duration(seconds), "Wall": duration(wall)}


def lighter_search_line(shared, name):
    """How far quicker searches would put the share that finds a rule, on the same 50 resamples."""
    (path,) = shared.glob(f"real/*/{name}.csv.gz")
    rows, target = split_target(pd.read_csv(path).sample(5000, random_state=0))
    dataset = make_dataset(rows, target, path.parent.name).with_positive()
    default = resolve_learner("default").recipe
    model, evidence = Plan(default).learn(dataset), as_evidence(dataset)

    def shares(**changes):
        bootstrap = resampling._Bootstrap(Plan(replace(default, **changes)), model, evidence, evidence.clusters())
        return np.mean([resampling._searched(bootstrap, number, None)[0] for number in range(50)], axis=0)

    true, lighter = shares(), {"No cycles or bargains": shares(cycles=0, bargains=0), "Not deep": shares(deep_rows=0)}
    return {"Table": name} | {title: f"{100 * np.abs(each - true).max():.0f}" for title, each in lighter.items()}


def main():
    shared = shared_dir(__doc__)
    events = {"hmeq": "DEBTINC", "lending_club": "int_rate"}
    print_table("Reasons, reach and drift", [event_line(shared, *each) for each in events.items()])
    print_table("Intervals", [interval_line(shared, name) for name in NUMBERS])
    print_table("Importance", [importance_line(shared, name) for name in NUMBERS])
    print_table("Planted weights", [planted_line(classes, *each) for classes in (False, True) for each in PLANTINGS])
    print_table("200 resamples of 5,000 rows", [resampling_line(shared, name) for name in RESAMPLED])
    lighter = [lighter_search_line(shared, name) for name in ("hmeq", "card_churn", "diamonds")]
    print_table("The largest error of a lighter search, in points", lighter)


if __name__ == "__main__":
    main()
