"""Whether a learner that is evolved on some small tables pays on others."""

from functools import partial

import numpy as np

from benchmarks.common import (
    argument_parser,
    classification_folds,
    geometric_mean,
    load_suite,
    print_table,
    split_target,
)
from rulewright import FuzzyRuleClassifier, LearnerSearch
from rulewright.data.dataset import make_dataset
from rulewright.design.search.loop import Budget, Search
from rulewright.learning.named import named_learners

SEARCHED = ("balance", "contraceptive", "dermatology", "german", "hepatitis", "wdbc")
MEDICAL_SEARCHED = ("dermatology", "hepatitis", "hypothyroid", "wdbc")
MEDICAL_UNSEEN = ("bupa", "haberman", "pima", "wbc")
SHIPPED = ("default", "compact", "accurate")
# The small tables are too small for a verdict, and it is the winner that is to be measured.
UNJUDGED = {"verdict": False}


def cross_validate(shared, learner, tables):
    """Mean accuracy and the geometric mean of conditions."""
    accuracies, conditions = [], []
    for table in tables:
        X, y = split_target(table)
        folds = classification_folds(shared, table)
        models = [FuzzyRuleClassifier(learner=learner).fit(X.iloc[train], y.iloc[train]) for train, _ in folds]
        scores = [model.score(X.iloc[test], y.iloc[test]) for model, (_, test) in zip(models, folds, strict=True)]
        accuracies.append(np.mean(scores))
        conditions.append(max(1, np.mean([model.model_.n_conditions for model in models])))
    return 100 * np.mean(accuracies), geometric_mean(conditions)


def print_results(shared, title, learners, unseen):
    """`learners` gives each contender one learner for each seed."""
    rows = []
    for name, found in learners.items():
        accuracies, conditions = zip(*(cross_validate(shared, learner, unseen) for learner in found), strict=True)
        row = {"learner": name, "accuracy": f"{np.mean(accuracies):.2f}", "conditions": geometric_mean(conditions)}
        rows.append(row | {"accuracy by seed": " ".join(f"{value:.2f}" for value in accuracies)})
    print_table(title, rows)


def against_baselines(shared, dev, paper, generations, seeds):
    """Both searches begin from the learners designed by hand. Random search gets at least evolution's work."""
    searched = {name: make_dataset(*split_target(dev[name]), "classification") for name in SEARCHED}
    learners = {"evolved": [], "random search at equal work": []}
    for seed in range(seeds):
        evolved = Search(searched, seed=seed, metric="accuracy", start="classic", **UNJUDGED).execute(
            Budget(generations)
        )
        budget = Budget(100 * generations, work=evolved.history[-1].work)
        drawn = Search(searched, seed=seed, metric="accuracy", start="classic", strategy="random", **UNJUDGED).execute(
            budget
        )
        for found, run in zip(learners.values(), (evolved, drawn), strict=True):
            found.append(run.winner.sentence)
    by_hand = [name for name in named_learners() if name not in SHIPPED]
    best = max(by_hand, key=lambda name: cross_validate(shared, name, [dev[table] for table in SEARCHED])[0])
    learners |= {f"{best}, the best hand-designed learner on the searched tables": [best], "default": ["default"]}
    print_results(shared, "Searched on six dev tables, measured on the ten paper tables", learners, paper.values())


def specialised(shared, dev, paper, generations, seeds):
    searched = [split_target(dev[name]) for name in MEDICAL_SEARCHED]
    search = partial(LearnerSearch, generations=generations, metric="accuracy", options=UNJUDGED)
    searches = [search(random_state=seed).fit(searched) for seed in range(seeds)]
    learners = {"evolved": [search.best_learner_ for search in searches], "default": ["default"]}
    title = f"Searched on {', '.join(MEDICAL_SEARCHED)}; measured on {', '.join(MEDICAL_UNSEEN)}"
    print_results(shared, title, learners, [paper[name] for name in MEDICAL_UNSEEN])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--generations", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    dev, paper = (load_suite(options.shared, f"tables/classification/{suite}") for suite in ("dev", "paper"))
    for part in (against_baselines, specialised):
        part(options.shared, dev, paper, options.generations, options.seeds)


if __name__ == "__main__":
    main()
