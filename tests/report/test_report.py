import os
import re
import subprocess
from html import escape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from msgspec.structs import replace

from rulewright import FuzzyRuleClassifier, InputError, LearnerSearch, export_model, score
from rulewright.design.sentences import pseudocode
from rulewright.evaluation.scoring import training_overlap
from rulewright.export import plots
from rulewright.model.fingerprint import fingerprint
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from rulewright.report.writing import write_report
from tests.evaluation.test_score_sheet import loans
from tests.export.engines import program
from tests.model.random_models import random_combiner, random_rows, random_rule_model
from tests.model.test_bands import ECHO, skewed

MARKUP = ("<b>", "<script>x</script>", "$\\nope$", "größe 大", "it's", 'x AND "y"')
MODEL = parse_model(f"y: {METHODS['add']}\nalways THEN no +1\nIF x is high (0 -> 2) THEN yes +2")
ROWS, TRUTH = pd.DataFrame({"x": [0.0, 0.0, 2.0, 2.0, 2.0]}), ["no", "yes", "yes", "yes", None]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.words = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.words.append(data)


def page_of(folder, subject, *data):
    write_report(subject, folder / "report.html", *data)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_the_figures_on_a_hand_worked_page(tmp_path):
    text = page_of(tmp_path, MODEL, ROWS, TRUTH).text
    log_loss = -(3 * np.log(np.e / (1 + np.e)) + np.log(1 / (1 + np.e))) / 4
    assert (
        f"4 rows scored 75.0% accuracy (largest class: 75.0%) 83.3% balanced accuracy {log_loss:.4f} log loss" in text
    )
    assert "x is high (0 → 2) yes +2 60% 100% all rows: 75% -58" in text  # 2 × 20 / log 2 points.
    assert "50.0% flagged at a threshold of 50% 66.7% of y = yes found 100.0% of flags are right (base rate: 75" in text


def test_the_plots_draw_the_model():
    (curve,) = plots.plot_sets(MODEL, ROWS, TRUTH).axes[0].lines
    np.testing.assert_allclose(curve.get_ydata(), np.clip(curve.get_xdata() / 2, 0, 1))
    counts = {text.get_position(): text.get_text() for text in plots.plot_confusion(MODEL, ROWS, TRUTH).axes[0].texts}
    assert counts == {(0.5, 0.5): "1", (0.5, 1.5): "1", (1.5, 1.5): "2"}
    assert plots.plot_calibration(MODEL, ROWS, TRUTH).axes[0].lines[1].get_ydata().tolist() == [0.5, 1]
    with pytest.raises(InputError, match="predicts a number"):
        plots.plot_residuals(MODEL, ROWS, TRUTH)


@pytest.mark.parametrize(
    ("trained", "shown", "verdict"),
    [
        (slice(0, 500), slice(499, None, -1), "These rows were trained on."),
        (slice(0, 500), slice(500, 900), "These rows were not trained on."),
        (slice(0, 9000), slice(0, 3000), "These rows were trained on."),
        (slice(0, 9000), slice(1, 11), "This is not the training table."),
    ],
)
def test_training_rows_are_recognised(trained, shown, verdict):
    values = np.random.default_rng(0).normal(size=(9000, 1))
    model = replace(MODEL, trained_on=fingerprint(values[trained]))
    assert training_overlap(model, pd.DataFrame({"x": values[shown, 0]})).verdict == verdict
    assert training_overlap(MODEL, ROWS).verdict == "These rows may have been trained on."


def test_rows_that_are_alike_by_chance_are_not_said_to_be_trained_on():
    values = np.random.default_rng(0).integers(300, size=(4000, 1)).astype(float)
    model = replace(MODEL, trained_on=fingerprint(values[:2000]))
    assert "alike" in training_overlap(model, pd.DataFrame({"x": values[2000:, 0]})).reason
    assert training_overlap(model, pd.DataFrame({"x": values[:2000, 0]})).verdict == "These rows were trained on."


def test_a_partial_overlap_is_estimated_and_no_single_row_is_betrayed():
    values = np.random.default_rng(0).normal(size=(40_000, 1))
    model = replace(MODEL, trained_on=fingerprint(values[:10_000]))
    verdict = training_overlap(model, pd.DataFrame({"x": values[:, 0]})).verdict
    assert verdict in {f"About {share}% of these rows were trained on." for share in range(22, 29)}
    agrees = np.array([model.trained_on.overlap(row[None])[0] > 0 for row in values[9_500:10_500]])
    assert agrees[:500].mean() < 0.75 and agrees[500:].mean() > 0.45


