import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from msgspec.structs import replace

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, LearnerSearch, load, load_learner
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.design.formulas.breeding import Offers
from rulewright.design.rule_sets.bench import RuleSet, bench_for
from rulewright.design.rule_sets.population import Population
from rulewright.design.run_folder import read_run
from rulewright.design.search.loop import Budget, Search
from rulewright.learning.additive.drafting import Found, drafted
from rulewright.learning.additive.recipe import with_rules
from rulewright.learning.additive.rules import memberships_of
from rulewright.learning.named import SHIPPED
from rulewright.learning.training import Training
from rulewright.model.expressions import evaluate, sources
from rulewright.model.rules import Condition
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Missing, Rising, Trapezoid
from rulewright.model.text.syntax import parse_statement
from rulewright.parallel.workers import Cancelled

QUICK = {"population": 7, "folds": 2, "max_conditions": 6}


def spending(rows, seed=0):
    """What matters is the sum of five of the eight parts, which no pair of columns shows."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.gamma(4, 10, (rows, 8))).add_prefix("spent_")
    total = X[["spent_0", "spent_2", "spent_3", "spent_5", "spent_7"]].sum(axis=1)
    return X, (10 * np.clip((total - 180) / 40, 0, 1) + random.normal(0, 1, rows)).rename("target")


@pytest.fixture(scope="module", autouse=True)
def without_a_head_start():
    """Formulas that are bred apart would find the sum by themselves. Learners get only the first generation."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rulewright.design.rule_sets.population.breed_formulas", lambda *_: Offers([], 0))
        patch.setattr("rulewright.design.search.loop._LEARNERS_SHARE", 1e-6)
        yield


@pytest.fixture(scope="module")
def bred(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bred")
    return LearnerSearch(generations=6, run_dir=folder, n_jobs=2, **QUICK).fit([spending(1200)]), folder


def test_breeding_finds_a_sum_over_a_group_and_that_pays_on_new_rows(bred):
    search, folder = bred
    model, (X, y) = load(folder / "model.json"), spending(2000, seed=1)
    assert search.run_.verdict.paid and model.n_conditions <= 6
    groups = [set(sources(column.expression)) for column in model.derived_columns]
    assert {"spent_0", "spent_2", "spent_3", "spent_5", "spent_7"} in groups
    usual = FuzzyRuleRegressor(max_conditions=6).fit(*spending(1200))
    assert np.mean((model.predict(X) - y) ** 2) < 1.2 < 0.5 * np.mean((usual.predict(X) - y) ** 2)


def test_the_learners_file_makes_the_runs_model_and_suits_new_rows(bred):
    _, folder = bred
    assert load_learner(folder).rules.n_conditions <= 6
    again = FuzzyRuleRegressor(folder / "learner.json").fit(*spending(1200))
    assert str(again.model_) == str(load(folder / "model.json"))
    (X, y), (later, truth) = spending(300, seed=2), spending(2000, seed=3)
    shifted = FuzzyRuleRegressor(folder / "learner.json").fit(X, 3 * y + 50)
    assert np.mean((shifted.predict(later) - (3 * truth + 50)) ** 2) < 9 * 1.25


def test_the_runs_model_has_intervals_that_hold_on_new_rows(bred):
    X, y = spending(4000, seed=5)
    lower, upper = np.asarray(load(bred[1] / "model.json").predict_interval(X, 0.8)).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.8, abs=0.06)


def test_a_report_does_not_replace_the_runs_models(bred, capsys):
    for file in (bred[1] / "model.json", next((bred[1] / "models").iterdir())):
        before = file.read_bytes()
        assert main(["report", str(bred[1]), "-o", str(file)]) == 2
        assert "would overwrite" in capsys.readouterr().err and file.read_bytes() == before


def test_rules_are_not_bred_further_on_columns_with_other_names(bred):
    X, y = spending(1200)
    swapped = X.rename(columns={"spent_0": "spent_1", "spent_1": "spent_0"})
    with pytest.raises(InputError, match="other data"):
        LearnerSearch(generations=7, run_dir=bred[1], **QUICK).fit([(swapped, y)])


