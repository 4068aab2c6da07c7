"""A new site of a family: a learner evolved on half the sites against `default`, alone and on the sites stacked."""

import resource
import runpy
import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks.common import argument_parser, cpu_timed, geometric_mean, print_table, split_target
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, LearnerSearch

# These were looked at only once the design was fixed.
SET_ASIDE = ("bank_marketing", "bike_sharing", "diamonds")
MANY_ROWS = 4000


def loss(task, learner, training, test):
    (X, y), (unseen, truth) = split_target(training), split_target(test)
    if task == "regression":
        model = FuzzyRuleRegressor(learner).fit(X, y).model_
        return mean_squared_error(truth, model.predict(unseen)), model.n_conditions
    model = FuzzyRuleClassifier(learner).fit(X, y).model_
    return log_loss(truth, model.predict_proba(unseen).clip(1e-6, 1), labels=model.schema.classes), model.n_conditions


def new_site(task, learner, table, column, known, few, test):
    """Each loss as a share of `default`'s on the same rows."""
    plain, site = table.drop(columns=column), table[column].iloc[few[0]]
    learners = "default", learner
    (alone, usual), (ours, size) = (loss(task, each, plain.iloc[few], plain.iloc[test]) for each in learners)
    stacked, _ = loss(task, "default", table.iloc[np.r_[known, few]], table.iloc[test])
    figures = {"evolved": ours / alone, "stacked": stacked / alone, "conditions": size, "default's": max(usual, 1)}
    many = np.random.default_rng(0).permutation(np.setdiff1d(np.flatnonzero(table[column] == site), test))[:MANY_ROWS]
    if len(many) >= 1000:
        alone, ours = (loss(task, each, plain.iloc[many], plain.iloc[test])[0] for each in learners)
        figures["evolved, many rows"] = ours / alone
    return figures


def family(shared, folds, name, column):
    table, task = folds["read_real"](shared / "real" / f"{name}.csv.gz"), name.split("/")[0]
    table[column] = "site " + table[column].astype(str)
    sites, paid, seconds, cpu = [], 0, [], []
    for known, new in folds["family_splits"](table[column]):
        search, start = LearnerSearch(task=task, table_by=column), time.perf_counter()
        cpu.append(cpu_timed(lambda: search.fit([split_target(table.iloc[known])]))[1])  # noqa: B023
        seconds.append(time.perf_counter() - start)
        paid += search.run_.verdict.paid
        sites += [new_site(task, search.best_learner_, table, column, known, *rows) for rows in new]
    means = np.exp(np.log(pd.DataFrame(sites)).mean())
    worst = max(site["evolved"] for site in sites)
    run = {"worst site": worst, "paid, of 2": paid, "longest run, s": max(seconds), "its CPU s": max(cpu)}
    return {"family": name.split("/")[1], "new sites": len(sites), **means, **run}


def print_families(shared, names):
    folds = runpy.run_path(str(shared / "folds.py"))
    chosen = {name: column for name, column in folds["FAMILIES"].items() if not names or name.split("/")[1] in names}
    frame = pd.DataFrame([family(shared, folds, name, column) for name, column in chosen.items()])
    aside, ratios = frame["family"].isin(SET_ASIDE), ["evolved", "stacked", "evolved, many rows"]
    means = [
        {"family": label, **{ratio: geometric_mean(part[ratio].dropna()) for ratio in ratios if ratio in part}}
        for label, part in (("tuned on", frame[~aside]), ("set aside", frame[aside]), ("all", frame))
        if len(part)
    ]
    print_table("Loss on a new site, as a share of `default`'s there", [*frame.to_dict("records"), *means])
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def generated_site(random, signal, classes):
    """With a formula of its own, or none."""
    X = pd.DataFrame(random.normal(size=(500, 8))).add_prefix("c")
    y = signal * np.tanh(X) @ (random.normal(size=8) * (random.random(8) < 0.5)) + random.normal(size=500)
    return X.assign(target=y > 0 if classes else y)


def print_false_claims(runs):
    """From 2 to 9 sites. Unrelated ones still share their curves' shape, so a claim is checked on 40 more."""
    for name, signal in (("noise", 0), ("unrelated sites", 1)):
        claims = []
        for seed in range(runs):
            random, task = np.random.default_rng(seed), ("classification", "regression")[seed % 2]
            sites = [generated_site(random, signal, task == "classification") for _ in range(42 + seed // 2 % 8)]
            search = LearnerSearch().fit([*map(split_target, sites[40:])])
            if search.run_.verdict.paid:
                ours, usual = (
                    sum(loss(task, each, site[:200], site[200:])[0] for site in sites[:40])
                    for each in (search.best_learner_, "default")
                )
                claims.append(f"{ours / usual:.3f}")
        print(f"On {name}, {len(claims)} of {runs} runs claimed a gain. Their loss over `default`'s:", *claims)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=(), metavar="FAMILY", help="such as adult")
    parser.add_argument("--noise", type=int, metavar="RUNS", help="search noise and unrelated sites instead")
    options = parser.parse_args()
    if options.noise:
        print_false_claims(options.noise)
    else:
        print_families(options.shared, options.only)


if __name__ == "__main__":
    main()
