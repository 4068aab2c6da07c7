"""`score`, against scikit-learn and SciPy, and its intervals against simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from rulewright import (
    FuzzyCombinerRegressor,
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    FuzzyRuleSurvival,
    InputError,
    score,
)
from rulewright.evaluation.drift import stability_index


def loans(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"rate": rng.uniform(3, 25, count), "job": rng.choice(["clerk", "cook", "nurse"], count)})
    totals = rows["rate"] / 5 + (rows["job"] == "cook") - 4
    return rows, pd.Series(np.where(totals + rng.logistic(size=count) > 0, "bad", "good"))


@pytest.fixture(scope="module")
def model():
    return FuzzyRuleClassifier().fit(*loans(900, 0)).model_


def test_figures_by_group_and_with_weights_are_those_of_other_libraries(model):
    rows, target = loans(1500, 1)
    target[:50], weights = None, np.random.default_rng(0).integers(0, 4, 1500)
    found = score(model, rows, target, by=rows["job"], sample_weight=weights).metrics.loc["cook", "value"]
    repeated = np.repeat(np.arange(1500), weights * ((rows["job"] == "cook") & target.notna()))
    bad, risks = (target == "bad").to_numpy()[repeated], model.predict_proba(rows)[repeated, 0]
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(np.log(risks / (1 - risks))[:, None], bad).coef_[0, 0]
    expected = {
        "auc": metrics.roc_auc_score(bad, risks),
        "f1": metrics.f1_score(bad, risks > 0.5),
        "ks": ks_2samp(risks[bad], risks[~bad]).statistic,
        "calibration_slope": slope,
        "observed_over_expected": bad.sum() / risks.sum(),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)


def test_a_weighted_models_own_table_has_not_drifted():
    rows, target = loans(900, 0)
    weighted = FuzzyRuleClassifier(class_weight={"bad": 20}).fit(rows, target, np.where(rows["job"] == "cook", 9, 1))
    coverage = score(weighted, rows).coverage
    assert len(coverage) and coverage["coverage_then"].tolist() == pytest.approx(coverage["coverage_now"], abs=0.006)


def test_intervals_cover_the_figures_of_the_population(model):
    rows, target = loans(60_000, 2)
    figures = score(model, rows, target, by=np.arange(60_000) % 120).metrics.dropna()
    samples = figures.drop("(all)", level="group").join(figures.loc["(all)", "value"].rename("truth"))
    covered = samples["truth"].between(samples["lower"], samples["upper"]).groupby("metric").mean()
    assert len(covered) == 9
    assert covered.between(0.88, 0.995).all(), covered
    balanced = samples.xs("balanced_accuracy", level="metric")
    assert (balanced["upper"] - balanced["lower"]).mean() == pytest.approx(2 * 1.96 * balanced["value"].std(), rel=0.12)


def test_a_group_of_one_class_or_one_row_has_no_ranking(model):
    rows, target = loans(200, 3)
    sheet = score(model, rows, target, by=["lone", *target[1:]])
    assert sheet.metrics["value"].unstack()[["auc", "ks", "calibration_slope"]].drop("(all)").isna().all(axis=None)
    assert "lone: 1 row" in str(sheet)


def test_the_stability_index_by_hand():
    assert stability_index(np.array([0.5, 0.5]), np.array([0.8, 0.2])) == pytest.approx(0.3 * np.log(1.6 / 0.4))


@pytest.mark.parametrize("count", [30, 200, 5000])
def test_drift_is_flagged_when_a_rate_arrives_as_a_fraction_and_not_on_like_rows(model, count):
    for seed in range(10, 20):
        rows, _ = loans(count, seed)
        sheet = score(model, rows)
        assert {*sheet.drift["drift"], *sheet.coverage["drift"]} == {"none"}
    sheet = score(model, rows.assign(rate=rows["rate"] / 100))
    assert sheet.drift["drift"].to_dict() == {"(score)": "large", "rate": "large", "job": "none"}
    assert "large" in set(sheet.coverage["drift"])
    assert score(model, rows.assign(job=None)).drift["drift"]["job"] == "large"


def test_counts_and_times_are_scored_by_their_own_metrics():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(600), "years": rng.uniform(0.2, 3, 600)})
    claims = rng.poisson(rows["years"] * np.exp(rows["x"]))
    rates = FuzzyRuleRegressor(loss="poisson").fit(rows[["x"]], claims, exposure=rows["years"])
    figures = score(rates, rows, claims).metrics.loc["(all)", "value"]
    assert figures["observed_over_expected"] == pytest.approx(claims.sum() / (rates.predict(rows) @ rows["years"]))
    assert "deviance" in figures
    times = np.rec.fromarrays([rng.random(600) < 0.8, rng.exponential(np.exp(-3 * rows["x"]))], names="event,time")
    lasting = FuzzyRuleSurvival().fit(rows[["x"]], times)
    concordance = score(lasting, rows, times).metrics.loc["(all)", "concordance"]
    assert concordance["lower"] < concordance["value"] == pytest.approx(lasting.score(rows, times))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": np.arange(300)}, "at most 200"),
        ({"sample_weight": [-1] * 300}, "not negative"),
        ({"metric": "mae"}, "not a"),
    ],
)
def test_mistakes(model, options, message):
    with pytest.raises(InputError, match=message):
        score(model, *loans(300, 0), **options)


def test_the_intervals_of_a_weak_model_of_a_number_are_as_wide_as_its_scores_vary():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(40_000)})
    target = 10 + rows["x"] + rng.normal(0, 1, 40_000)
    model = FuzzyRuleRegressor().fit(rows[:1000], target[:1000])
    figures = score(model, rows, target, by=np.arange(40_000) % 100).metrics.dropna().drop("(all)", level="group")
    widths = (figures["upper"] - figures["lower"]).groupby("metric").mean()
    np.testing.assert_allclose(widths, 2 * 1.96 * figures["value"].groupby("metric").std(), rtol=0.2)


def forecasts(count, seed, level=100):
    rng = np.random.default_rng(seed)
    truth = level * rng.lognormal(0, 0.3, count)
    return pd.DataFrame({name: truth * rng.normal(1, 0.1, count) for name in "abcdefg"}), truth


def test_a_combiner_names_the_model_that_changed_and_none_for_a_new_season():
    combiner = FuzzyCombinerRegressor().fit(*forecasts(600, 0))
    rows, truth = forecasts(400, 1)

    def flagged(rows):
        return set(score(combiner, rows).drift.query("drift == 'large'").index)

    assert set(score(combiner, rows).drift["drift"]) == {"none"}
    assert flagged(forecasts(400, 1, level=300)[0]) == {"(score)"}
    assert flagged(rows.assign(c=rows["c"] / 1000)) == {"c"}
    assert flagged(rows.assign(d=np.nan)) == {"d"}
    for week in range(0, 100, 10):
        assert flagged(rows.assign(c=rows["c"] / 1000)[week : week + 10]) == {"c"}
    errors = [metrics.mean_absolute_error(truth, each) for each in (combiner.predict(rows), rows.median(axis=1))]
    ratio = score(combiner, rows, truth).metrics.loc["(all)", "mae_over_median"]
    assert ratio["lower"] < ratio["value"] == pytest.approx(errors[0] / errors[1])


def test_quantiles_in_long_form_are_scored_by_the_pinball_loss_of_what_is_sent():
    rows, truth = forecasts(100, 2)
    lines = rows.assign(observation=truth).reset_index(names="task").melt(["task", "observation"], var_name="model_id")
    lines = pd.concat([lines.assign(quantile=q, value=lines["value"] * (0.9 + q / 5)) for q in (0.1, 0.5, 0.9)])
    combiner = FuzzyCombinerRegressor().fit(
        lines.drop(columns="observation"), pd.DataFrame({"task": range(100), "observation": truth})
    )
    sent = combiner.predict(lines).query("quantile == 0.9")
    figures = score(combiner, lines, lines["observation"], by=lines["quantile"]).metrics.loc["0.9", "value"]
    assert figures["pinball"] == pytest.approx(metrics.mean_pinball_loss(truth, sent["value"], alpha=0.9))
    assert figures["at_or_below"] == pytest.approx(np.mean(truth <= sent["value"]))


def test_intervals_for_many_classes_are_as_wide_as_the_scores_vary():
    rng = np.random.default_rng(0)
    target = rng.choice(3, 40_000, p=[0.6, 0.3, 0.1])
    rows = pd.DataFrame({"x": np.array([0, 0.7, 3])[target] + rng.normal(size=40_000)})
    model = FuzzyRuleClassifier().fit(rows[:1000], target[:1000])
    sheet = score(model, rows, target, by=np.arange(40_000) % 150, metric=["auc", "balanced_accuracy"])
    figures = sheet.metrics.drop("(all)", level="group")
    widths = (figures["upper"] - figures["lower"]).groupby("metric").mean()
    np.testing.assert_allclose(widths, 2 * 1.96 * figures["value"].groupby("metric").std(), rtol=0.15)


def test_a_combiner_knows_its_training_rows_though_a_column_holds_categories():
    rows, truth = forecasts(200, 3)
    rows["place"] = np.resize(["west", "east"], 200)
    combiner = FuzzyCombinerRegressor(context=["place"]).fit(rows, truth)
    assert score(combiner, rows, truth).overlap.startswith("These rows were trained on.")
