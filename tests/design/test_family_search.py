"""A search over the sites of a family."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleRegressor, InputError, LearnerSearch, compare, load_learner, write_report
from rulewright.cli.main import main
from rulewright.compiled import cancel_flag
from rulewright.data.dataset import make_dataset
from rulewright.design.families.sites import stacked
from rulewright.design.search.loop import Search
from rulewright.learning.additive.pooling import pooled
from rulewright.learning.training import Guidance

QUICK = {"population": 6, "generations": 2, "folds": 2, "options": {"site_rows": 60}}


def sites(count, rows=240, seed=0, *, shared=True):
    """One table. `size` differs by site along with the level, and says nothing within one."""
    rng, parts = np.random.default_rng(seed), []
    for site in range(count):
        X, level = pd.DataFrame(rng.uniform(0, 4, (rows, 6)).round(3), columns=list("abcdef")), rng.normal(0, 1.5)
        a, b, c, d = (X[name] for name in ("abcd" if shared else rng.permutation(list("abcdef"))[:4]))
        signs = np.ones(3) if shared else rng.choice([-1, 1], 3)
        score = signs @ [0.5 * (a - 2), -0.5 * (b - 2), 1.0 * (c > 2) * (d > 2)]
        noise = rng.normal(0, 0.7, rows)
        parts.append(X.assign(size=level + rng.normal(0, 0.3, rows), site=f"s{site}", cost=level + score + noise))
    return pd.concat(parts, ignore_index=True)


def pair(table, *without):
    return table.drop(columns=["cost", *without]), table["cost"]


def searched(table, **more):
    return LearnerSearch(table_by="site", **QUICK | more).fit([pair(table)])


@cache
def four_sites():
    return searched(sites(4))


def trials_of(table, **roles):
    dataset = make_dataset(*pair(table, "site"), "regression", sites=table["site"], **roles)
    return Search({"all": dataset}).trials


def test_the_learner_pays_on_a_new_site_and_the_verdict_says_so():
    search, new = four_sites(), sites(1, 2060, seed=5)
    (X, y), (unseen, truth) = pair(new[:60], "site"), pair(new[60:], "site")
    ours, usual = (
        np.mean((FuzzyRuleRegressor(each).fit(X, y).predict(unseen) - truth) ** 2)
        for each in (search.best_learner_, "default")
    )
    assert ours - 0.7**2 < (usual - 0.7**2) / 2  # Beyond the noise.
    assert search.verdict_.startswith("Evolving paid")
    assert "learning from 60 rows" in search.verdict_
    assert "stacked" in search.verdict_
    assert search.run_.verdict.sites == 0
    assert list(search.scores_["table"]) == ["s0", "s1", "s2", "s3"]


def rules_of(table):
    rows = make_dataset(*pair(table, "site"), "regression")
    return pooled(rows, pd.factorize(table["site"])[0], Guidance(), 0, cancel_flag())


@pytest.mark.parametrize("count", [8, 80])
def test_the_rules_are_what_holds_within_a_site(count):
    table = sites(count, 2400 // count)
    assert rules_of(table).model.importances(table)["size"] < 0.03
    assert FuzzyRuleRegressor().fit(*pair(table, "site")).model_.importances(table)["size"] > 0.3


def test_the_spreads_are_those_of_the_sites():
    table = sites(16, 300).drop(columns="size")
    table["cost"] += table["site"].map({f"s{n}": n % 2 for n in range(16)}) * table["a"]  # Only `a` differs.
    carried = rules_of(table)
    assert carried.spreads.shift == pytest.approx(table.groupby("site")["cost"].mean().std(), rel=0.25)
    shares = {
        tuple(each.column for each in rule.conditions): spread / abs(rule.weights[0])
        for rule, spread in sorted(
            zip(carried.model.rules, carried.spreads.weights, strict=True), key=lambda each: abs(each[0].weights[0])
        )
    }
    assert shares["a",] > 1.5 * shares["b",]


@pytest.mark.parametrize("count", [3, 9])
def test_no_site_meets_its_own_rows_in_its_rules_and_the_search_never_sees_the_verdicts(count):
    table = sites(count, 90)
    trials = trials_of(table)

    def rows(values):
        return set(map(bytes, values))

    def tested(purpose):
        return set().union(*(rows(t.dataset.values[test]) for t in trials.tables[purpose] for _, test in t.folds))

    seen = set().union(*(rows(each.dataset.values) for each in trials.tables["search"]))
    for purpose in ("search", "verdict"):
        for site, pool in zip(trials.tables[purpose], trials.pool_of[purpose], strict=True):
            assert site.name not in set(table["site"][trials.pools[pool]])
            seen |= rows(trials.rows.values[trials.pools[pool]]) if purpose == "search" else set()
    assert tested("verdict")
    assert not seen & tested("verdict")
    assert tested("fresh") == tested("verdict")
    assert trials.pool_of["fresh"] == trials.pool_of["verdict"]
    names = [{each.name for each in trials.tables[purpose]} for purpose in ("search", "verdict")]
    assert (len(names[0] & names[1]), len(names[1])) == ((3, 3) if count == 3 else (0, 2))
    assert len(trials.pools[0]) == len(table)


def test_a_pool_has_no_group_of_its_site_and_nothing_from_after_its_tests():
    table = sites(4, 200)
    patients, days = np.random.default_rng(0).integers(600, size=800), np.arange(800)
    trials = trials_of(table, groups=patients)
    for site, pool in zip(trials.tables["search"], trials.pool_of["search"], strict=True):
        assert not set(patients[table["site"] == site.name]) & set(patients[trials.pools[pool]])
    trials = trials_of(table, time=days)
    assert [each.name for each in trials.tables["search"]] == ["s1", "s2", "s3"]
    for site, pool in zip(trials.tables["search"], trials.pool_of["search"], strict=True):
        assert days[trials.pools[pool]].max() < days[table["site"] == site.name].min()


@pytest.mark.parametrize("seed", range(2))
def test_unrelated_sites_and_noise_get_default(seed):
    table = sites(4, seed=seed, shared=False)
    noise = table.assign(cost=np.random.default_rng(seed).normal(size=len(table)))
    for each in (table, noise):
        search = searched(each)
        assert search.verdict_.startswith("Evolving did not pay")
        assert search.best_learner_.rules is None


def test_files_with_the_same_columns_are_a_family_however_they_list_them():
    table = sites(3).assign(ward=lambda t: np.where(t.a > 2, "high", np.where(t.site == "s0", "first", "other")))
    tables = {name: pair(part, "site") for name, part in table.groupby("site")}
    tables["s1"] = tables["s1"][0].iloc[:, ::-1].rename(columns=str.upper), tables["s1"][1]
    rows, names = stacked({name: make_dataset(*each, "regression") for name, each in tables.items()})
    assert names == ["s0", "s1", "s2"]
    np.testing.assert_array_equal(rows.values[:, 0], table["a"])
    assert list(np.array(rows.schema.columns[-1].categories)[rows.values[:, -1].astype(int)]) == list(table["ward"])
    new = pair(sites(1, seed=3).assign(ward="other"), "site")
    search = LearnerSearch(**QUICK).fit(tables, test=[new])
    assert search.best_learner_.rules
    assert (search.run_.verdict.on_test_tables, search.run_.verdict.sites) == (True, 1)
    assert len(compare([new], [search.best_learner_]).by_table) == 1
    with pytest.raises(InputError, match="came from these rows"):
        compare([tables["s1"]], [search.best_learner_])


def test_tables_that_differ_are_searched_as_before_unless_told_to_carry():
    one, other = pair(sites(1), "site"), pair(sites(1, seed=1), "site", "f")
    assert not Search(
        {"one": make_dataset(*one, "regression"), "two": make_dataset(*other, "regression")}
    ).settings.carry
    with pytest.raises(InputError, match="has the column 'f'"):
        LearnerSearch(options={"carry": True}).fit([one, other])
    plain = searched(sites(2), options={"carry": False, "invent": False}, generations=1)
    assert [each.name for each in plain.run_.tables] == ["s0", "s1"]
    assert not any(each.rules for each in plain.front_["learner"])


@pytest.mark.parametrize(
    ("table", "by", "message"),
    [(sites(1), "site", "two sites or more"), (sites(9, 5), "site", "30 rows"), (sites(2), "sight", "Did you mean")],
)
def test_what_is_no_family_is_refused(table, by, message):
    with pytest.raises(InputError, match=message):
        LearnerSearch(table_by=by).fit([pair(table)])


@pytest.mark.parametrize("outcome", ["two", "three", "grades", "counts", "median", "survival"])
def test_every_objective_carries_rules(outcome):
    table, rng = sites(3, 400), np.random.default_rng(0)
    X, score = table.drop(columns="cost"), table["cost"] - 0.8 * table.groupby("site")["cost"].transform("mean")
    classes = np.digitize(score, [-0.4, 0.8])
    times = np.rec.fromarrays([rng.random(len(X)) < 0.8, rng.exponential(np.exp(-score))])
    y, task, more = {
        "two": (score > 0, None, {}),
        "three": (classes, "classification", {}),
        "grades": (classes, "ordinal", {}),
        "counts": (rng.poisson(np.exp(score / 2)), "regression", {"exposure": [np.ones(len(X))]}),
        "median": (score, None, {}),
        "survival": (times, "survival", {}),
    }[outcome]
    options = {"site_rows": 60, "loss": "absolute_error" if outcome == "median" else "auto"}
    search = LearnerSearch(table_by="site", task=task, **QUICK | {"generations": 1, "options": options})
    assert search.fit([(X, y)], **more).run_.verdict.paid
    assert {"a", "b"} <= set(search.best_learner_.rules.used_columns)


def test_a_limit_on_conditions_holds_for_every_model():
    assert searched(sites(3), max_conditions=2, generations=1).front_["conditions"].max() <= 2


def test_one_result_whatever_the_workers_and_the_sittings(tmp_path):
    searched(sites(4), generations=1, n_jobs=1, run_dir=tmp_path)
    assert searched(sites(4), n_jobs=2, run_dir=tmp_path).run_ == four_sites().run_
    assert load_learner(tmp_path) == four_sites().best_learner_
    with pytest.raises(InputError, match="other data"):
        searched(sites(4).assign(site=np.arange(960) % 4), run_dir=tmp_path)


def test_groups_that_span_all_the_sites_are_named_as_the_obstacle():
    with pytest.raises(InputError, match="groups that the other sites lack"):
        trials_of(sites(4), groups=np.arange(960) % 20)


def test_a_cluster_gives_the_same_run():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert searched(sites(4), scheduler=client).run_ == four_sites().run_


def test_the_command_takes_one_file_and_stores_no_rows(tmp_path, capsys):
    table, run = sites(4), tmp_path / "run"
    table.to_csv(file := tmp_path / "all.csv", index=False)
    command = ["evolve", str(file), "--target", "cost", "--table-by", "site", "--site-rows", "60", "-o", str(run)]
    assert not main([*command, "--generations", "1", "--population", "6"])
    printed = capsys.readouterr()
    assert "'site' (--table-by)" in printed.err
    assert f"for each site:\n{load_learner(run).rules}" in printed.out
    assert "site" not in load_learner(run).rules.schema.positions
    for file in run.glob("front/*.json"):
        stored = json.loads(file.read_text("utf-8"))
        assert ("carried" in stored) == ("carry=" in stored["sentence"])
    stored = "".join(file.read_text("utf-8") for file in run.rglob("*.json"))
    assert not any(f"{value:.7f}"[:-1] in stored for value in [*table["cost"], *table["size"]])
    sites(1, 150, seed=5).to_csv(file, index=False)
    assert not main(["learn", str(file), "--target", "cost", "--learner", str(run)])
    ours, carried = map(
        int, re.search(r"Of these (\d+) rules, the learner carried (\d+)", capsys.readouterr().err).groups()
    )
    assert 3 <= carried <= min(ours, load_learner(run).rules.n_rules)
    write_report(run, tmp_path / "report.html")
    assert "The rules that it carries" in (tmp_path / "report.html").read_text("utf-8")
