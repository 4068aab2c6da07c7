"""A learner that carries rules from other tables."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from rulewright import (
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    InputError,
    Learner,
    compare,
    load,
    load_learner,
)
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.design.sentences import recipe_of
from rulewright.evaluation.cross_validation import model_outcomes
from rulewright.evaluation.metrics import metric_for
from rulewright.learning.additive.recipe import with_rules
from rulewright.learning.guidance import make_guidance
from rulewright.learning.named import named_learners
from rulewright.learning.plan import Plan
from rulewright.model.schema import Column

DEFAULT = named_learners()["default"]
CARRYING = replace(DEFAULT, carry=40)
OUTCOMES = {
    "two classes": ("classification", "log_loss"),
    "three classes": ("classification", "log_loss"),
    "amount": ("regression", "rmse"),
    "product": ("regression", "rmse"),
    "median": ("regression", "mae"),
    "count": ("regression", "deviance"),
    "grade": ("ordinal", "log_loss"),
    "time": ("survival", "concordance"),
}


def site(rows, seed, sign=1):
    """A table and the score behind its outcome."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 5, (rows, 6)).round(3), columns=list("abcdef"))
    X["ward"] = rng.choice(["east", "north", "rare", "west"], rows, p=[0.4, 0.3, 0.05, 0.25])
    score = 0.5 * (X.a - X.b) + (X.c > 3) * (X.d > 3) - 0.3 * X.e + X.ward.isin(["north", "rare"]) + 0.2
    return X, sign * score.to_numpy()


def amounts(rows, seed, sign=1):
    X, score = site(rows, seed, sign)
    return X, pd.Series(score + np.random.default_rng(seed + 1000).normal(0, 0.7, rows), name="cost")


def dataset(outcome, rows, seed):
    (X, score), rng, more = site(rows, seed), np.random.default_rng(seed + 1000), {}
    noisy = score + rng.logistic(size=rows)
    y = {
        "two classes": np.where(noisy > 0, "yes", "no"),
        "three classes": np.digitize(noisy, [-1, 1]),
        "grade": np.digitize(noisy, [-1, 0, 1]),
        "product": 50 * np.exp(score + rng.normal(0, 0.2, rows)),
        "count": rng.poisson(2 * np.exp(score / 2)),
        "time": rng.exponential(np.exp(-score)),
    }.get(outcome, 1000 + 30 * noisy)
    more |= {"exposure": np.full(rows, 2.0)} if outcome == "count" else {}
    more |= {"event": rng.random(rows) < 0.8} if outcome == "time" else {}
    return make_dataset(X, y, OUTCOMES[outcome][0], **more)


@cache
def family(recipe=CARRYING):
    X, y = amounts(2500, 0)
    model = FuzzyRuleRegressor(derive="gap = a - b").fit(X, y).model_
    assert "gap" in model.tested_columns
    return Learner(with_rules(recipe, model, make_dataset(X, y, "regression")))


def error(learner, sign=1, **options):
    X, score = site(2000, 9, sign)
    model = FuzzyRuleRegressor(learner=learner, **options).fit(*amounts(100, 1, sign))
    return np.mean((model.predict(X) - score) ** 2)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_carried_rules_help_a_small_site_under_every_objective(outcome, tmp_path):
    known, test = dataset(outcome, 2500, 0), dataset(outcome, 3000, 9)
    guidance = make_guidance(known.schema, loss="absolute_error" if outcome == "median" else "auto")
    rules = Plan(DEFAULT, 0, guidance).learn(known)
    metric = metric_for(OUTCOMES[outcome][1], known.schema, guidance.loss)
    recipes, sites = (DEFAULT, with_rules(CARRYING, rules, known)), [dataset(outcome, 120, n) for n in range(1, 7)]
    models = [Plan(recipe, 0, guidance).learn(rows) for rows in sites for recipe in recipes]
    *losses, best = (metric.loss(model_outcomes(model, test)) for model in (*models, rules))
    alone, carrying = np.reshape(losses, (-1, 2)).mean(axis=0)
    assert carrying - best < 0.4 * (alone - best)
    assert models[1].link in (rules.link, None, "floored")
    (tmp_path / "rules.txt").write_text(str(models[1]), "utf-8")
    assert load(tmp_path / "rules.txt").n_conditions == models[1].n_conditions


def test_rules_that_do_not_suit_a_site_do_it_no_harm():
    assert error(family(), sign=-1) <= 1.02 * error("default", sign=-1)