def test_carried_rules_give_way_to_what_the_user_requires(bred):
    learner, (X, y) = bred[0].best_learner_, spending(600, seed=4)
    assert FuzzyRuleRegressor(learner, max_conditions=1).fit(X, y).model_.n_conditions == 1
    falling = FuzzyRuleRegressor(learner, monotonic_cst={"spent_0": -1}).fit(X, y)
    assert (falling.predict(X.assign(spent_0=X["spent_0"] + 30)) <= falling.predict(X) + 1e-9).all()
    fewer = X.drop(columns="spent_0")
    assert FuzzyRuleRegressor(learner).fit(fewer, y).score(fewer, y) > 0.4


def test_workers_stops_and_extending_change_nothing(bred, tmp_path, monkeypatch):
    def search():
        return Search({"table 1": make_dataset(*spending(1200), "regression")}, folder=tmp_path, **QUICK)

    def cut_short(self, workers):
        generation(self, workers)
        raise Cancelled

    generation = Population.generation
    search().execute(Budget(2), n_jobs=1)
    with monkeypatch.context() as patch:
        patch.setattr(Population, "generation", cut_short)
        assert len(search().execute(Budget(6), n_jobs=1).history) == 2
    with LocalCluster(n_workers=2, processes=False, dashboard_address=None) as cluster, Client(cluster) as client:
        search().execute(Budget(4), scheduler=client)
    search().execute(Budget(6), n_jobs=1)
    whole, resumed = read_run(bred[1]), read_run(tmp_path)
    assert sum(bool(each.rule_sets) for each in whole.history) >= 4
    assert (resumed.history, resumed.carried, resumed.verdict) == (whole.history, whole.carried, whole.verdict)


def test_bred_rules_never_see_the_held_out_rows():
    X, y = spending(800)

    def run(y):
        search = Search({"t": make_dataset(X, y, "regression")}, **QUICK)
        searched = X["spent_0"].isin(search.trials.tables["search"][0].dataset.values[:, 0])
        return search.execute(Budget(3), n_jobs=2), searched

    first, searched = run(y)
    second, _ = run(y.where(searched, y[~searched].sample(frac=1, random_state=0).set_axis(y.index[~searched])))
    assert searched.sum() == 600 and first.carried == second.carried is not None
    assert first.verdict.score > 0.5 > second.verdict.score


@pytest.mark.parametrize("options", [{"breed": False}, {"verdict": False}])
def test_there_is_no_breeding_unasked_or_unjudged(options):
    run = LearnerSearch(generations=2, options=options, **QUICK).fit([spending(800)]).run_
    assert run.carried is None and not any(each.rule_sets for each in run.history)


def test_many_classes_are_bred_too():
    X, y = spending(1400)
    classes = pd.cut(y, [-np.inf, 2, 8, np.inf], labels=["low", "middle", "high"]).astype(str)
    search = LearnerSearch(generations=5, **QUICK).fit([(X, classes)])
    (later, truth), learner = spending(1000, seed=1), search.best_learner_
    truth = pd.cut(truth, [-np.inf, 2, 8, np.inf], labels=["low", "middle", "high"]).astype(str)
    assert search.run_.verdict.paid and FuzzyRuleClassifier(learner).fit(X, classes).score(later, truth) > 0.8


@pytest.fixture(scope="module")
def bench():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "north_km": random.uniform(1, 50, 600),
            "east_km": random.uniform(0, 40, 600).round().clip(0),
            "age": np.where(random.random(600) < 0.1, np.nan, random.uniform(20, 70, 600)),
            "balance": random.normal(0, 5000, 600),
            "hour": random.integers(0, 24, 600),
            "job": random.choice(["clerk", "cook", "nurse", None], 600),
        }
    )
    return bench_for(Training(make_dataset(X, random.normal(size=600), "regression")), False)


