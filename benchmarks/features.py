"""Every feature through Python and through the command line, on small and large inputs, beside the fastest peer.

All times are wall-clock, with every core open to both sides. A command's time includes starting Python and reading
its files. Peers beyond scikit-learn and pandas take part if installed: lightgbm, polars.
"""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_validate

import rulewright as rw
from benchmarks.common import argument_parser, best_time, duration, print_table, run_command, split_target
from benchmarks.generated import local_experts, mixed_table
from rulewright.combining.pool.pools import quick_pool
from rulewright.export.formats import export_model
from rulewright.report.writing import write_report

SIZES = {"small": (500, 8), "large": (100_000, 20)}


class Case(NamedTuple):
    feature: str
    python: Callable
    command: Sequence = ()
    peers: dict[str, Callable] | None = None


def installed(package):
    return importlib.import_module(package) if importlib.util.find_spec(package) else None


def boosters(kind):
    models = {"HistGradientBoosting": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)}
    if lightgbm := installed("lightgbm"):
        models["LightGBM"] = getattr(lightgbm, f"LGBM{kind}")(verbose=-1)
    return models


def calls(models, method, *arguments):
    return {name: partial(getattr(model, method), *arguments) for name, model in models.items()}


def saved(table, path):
    table.to_csv(path, index=False)
    return (path, *split_target(table))


