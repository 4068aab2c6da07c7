"""The effect curves and the ROC curve, by the lines that they draw."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rulewright import FuzzyRuleClassifier, write_report
from rulewright.export.plots import plot_effects, plot_roc
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.export.test_outcomes import GRADES, HAZARD


def test_an_effect_holds_the_other_columns_typical_and_the_dots_do_not():
    model = parse_model(f"y: {METHODS['regression']}\nIF x is high (0 -> 10) THEN y +10\nIF kind is big THEN y +4")
    rows = pd.DataFrame({"x": np.arange(100) / 10, "kind": np.repeat(["small", "big"], 50)})
    of_x, of_kind = plot_effects(model, rows, model.predict(rows) + 1).axes
    curve, predicted, observed = of_x.lines
    np.testing.assert_allclose(curve.get_ydata(), curve.get_xdata() + 2)
    np.testing.assert_allclose(observed.get_ydata(), predicted.get_ydata() + 1)
    assert [label.get_text() for label in of_kind.get_xticklabels()] == ["big", "(other)"]
    np.testing.assert_allclose(
        [line.get_ydata() for line in of_kind.lines], [[8.95, 4.95], [11.45, 2.45], [12.45, 3.45]]
    )


def drawn(text, rows, target):
    """The one panel's label, and its effect, predictions and observations."""
    (axes,) = plot_effects(parse_model(text), pd.DataFrame(rows), target).axes
    return axes.get_ylabel(), [line.get_ydata() for line in axes.lines]


def test_grades_show_their_mean_without_any_that_is_unknown():
    target = ["none", "some", "unheard of", "much", "much"]
    label, lines = drawn(GRADES.replace("x >= 1", "x is big"), {"x": ["small"] * 3 + ["big"] * 2}, target)
    assert label == "Mean grade"
    np.testing.assert_allclose(lines, [[1.25, 0.75], [1.25, 0.75], [2, 0.5]])


def test_more_classes_show_the_one_that_moves_most():
    text = f"y: {METHODS['add']}\nIF x is big THEN c +{np.log(2)}\nclasses a, b, c"
    label, lines = drawn(text, {"x": ["small"] * 2 + ["big"] * 2}, list("accc"))
    assert label == "Share that is c"
    np.testing.assert_allclose(lines, [[1 / 2, 1 / 3], [1 / 2, 1 / 3], [1, 0.5]])


def test_an_observed_hazard_ratio_is_events_over_those_that_the_baseline_expects():
    # The baseline ends at 20, so the last death comes too late to count.
    rows = {"x": ["big", "big", "small", "small"], "died": [1, 1, 1, 1]}
    _, lines = drawn(HAZARD.replace("x >= 1", "x is big"), rows, [5, 10, 20, 30])
    np.testing.assert_allclose(lines, [[2, 1], [2, 1], [-2 / np.log(0.9 * 0.81), -1 / np.log(0.5 * 0.5)]])


def test_the_roc_curve_encloses_the_auc_and_the_page_shows_drift(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"rate": rng.uniform(3, 25, 600)})
    target = np.where(rows["rate"] / 5 + rng.logistic(size=600) > 4, "bad", "good")
    fitted = FuzzyRuleClassifier().fit(rows, target)
    alarms, found = plot_roc(fitted, rows, target).axes[0].lines[1].get_data()
    area = np.diff(alarms) @ (found[1:] + found[:-1]) / 2
    assert area == pytest.approx(roc_auc_score(target == "bad", fitted.predict_proba(rows)[:, 0]))
    write_report(fitted, tmp_path / "page.html", rows / 100, target)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("calibration slope", "What each column does", ">large<", "Rule 1 covered"))