@pytest.mark.parametrize(
    ("model", "with_rows"),
    [
        (random_rule_model(1, "regression", names=MARKUP, n_rules=12), True),
        (random_rule_model(1, "stretching", names=MARKUP, n_rules=12), False),
        (random_rule_model(1, "add", names=MARKUP, n_rules=0), True),
        (random_combiner(1, "auto", names=MARKUP), True),
        (random_combiner(0, "gradient", names=MARKUP), True),
        (random_combiner(2, "profess", names=MARKUP), False),
    ],
    ids=["regression", "no table", "no rules", "auto", "gradient", "profess without a table"],
)
def test_every_kind_of_page_keeps_names_as_text(model, with_rows, tmp_path):
    rows = random_rows(model, 0)
    page = page_of(tmp_path, model, *((rows, model.predict(rows)) if with_rows else ()))
    assert not {"b", "i", "script"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    names = model.used_columns if hasattr(model, "inference") else model.positions
    assert all(name in page.text for name in [model.schema.target, *names])
    assert "svg" in page.tags


def test_a_run(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 3))
    search = LearnerSearch(grammar="agge", population=6, generations=2, folds=2, run_dir=tmp_path / "run")
    page = page_of(tmp_path, search.fit([(rows, rows[:, 0] > 0)]).run_dir)
    assert " ".join(pseudocode(search.best_learner_.recipe).split()) in page.text
    assert page.tags.count("figure") == 4


def browsed(path, *more):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom window-size=1100,5000 user-data-dir=profile"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [program("chromium"), *(f"--{flag}" for flag in (*flags.split(), *more)), path.as_uri()]
    return subprocess.run(command, cwd=path.parent, capture_output=True, check=True, timeout=120).stdout.decode()


def test_a_browser_draws_the_page_and_runs_nothing(tmp_path):
    model = random_rule_model(1, "add", names=MARKUP, n_rules=12)
    rows = random_rows(model, 0)
    write_report(model, tmp_path / "report.html", rows, model.predict(rows))
    page = Page(browsed(tmp_path / "report.html", "screenshot=page.png"))
    assert not {"b", "i", "script"} & set(page.tags)
    assert all(name in page.text for name in model.used_columns)
    pixels = imread(tmp_path / "page.png")[..., :3]
    assert (np.ptp(pixels, axis=2) > 0.2).mean() > 0.01  # The coloured bars and histograms.


@pytest.fixture(scope="module")
def signed_off(tmp_path_factory):
    fitted, (rows, target) = FuzzyRuleClassifier(resamples=20).fit(*loans(900, 0)), loans(500, 1)
    write_report(fitted, path := tmp_path_factory.mktemp("page") / "report.html", rows, target, by=rows["job"])
    return fitted, rows, target, path


def test_the_approvers_page_agrees_with_the_other_outputs(signed_off):
    fitted, rows, target, path = signed_off
    text, first = Page(path.read_text(encoding="utf-8")).text, fitted.resampled_.loc[1]
    assert f"{first['lower']:g} to {first['upper']:g} {first['found']:.0%}" in text
    cooks = score(fitted, rows, target, by=rows["job"]).metrics.loc["cook", "auc"]
    assert "cook {rows:.0f} {value:.3f} {lower:.3f} to {upper:.3f}".format(**cooks) in text
    card = export_model(fitted, "scorecard")
    assert f"{re.search(r'start +(.+)', card)[1]} 1 rate" in text and re.search(r"below .+ points", card)[0] in text
    bands = re.findall(r"(?:under \d+|\d+ to \d+|from \d+) (?:over|up to|\S+ to) \S+% (\d+)", text)
    assert sum(map(int, bands)) == 500
    row, reason, factor = re.search(r"the largest first (\d+) \S+ for \S+ = bad (\w+) × (\S+)", text).groups()
    reasons = fitted.model_.reasons(rows).loc[int(row) - 1]
    assert (reason, float(factor)) == (reasons["reason_1"], pytest.approx(np.exp(reasons[f"share: {reason}"]), 0.01))


def test_the_page_says_how_often_bounds_hold(tmp_path):
    (old, truths), (rows, target) = skewed(2000, 0), skewed(500, 1)
    model = ECHO.with_intervals(truths, old["x"])
    held = pd.Series(target).between(*model.predict_interval(rows).T).mean()
    assert f"Here they hold for {held:.1%}." in page_of(tmp_path, model, rows, target).text
    assert "90% bounds" in page_of(tmp_path, model).text


def test_on_a_phone_nothing_scrolls_sideways_and_plots_keep_their_size(signed_off, tmp_path):
    measure = (
        "const all = [...this.contentDocument.querySelectorAll('html, .scroll, figure')];"
        "const plots = all.filter(each => each.tagName == 'FIGURE').map(each => each.querySelector('svg'));"
        "document.title = [Math.max(...all.map(each => each.scrollWidth - each.clientWidth)),"
        " Math.min(...plots.map(each => each.clientWidth / each.viewBox.baseVal.width))]"
    )
    page = escape(signed_off[-1].read_text(encoding="utf-8"))
    (path := tmp_path / "phone.html").write_text(
        f'<meta charset="utf-8"><iframe width="375" srcdoc="{page}" onload="{escape(measure)}"></iframe>', "utf-8"
    )
    overflow, scale = map(float, re.search(r"<title>([\d.]+),([\d.]+)</title>", browsed(path)).groups())
    assert overflow == 0 and scale > 1.1  # Pixels for each point, so that labels are 10 pixels high.


def test_a_page_does_not_replace_what_it_is_about(tmp_path):
    MODEL.save(saved := tmp_path / "model.json")
    before = saved.read_bytes()
    for subject in (saved, tmp_path):
        with pytest.raises(InputError, match="would overwrite"):
            write_report(subject, saved)
    assert saved.read_bytes() == before