def learning_cases(folder, shape):
    path, X, y = saved(mixed_table(*shape), folder / "classes.csv")
    readers = {name: partial(module.read_csv, path) for name in ("pandas", "polars") if (module := installed(name))}
    yield Case("read a CSV", partial(rw.read_table, path), peers=readers)
    peers = calls(boosters("Classifier"), "fit", X, y)
    for learner in ("default", "furia", "ripper"):
        fit = partial(rw.FuzzyRuleClassifier(learner).fit, X, y)
        yield Case(f"learn, {learner}", fit, ["learn", path, "--learner", learner, "--no-validate"], peers)

    compare = partial(rw.compare, [(X, y)], ["default", "compact"])

    def twice(model):
        return [cross_validate(model, X, y) for _ in range(2)]

    peers = {name: partial(twice, model) for name, model in boosters("Classifier").items()}
    yield Case("compare two learners", compare, ["compare", path, "--learner=default", "--learner=compact"], peers)
    search = rw.LearnerSearch(population=20, generations=3)
    command = ["evolve", path, "--population", 20, "--generations", 3, "-o", folder / "run"]
    yield Case("evolve, 20 x 3", partial(search.fit, [(X, y)]), command)
    path, X, y = saved(mixed_table(*shape, classes=False), folder / "numbers.csv")
    peers = calls(boosters("Regressor"), "fit", X, y)
    yield Case("learn, regression", partial(rw.FuzzyRuleRegressor().fit, X, y), ["learn", path, "--no-validate"], peers)
    stack = ensemble.StackingRegressor(list(quick_pool(False, len(y) * 4 // 5, 0).items()), n_jobs=-1)
    peers = {"StackingRegressor, same pool but for our rules": partial(stack.fit, X, y)}
    yield Case("ensemble, quick pool", partial(rw.FuzzyEnsembleRegressor().fit, X, y), peers=peers)


def model_cases(folder, shape):
    path, X, y = saved(mixed_table(*shape), folder / "classes.csv")
    fitted, file, out = rw.FuzzyRuleClassifier().fit(X, y), folder / "model.json", folder / "out"
    model, peers = fitted.model_, {name: peer.fit(X, y) for name, peer in boosters("Classifier").items()}
    yield Case("save and load", lambda: (model.save(file), rw.load(file)))
    command = ["predict", file, path, "-o", folder / "out.csv"]
    yield Case("predict", partial(fitted.predict_proba, X), command, calls(peers, "predict_proba", X))
    yield Case("predict one row of a frame", partial(fitted.predict, X[:1]), peers=calls(peers, "predict", X[:1]))
    numbers = X.select_dtypes("number").to_numpy()
    plain = {name: clone(peer).fit(numbers, y) for name, peer in peers.items()}
    predict = partial(clone(fitted).fit(numbers, y).predict, numbers[:1])
    yield Case("predict one row of an array", predict, peers=calls(plain, "predict", numbers[:1]))
    shapley = {"LightGBM": partial(peers["LightGBM"].predict, X, pred_contrib=True)} if "LightGBM" in peers else None
    yield Case("explain every row", partial(model.explain, X), peers=shapley)
    yield Case("explain one row", partial(model.explain, X[:1]), ["explain", file, path, "--row", 1])
    for form in ("text", "sql", "python", "onnx", "fll"):
        exported = file
        if form == "fll":  # FLL has no categories and no gaps.
            exported = folder / "numbers.json"
            clone(fitted).fit(X.select_dtypes("number").fillna(0), y).model_.save(exported)
        command = ["export", exported, "--to", form, "-o", out]
        yield Case(f"export to {form}", partial(export_model, rw.load(exported), form, out), command)
    yield Case("report", partial(write_report, model, out, X, y), ["report", file, path, "-o", out])


def signing_off_cases(folder, shape):
    path, X, y = saved(mixed_table(*shape), folder / "classes.csv")
    file, out, groups = folder / "model.json", folder / "out.csv", X.select_dtypes(exclude="number").iloc[:, 0]
    model = rw.FuzzyRuleClassifier().fit(X, y).model_
    model.save(file)

    def point_scores():
        risks, happened = model.predict_proba(X)[:, 1], y == model.schema.classes[1]
        of_risks = (metrics.roc_auc_score, metrics.log_loss, metrics.brier_score_loss)
        of_labels = (metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.f1_score)
        return [each(happened, risks) for each in of_risks] + [each(happened, risks > 0.5) for each in of_labels]

    peers = {"scikit-learn's six metrics, without intervals or drift": point_scores}
    yield Case("score", partial(rw.score, model, X, y), ["score", file, path], peers)
    yield Case("score by group", partial(rw.score, model, X, y, by=groups), ["score", file, path, "--by", groups.name])
    yield Case("drift alone", partial(rw.score, model, X))
    command = ["explain", file, path, "--reasons", 4, "-o", out]
    yield Case("reasons for every row", partial(model.reasons, X, 4), command)
    few, goal = folder / "few.csv", model.schema.classes[0]
    X[:500].to_csv(few, index=False)
    yield Case(
        "reach, 500 rows", partial(model.reach, X[:500], goal), ["explain", file, few, "--reach", goal, "-o", out]
    )
    yield Case("export a scorecard", partial(export_model, model, "scorecard"), ["export", file, "--to", "scorecard"])
    command = ["learn", path, "--no-validate", "--resamples", 20]
    yield Case("learn with 20 resamples", partial(rw.FuzzyRuleClassifier(resamples=20).fit, X, y), command)
    path, X, y = saved(mixed_table(*shape, classes=False), folder / "numbers.csv")
    half = len(y) // 2
    bounded = rw.FuzzyRuleRegressor().fit(X[:half], y[:half]).model_
    bounded = bounded.with_intervals(y[half:], bounded.predict(X[half:]))
    bounded.save(file)
    command = ["predict", file, path, "--interval", 0.9, "-o", out]
    yield Case("predict with bounds", partial(bounded.predict_interval, X), command)


def combining_cases(folder, shape):
    path, X, y = saved(local_experts(*shape), folder / "predictions.csv")
    stacks = {"ridge stack": RidgeCV()}
    for method in ("auto", "profess", "gradient"):
        fit = partial(rw.FuzzyCombinerRegressor(method=method).fit, X, y)
        command = ["combine", path, "--method", method, "--no-validate", "-o", folder / f"{method}.json"]
        yield Case(f"combine, {method}", fit, command, calls(stacks, "fit", X, y))
    predict = partial(rw.FuzzyCombinerRegressor().fit(X, y).predict, X)
    command = ["predict", folder / "auto.json", path, "-o", folder / "out.csv"]
    yield Case("predict with a combiner", predict, command, calls(stacks, "predict", X))
    yield Case("score a combiner", partial(rw.score, folder / "auto.json", X, y), ["score", folder / "auto.json", path])


def wall_time(function):
    """The best of as many calls as fit in about a third of a second. The small inputs have loaded the kernels."""
    first = best_time(function, 1, time.perf_counter)
    repeats = min(200, int(0.3 / first))
    return min(first, best_time(function, repeats, time.perf_counter)) if repeats else first


def measure(case, warm_up):
    peers = case.peers or {}
    for function in [case.python, *peers.values()] * warm_up:
        function()
    ours = wall_time(case.python)
    row = {"feature": case.feature, "Python": duration(ours)}
    row["command"] = duration(run_command(*case.command)) if case.command else None
    if peers:
        seconds, name = min((wall_time(function), name) for name, function in peers.items())
        row |= {"fastest peer": name, "its time": duration(seconds), "its time / Python": seconds / ours}
    return row


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    for index, size in enumerate(parser.parse_args().sizes):
        with tempfile.TemporaryDirectory() as folder:
            groups = (
                cases(Path(folder), SIZES[size])
                for cases in (learning_cases, model_cases, signing_off_cases, combining_cases)
            )
            rows = [measure(case, warm_up=index == 0) for group in groups for case in group]
        print_table("Features, {:,} rows x {} columns".format(*SIZES[size]), rows)


if __name__ == "__main__":
    main()
