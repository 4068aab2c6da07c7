import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, log_loss, r2_score

from rulewright.data.dataset import make_dataset
from rulewright.design.run_record import measurement
from rulewright.design.search.fitness import Trials, measure
from rulewright.design.search.metrics import table_metric
from rulewright.design.search.racing import Race, _mean_gap
from rulewright.design.search.tables import fold_tables
from rulewright.design.search_settings import search_settings
from rulewright.design.sentences import sentence_of
from rulewright.evaluation.metrics import Outcomes
from rulewright.evolution.front import WORST
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.engine import learn
from rulewright.learning.training import Loss, Training
from rulewright.parallel.workers import open_workers


def example(name, task="classification", **labels):
    frame = pd.read_csv(f"examples/{name}.csv")
    return frame, make_dataset(frame.drop(columns="target"), frame["target"], task, **labels)


def held_out(frame, folded, recipe, method):
    """Each row's answer from the finished model of the fold that tests it, and the models' mean size."""
    models = [learn(recipe, Training(folded.dataset.take(train), seed)) for seed, (train, _) in enumerate(folded.folds)]
    tests = [test for _, test in folded.folds]
    answers = np.concatenate([getattr(model, method)(frame.iloc[t]) for model, t in zip(models, tests, strict=True)])
    return answers[np.argsort(np.concatenate(tests))], np.mean([model.n_conditions for model in models])


def measured(folded, recipe):
    trials = Trials({"search": folded}, None)
    with open_workers(trials, 2) as workers:
        (results,) = measure(workers, [recipe], "search", trials.cells("search"))
    return measurement(trials, "search", results)


@pytest.mark.parametrize("recipe", [AdditiveRecipe(), CLASSICS["furia"]], ids=["additive", "furia"])
def test_fitness_is_what_scikit_learn_makes_of_the_models_predictions(recipe):
    frames, tables = zip(example("ecoli"), example("penguins"), strict=True)  # Some of ecoli's folds lack a class.
    folded = fold_tables(
        dict(zip("ab", tables, strict=True)),
        search_settings("full", "classification", repeats=1, verdict=False),
        "search",
    )
    result = measured(folded, recipe)
    for frame, table, row in zip(frames, folded, result.tables, strict=True):
        predicted, conditions = held_out(frame, table, recipe, "predict")
        assert row.scores["accuracy"] == pytest.approx(accuracy_score(frame["target"], predicted))
        assert row.scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(frame["target"], predicted))
        assert row.conditions == pytest.approx(conditions)
    chances, _ = held_out(frames[1], folded[1], recipe, "predict_proba")
    truth = chances[np.arange(len(chances)), folded[1].dataset.target]
    expected = log_loss(frames[1]["target"], chances) if truth.min() > 1e-6 else -np.log(truth.clip(1e-6)).mean()
    assert result.tables[1].scores["log_loss"] == pytest.approx(expected)
    assert result.scores["accuracy"] == pytest.approx(np.mean([row.scores["accuracy"] for row in result.tables]))
    assert result.conditions == pytest.approx(np.sqrt(result.tables[0].conditions * result.tables[1].conditions))


def test_regression_is_scored_by_r2():
    frame, table = example("concrete", "regression")
    folded = fold_tables(
        {"t": table}, search_settings("full", "regression", folds=3, repeats=1, verdict=False), "search"
    )
    predicted, _ = held_out(frame, folded[0], AdditiveRecipe(), "predict")
    assert measured(folded, AdditiveRecipe()).scores == {"r2": pytest.approx(r2_score(frame["target"], predicted))}


def numbered(rows, **labels):
    """Its one column is the row's number."""
    return make_dataset(np.arange(rows)[:, None], np.arange(rows) % 2, "classification", **labels)


def fold_rows(table, purpose, **choices):
    (folded,) = fold_tables({"t": table}, search_settings("full", "classification", verdict=False, **choices), purpose)
    return [[folded.dataset.values[rows, 0].astype(int) for rows in fold] for fold in folded.folds]


def test_fresh_folds_and_repeats_are_all_different():
    folds = [fold for purpose in ("search", "fresh") for fold in fold_rows(numbered(100), purpose, repeats=2)]
    assert len({tuple(test) for _, test in folds}) == 20


def test_large_tables_get_fewer_repeats():
    tables = [numbered(rows) for rows in (500, 1000, 4000)]
    assert [len(fold_rows(table, "search", repeats=4, breed=False)) for table in tables] == [20, 10, 5]
    assert [len(fold_rows(table, "search", repeats=4)) for table in tables] == [20, 10, 2]