def test_without_firmness_or_freedom_the_weights_are_those_of_least_squares():
    learner, (X, y) = family(DEFAULT), amounts(3000, 1, sign=-1)
    assert learner.sentence.endswith("firmness=0 freedom=0 carryPrice=0")
    model = FuzzyRuleRegressor(learner=learner).fit(X, y).model_
    assert model.n_conditions == learner.rules.n_conditions
    fits = learner.rules.explain(X).filter(like="fit: ").assign(base=1.0).to_numpy()
    assert np.abs(model.predict(X) - fits @ np.linalg.lstsq(fits, y)[0]).max() < 0.15


@pytest.mark.parametrize("blocks", [{"carry": 3}, {"firmness": 20.0}, {"freedom": 100.0}, {"carry_price": 100.0}])
def test_every_block_changes_the_model(blocks):
    X, y = amounts(300, 1)
    recipes = (family().recipe, replace(family().recipe, **blocks))
    assert len({str(FuzzyRuleRegressor(learner=each).fit(X, 1.3 * y + (X.f > 4) / 2).model_) for each in recipes}) == 2


def test_a_learner_keeps_its_rules_in_a_file_and_a_pickle(tmp_path):
    family().save(tmp_path / "learner.json")
    for copy in (load_learner(tmp_path), pickle.loads(pickle.dumps(family()))):  # noqa: S301
        assert copy == family()
        assert hash(copy) == hash(family())
    assert error(tmp_path / "learner.json") == error(family().recipe) < error("default") / 2
    assert str(family()).endswith(f"The carried rules:\n{family().rules}")
    assert (tmp_path / "learner.json").stat().st_size < 20_000


@pytest.mark.parametrize(
    "damage", [{"conjunction": "minimum"}, {"base": []}, {"rules": [{"conditions": [], "weights": [1, 2]}]}]
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    family().save(file := tmp_path / "learner.json")
    stored = json.loads(file.read_text("utf-8"))
    stored["carried"]["model"] |= damage
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="damaged"):
        load_learner(file)


def test_a_sentence_alone_holds_no_rules_and_says_so(caplog):
    assert error(family().sentence) == error("default")
    assert "a sentence does not hold them" in caplog.text


def test_columns_and_categories_go_by_name():
    X, y = amounts(300, 1)
    X, y = X[X.ward != "rare"], y[X.ward != "rare"]
    test = site(500, 9)[0]

    def shouting(table):
        return table.assign(ward=table.ward.str.upper()).rename(columns=str.upper).iloc[:, ::-1]

    estimator = FuzzyRuleRegressor(learner=replace(family().recipe, freedom=0.0))
    expected = estimator.fit(X, y).predict(test)
    np.testing.assert_allclose(estimator.fit(shouting(X), y).predict(shouting(test)), expected, atol=0.05)
    north, rare, west = (
        estimator.predict(shouting(test.assign(ward=ward))).mean() for ward in ("north", "rare", "west")
    )
    assert rare == pytest.approx(north, abs=0.2)
    assert rare > west + 0.5


def test_a_table_that_lacks_a_column_keeps_the_other_rules(caplog):
    X, y = amounts(100, 1)
    test, score = site(2000, 9)
    alone, carrying = (
        np.mean((FuzzyRuleRegressor(learner=each).fit(X.drop(columns="e"), y).model_.predict(test) - score) ** 2)
        for each in ("default", family())
    )
    assert carrying < alone
    assert "they need 'e', which this table lacks" in caplog.text


def test_another_target_or_other_classes_get_no_carried_rules(caplog):
    X, y = amounts(100, 1)
    fitted = (FuzzyRuleRegressor(learner=each).fit(X, y.rename("days")) for each in ("default", family()))
    assert len({str(each.model_) for each in fitted}) == 1
    assert "not the regression of 'days'" in caplog.text
    known = dataset("two classes", 500, 0)
    learner = with_rules(CARRYING, Plan(DEFAULT).learn(known), known)
    fitted = (FuzzyRuleClassifier(learner=each).fit(X, np.where(y > 0, "up", "down")) for each in ("default", learner))
    assert len({str(each.model_) for each in fitted}) == 1
    assert "for the classes no, yes" in caplog.text


@pytest.mark.parametrize("recipe", [CARRYING, DEFAULT])
def test_guidance_binds_carried_rules(recipe):
    X, y = amounts(300, 1)

    def model(**guidance):
        return FuzzyRuleRegressor(learner=family(recipe), **guidance).fit(X, y).model_

    assert [model(max_conditions=most).n_conditions <= most for most in (0, 1, 4)] == [True] * 3
    assert model(max_conditions=4).n_conditions >= 3
    assert "b" not in model(forbidden="b").used_columns
    assert max(len(rule.conditions) for rule in model(max_rule_length=1).rules) == 1
    against = model(monotonic_cst={"a": -1, "e": 1, "c": 1})
    assert (against.predict(X.assign(a=X.a + 1)) <= against.predict(X) + 1e-9).all()
    assert (against.predict(X.assign(e=X.e + 1, c=X.c + 1)) >= against.predict(X) - 1e-9).all()
    given = model(initial_rules="IF f >= 3 THEN cost +1", max_conditions=3)
    assert (given.rules[0].conditions[0].column, given.n_conditions <= 3) == ("f", True)
    named = model(fuzzy_sets={"e": {"big": [2, 4, None, None]}})
    assert {each.name for rule in named.rules for each in rule.conditions if each.column == "e"} <= {"big"}


