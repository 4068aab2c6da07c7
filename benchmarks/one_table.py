"""Whether evolving on one real table pays at 20 conditions, on rows that the search never saw."""

import resource
import runpy
import sys
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.common import argument_parser, geometric_mean, peer_figures, print_table, split_target
from benchmarks.real_tables import APART, row_losses, table_paths
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, LearnerSearch

CONDITIONS = 20
SET_ASIDE = ("diamonds", "mfeat_factors", "polish_bankruptcy")
AGAINST_RANDOM = ("california_housing", "card_churn", "eeg_eye_state", "hotel_rates", "pol", "protein")


class Table:
    def __init__(self, shared, name):
        tools, (self.task, path, _) = runpy.run_path(str(shared / "folds.py")), table_paths(shared)[name]
        table = tools["read_real"](path)
        self.X, self.y = split_target(table)
        self.folds = list(tools["real_folds"](table, self.task == "classification"))

    def losses(self, learner, fold):
        (train, test), make = fold, FuzzyRuleRegressor if self.task == "regression" else FuzzyRuleClassifier
        fitted = make(learner, max_conditions=CONDITIONS).fit(self.X.iloc[train], self.y.iloc[train])
        return row_losses(fitted, self.X.iloc[test], self.y.iloc[test])

    def search(self, fold, seed, jobs, **options):
        """The run, and its winner's loss on each test row."""
        search = LearnerSearch(task=self.task, max_conditions=CONDITIONS, random_state=seed, n_jobs=jobs)
        search.set_params(options=options).fit([(self.X.iloc[fold[0]], self.y.iloc[fold[0]])])
        return search.run_, self.losses(search.front_.query("chosen").learner.item(), fold)


def against_default(shared, names, jobs, options):
    """A search on the training rows of each fold."""
    recorded, lines = peer_figures(shared, "real").pivot(index="dataset", columns="peer", values="loss"), []
    for name in names:
        table = Table(shared, name)
        usual = [table.losses("default", fold) for fold in table.folds]
        start, cpu = time.perf_counter(), time.process_time()
        runs, winners = zip(*(table.search(fold, 0, jobs, **options) for fold in table.folds), strict=True)
        seconds = {"s": (time.perf_counter() - start) / len(runs), "CPU s": (time.process_time() - cpu) / len(runs)}
        paid = [run.verdict.paid for run in runs]
        given = [ours if wins else theirs for wins, ours, theirs in zip(paid, winners, usual, strict=True)]
        usual, winners, given = (np.concatenate(each).mean() for each in (usual, winners, given))
        lines.append(
            {"table": name, "winner ÷ default": winners / usual, "paid": f"{sum(paid)} of {len(paid)}"}
            | {"÷ default": given / usual, "÷ 0.1": given / recorded["rulewright_0.1_at_20"][name]}
            | {"generations": len(runs[0].history), **seconds}
        )
        print(*lines[-1].values(), file=sys.stderr, flush=True)
    results = pd.DataFrame(lines)
    print_table("The loss of the run's learner", results)
    aside = results.table.isin(SET_ASIDE)
    print_table(
        f"Geometric means; the peak of memory was {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB",
        [
            {"tables": label}
            | {name: f"{geometric_mean(part[name]):.3f}" for name in ("winner ÷ default", "÷ default", "÷ 0.1")}
            for label, part in {"all": results, "tuned on": results[~aside], "set aside": results[aside]}.items()
            if len(part)
        ],
    )


def against_random(shared, names, jobs, options, seeds):
    """The winners, whatever the verdicts. Random search builds every rule set anew, by the same steps."""
    ratios = {}
    for name in names:
        table = Table(shared, name)
        ratios[name] = [
            table.search(table.folds[0], seed, jobs, **options)[1].mean()
            / table.search(table.folds[0], seed, jobs, strategy="random", **options)[1].mean()
            for seed in range(seeds)
        ]
        print(name, *ratios[name], file=sys.stderr, flush=True)
    ratios["all"] = [geometric_mean(each) for each in zip(*ratios.values(), strict=True)]
    lines = [
        {"table": name, "by seed": " ".join(f"{each:.3f}" for each in own), "mean": f"{geometric_mean(own):.3f}"}
        for name, own in ratios.items()
    ]
    print_table("Evolution's loss over random search's, at equal work", lines)


def on_noise(runs, jobs, options):
    for label, effect in (("noise", 0), ("two ramps, where little is to be gained", 1.5)):
        claims = 0
        for seed in range(runs):
            random = np.random.default_rng(seed)
            X = random.normal(size=(2000, 10))
            y = effect * (X[:, 0].clip(0, 1) - X[:, 1].clip(-1, 0.5)) + random.normal(size=2000)
            search = LearnerSearch(generations=12, n_jobs=jobs, options=options)
            claims += search.fit([(X, y if seed % 2 else y > 0)]).run_.verdict.paid
        print(f"\nOn {label}, the verdict claimed a gain in {claims} of {runs} runs.")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=("default", "random", "noise"), default=("default", "noise"))
    parser.add_argument("--tables", nargs="+", help="by default, those on which 0.1's default had over 25 conditions")
    parser.add_argument("--seeds", type=int, default=3, help="against random search")
    parser.add_argument("--effort", type=float, help="the work of a search, if not the usual")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    shared, jobs, options = arguments.shared, arguments.jobs, {"effort": arguments.effort}
    if "default" in arguments.parts:
        large = peer_figures(shared, "real").query(f"peer == 'rulewright_0.1' and size > 25 and dataset != {APART!r}")
        against_default(shared, arguments.tables or large.dataset, jobs, options)
    if "random" in arguments.parts:
        against_random(shared, arguments.tables or AGAINST_RANDOM, jobs, options, arguments.seeds)
    if "noise" in arguments.parts:
        on_noise(10, jobs, options)


if __name__ == "__main__":
    main()