def test_sampling_keeps_groups_whole():
    for train, test in fold_rows(numbered(500, groups=np.arange(500) // 10), "search", max_rows=120):
        assert len(train) + len(test) == 120
        assert not set(train // 10) & set(test // 10)


def test_the_search_never_sees_the_dates_that_measure_its_winner():
    table = numbered(400, time=np.arange(400) // 4)
    searched, ((past, latest),) = fold_rows(table, "search", max_rows=150), fold_rows(table, "fresh", max_rows=150)
    assert all(train.max() // 4 < test.min() // 4 for train, test in searched)
    assert max(test.max() for _, test in searched) // 4 < latest.min() // 4 > past.max() // 4


def race(entrants, **choices):
    settings = search_settings("full", "classification", repeats=1, **choices)
    trials = Trials(
        {"search": fold_tables({name: example(name)[1] for name in ("wine", "vehicle")}, settings, "search")}, None
    )
    racer = Race(trials, settings)
    with open_workers(trials, 2) as workers:
        rivals = list(racer.run(workers, [sentence_of(AdditiveRecipe(price=12.0))], [], {}))
        return rivals[0], list(racer.run(workers, entrants, rivals, {}))


def test_racing_drops_the_hopeless_and_leaves_the_others_scores_alone():
    hopeless = "forEachClass cuts laplace noPrune minCover=0 covered=0.5"
    small, good = (sentence_of(AdditiveRecipe(price=price)) for price in (60.0, 3.0))
    rival, raced = race([hopeless, small, good])
    _, whole = race([hopeless, small, good], racing=False)
    assert raced[0].results is None and raced[0].work < whole[0].work
    assert raced[0].loss > rival.loss and raced[0].size >= rival.size
    assert raced[1:] == whole[1:]


def test_a_gap_counts_each_table_once_and_only_unrun_folds_as_uncertain():
    gaps, tables = np.array([[1.0, 3.0, 2.0, 10.0, 10.0]]), np.array([0, 0, 0, 1, 1])
    # Table means 2 and 10; variance within tables 2/3; table 0 is complete, table 1 has run 2 folds of 4.
    mean, error = _mean_gap(gaps, tables, np.array([3, 4]))
    assert (mean[0], error[0]) == pytest.approx((6, np.sqrt(2 / 3 * (1 / 2 - 1 / 4)) / 2))


def test_work_has_a_price_and_a_cap():
    entrant = [sentence_of(AdditiveRecipe())]
    free, priced = (race(entrant, work_price=price)[1][0] for price in (0, 0.01))
    work = np.sqrt(np.array(free.results)[:, -1].reshape(2, 5).mean(axis=1).prod()) / 1e6
    assert priced.loss - free.loss == pytest.approx(0.01 * np.log2(work))
    assert race(entrant, max_work=work * 0.99, racing=False)[1][0].loss == WORST
    assert race(entrant, max_work=work * 1.01, racing=False)[1][0].loss < WORST


def test_a_relative_deviance_does_not_depend_on_the_targets_units():
    counts = np.arange(40) % 5
    losses = []
    for unit in (1, 100):
        dataset = make_dataset(np.zeros((40, 1)), unit * counts, "regression")
        metric = table_metric("deviance", dataset, Loss("poisson"), None)
        losses.append(metric.loss(Outcomes.of(dataset.target, np.full((40, 1), 2.0 * unit))))
    assert losses == pytest.approx([1, 1])


def test_results_do_not_depend_on_the_recipes_measured_before():
    class OnFewRows(CoveringRecipe, frozen=True):
        def fit(self, training, cancel):
            return super().fit(training.on(training.dataset.take(np.arange(0, len(training.dataset), 9))), cancel)

    folded = fold_tables({"t": example("wine")[1]}, search_settings("fuagge", "classification", folds=3), "search")
    changes = [{}, {"accept": "majority"}, {"vote": "max"}, {"alpha": 0.7}, {"post_prune": "rules"}, {"beam": 2}]
    recipes = [*(CoveringRecipe(sets="triangles", **change) for change in changes), OnFewRows(sets="triangles")]

    def results(some):
        trials = Trials({"search": folded}, None)
        with open_workers(trials, 1) as workers:
            return [each.tolist() for each in measure(workers, some, "search", trials.cells("search"))]

    together = results(recipes * 8)[-len(recipes) :]  # So many that a task has all of a table's folds.
    assert together == [results([recipe])[0] for recipe in recipes]
    assert together[-1] != together[0]