def test_rows_that_made_the_rules_get_no_held_out_figure(tmp_path, capsys):
    X, y = amounts(2500, 0)
    family().save(learner := tmp_path / "learner.json")
    new = amounts(400, 1)[0].assign(cost=amounts(400, 1)[1])
    old = X.assign(cost=y).sample(400, random_state=0)
    tables = {
        "new": (new, True),
        "old": (old, False),
        "changed": (old.assign(f=0.5, site="x").drop(columns="f").iloc[:, ::-1], False),
        "edited": (old.assign(f=old["f"].round(1)), False),
        "other units": (old.assign(a=old["a"] * 2.2), False),
        "rounded": (old.assign(a=old["a"].round(1), e=old["e"].round(1)), False),
        "renamed": (old.assign(ward=old["ward"] + " wing"), False),
        "target in cents": (old.assign(cost=old["cost"] * 100), False),
        "new, in other units": (new.assign(a=new["a"] * 10, ward=new["ward"] + " wing"), True),
        "mixed": (pd.concat([old, new[:200]]), False),
        "short": (old.drop(columns="a"), False),
    }
    for name, (table, fair) in tables.items():
        table.to_csv(file := tmp_path / f"{name}.csv", index=False)
        assert not main(["learn", str(file), "--target", "cost", "--learner", str(learner)])
        printed = capsys.readouterr()
        assert ("RMSE" in printed.out, "no held-out figure" in printed.err) == (fair, not fair), name
    with pytest.raises(InputError, match="came from these rows"):
        compare([(X, y)], ["default", learner])
    assert len(compare([amounts(400, 1)], ["default", learner]).by_table) == 2


def carried_from(X, y):
    rows = make_dataset(X, y, "classification")
    return with_rules(CARRYING, Plan(DEFAULT).learn(rows), rows).carried


def test_a_recoded_column_that_no_other_can_stand_in_for_leaves_a_doubt():
    X, score = site(900, 0)
    carried, old = carried_from(X[["a"]], score > 0), X[["a"]][:500]
    assert "'a' seems to have been recoded" in carried.doubt(make_dataset(old * 12, score[:500] > 0, "classification"))


def test_all_the_traces_together_do_not_confirm_one_row():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    y = (X[:, 0] + X[:, 1] > 0).astype(int)
    traces = carried_from(X[:600], y[:600]).traces
    assert sum(each.part for each in traces) == 6
    votes = np.zeros(len(X))
    for each in traces:
        cells = np.column_stack([X[:, [int(name[1:]) for name in each.columns]], y])
        columns = [*map(Column, each.columns), Column("target", "category", ("0", "1"))]
        votes += [each.fingerprint.overlap(row[None], columns)[0] > 0 for row in cells]
    assert 0.6 < roc_auc_score(np.arange(len(X)) < 600, votes) < 0.75


@pytest.mark.parametrize(("rows", "seed", "fresh"), [(2500, 0, False), (400, 1, True)])
def test_rules_are_not_called_found_again_in_the_rows_that_made_them(rows, seed, fresh):
    sure = FuzzyRuleRegressor(family(), resamples=20).fit(*amounts(rows, seed)).model_.resampled
    assert sure.lower
    assert bool(sure.found) == fresh


@pytest.mark.parametrize(("retune", "ends"), [(False, (2, 4)), (True, (5, 7))])
def test_retuned_rules_move_their_ramps_to_the_new_table(retune, ends):
    random = np.random.default_rng(0)
    X, noise = pd.DataFrame({"dose": random.uniform(0, 10, 1000)}), random.normal(0, 0.05, 1000)
    model = FuzzyRuleRegressor(max_conditions=1).fit(X, (X["dose"] - 2).clip(0, 2) - 1 + noise).model_
    recipe = recipe_of(f"addRules carry=1 {'retuneRules' if retune else 'firmness=0 freedom=0'}")
    moved = FuzzyRuleRegressor(with_rules(recipe, model, None)).fit(X, (X["dose"] - 5).clip(0, 2) - 1 + noise).model_
    ramp = moved.rules[0].conditions[0].set
    assert (ramp.start, ramp.end) == pytest.approx(ends, abs=0.15)