@pytest.mark.parametrize(
    ("formula", "sound"),
    [
        ("north_km + east_km", True),
        ("max(north_km, east_km)", True),
        ("north_km + age", False),
        ("north_km + 0.5 × age", True),
        ("(north_km + east_km) / age", True),
        ("east_km / north_km + age", False),
        ("age / east_km", False),
        ("log(east_km)", False),
        ("age × balance", False),
        ("2 × age", False),
        ("age + 2", False),
    ],
)
def test_which_formulas_make_sense(bench, formula, sound):
    assert bench.quantities.sound(parse_statement(f"x = {formula}", "definition").expression) == sound


def test_drafted_rules_fit_rows_as_their_conditions_say(bench):
    values, schema = bench.columns.dataset.values, bench.columns.dataset.schema
    north, _, age, _, hour, job = values.T
    cook = job == schema.columns[5].categories.index("cook")
    cases = [
        ([Condition("north_km", Rising(10, 30))], np.clip((north - 10) / 20, 0, 1)),
        ([Condition("age", Falling(30, 40), gap=1)], np.where(np.isnan(age), 1, np.clip((40 - age) / 10, 0, 1))),
        ([Condition("hour", Trapezoid(5, 7, 9, 13))], np.interp(hour, [5, 7, 9, 13], [0, 1, 1, 0])),
        ([Condition("hour", Falling(6, 6)), Condition("age", Missing(), gap=1)], (hour <= 6) & np.isnan(age)),
        ([Condition("hour", AnyOf((Trapezoid(2, 2, 3, 3), Trapezoid(8, 8, 8, 8))))], np.isin(hour, [2, 3, 8])),
        ([Condition("job", Categories(("cook",), negated=True))], ~cook & ~np.isnan(job)),
    ]
    unheld = [(Condition("age", Gaussian(40, 5)),), (Condition("north_km", Rising(60, 70)),)]
    found = Found([*(tuple(premise) for premise, _ in cases), *unheld], ())
    columns, rules, held = drafted(found, bench.columns, bench.recipe)
    assert held == list(range(len(cases)))
    memberships = memberships_of(rules, columns.table.scaled, columns.table.bins)[:, : len(values)]
    assert memberships == pytest.approx(np.array([expected for _, expected in cases], float), abs=1e-5)


def test_columns_that_move_together_join_a_formula_in_pairs():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1500, 12)) + 4 * random.normal(size=(1500, 1))).add_prefix("band_")
    contrast = X.iloc[:, :3].sum(axis=1) - X.iloc[:, 3:6].sum(axis=1)
    search = LearnerSearch(generations=10, **QUICK).fit([(X, contrast + random.logistic(0, 0.6, 1500) > 0)])
    (formula,) = (column.expression for column in search.run_.carried.model.derived_columns)
    assert abs(np.corrcoef(evaluate(formula, X), contrast)[0, 1]) == pytest.approx(1)


def test_no_condition_is_kept_to_let_one_row_off():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"area": random.uniform(50, 300, 800), "roof": random.choice(["slate", "tile"], 800)})
    y = 1000 * X["area"] + random.normal(0, 5000, 800)
    X.loc[0], y[0] = (300, "thatch"), 50_000
    given = FuzzyRuleRegressor(max_conditions=1).fit(X, y).model_
    learner = with_rules(replace(SHIPPED["default"], carry=5, retune=True), given, None)
    assert FuzzyRuleRegressor(learner).fit(X, y).model_.used_columns == ("area",)


def test_overlap_counts_the_conditions_of_rules_on_the_same_columns():
    def rules(*columns, start=0):
        return RuleSet(tuple(tuple(Condition(name, Rising(start, 9)) for name in each) for each in columns))

    assert rules("ab", "c", "c", "d").overlap(rules("ba", "c", "e", start=1)) == 3 / 5
    assert rules("ab").overlap(rules("a", "b")) == 0
    assert rules().overlap(rules()) == 1
