"""Combining other people's forecasts: against the median, under other metrics, with context, and a whole hub."""

import contextlib
import io
import resource
import runpy
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import argument_parser, cpu_timed, geometric_mean, load_suite, print_table, run_command
from rulewright import FuzzyCombinerRegressor, load
from rulewright.cli.main import main as command

NOT_MODELS = ["date", "target_end_date", "horizon", "location", "series", "target"]
HUB_ANSWER = "FluSight-ensemble"
TASK = ["reference_date", "horizon", "target_end_date", "location", "output_type_id"]
LOSSES = {
    "mae": lambda answers, y: np.abs(answers - y),
    "rmsle": lambda answers, y: (np.log1p(np.maximum(answers, 0)) - np.log1p(y)) ** 2,
}


def part_of(position):
    """Of a suite in order of name, every third table was set aside while the method was tuned."""
    return "set aside" if position % 3 == 1 else "tuned on"


def with_means(lines, columns):
    table = pd.DataFrame(lines)
    parts = [*table.groupby("part"), ("all", table)]
    means = [
        {"table": "geometric mean", "part": name} | dict(part[columns].agg(geometric_mean)) for name, part in parts
    ]
    return pd.concat([table, pd.DataFrame(means)]).assign(
        **{c: lambda t, c=c: t[c].map("{:.3f}".format) for c in columns}
    )


def by_command(table, options):
    """With its backtest, which may put a simpler combiner in place of the fitted one."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        table.to_csv(source := Path(folder, "table.csv"), index=False)
        with contextlib.redirect_stderr(io.StringIO()):
            command(["combine", str(source), "-o", f"{folder}/model.json", *options])
        return load(f"{folder}/model.json")


def point_forecasts(shared, folds, face, metric, parts):
    lines = []
    for position, path in enumerate(sorted((shared / "real/forecasts").glob("*.csv.gz"))):
        if part_of(position) not in parts:
            continue
        name, table = path.name.split(".")[0], folds["read_real"](path)
        models = [column for column in table if column not in NOT_MODELS]
        table = table[table[models].notna().any(axis=1)].reset_index(drop=True)
        role, gap = ("series", 0) if name.startswith("m3") else ("date", folds["forecast_gap"](name))
        given = table[[role, *models, "target"]].assign(**{role: table[role].str[:10]})
        errors, slowest = [], 0
        for train, test in folds["forecast_folds"](table, name):
            if face == "command":
                options = ["--group", role] if role == "series" else ["--time", role, "--gap", str(gap)]
                model, seconds = cpu_timed(partial(by_command, given.iloc[train], [*options, "--metric", metric]))
            else:
                X, y = given.iloc[train, :-1], given["target"].iloc[train]
                fit = partial(FuzzyCombinerRegressor(metric=metric, gap=gap).fit, X, y)
                model, seconds = cpu_timed(partial(fit, **{"groups" if role == "series" else "time": role}))
            rows, slowest = table.iloc[test], max(slowest, seconds)
            errors.append([model.predict(rows) - rows["target"], rows[models].median(axis=1) - rows["target"]])
        ours, median = np.hstack(errors)
        ratios = {"squared": np.mean(ours**2) / np.mean(median**2), "absolute": abs(ours).mean() / abs(median).mean()}
        lines.append({"table": name, "part": part_of(position), **ratios, "slowest, s": slowest})
    print_table(f"Error relative to the median's: {face}, by {metric}", with_means(lines, ["squared", "absolute"]))


def hub(shared, folds):
    paths = [shared / f"real/quantile_forecasts/flusight_admissions{end}.csv.gz" for end in ("", "_truth")]
    with tempfile.TemporaryDirectory() as folder:
        seconds = run_command(
            "combine", paths[0], "--truth", paths[1], "--ignore", HUB_ANSWER, "-o", f"{folder}/m.json"
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    everyone, truth = map(folds["read_real"], paths)
    forecasts = everyone[everyone["model_id"] != HUB_ANSWER].reset_index(drop=True)
    tested = []
    for train, test in folds["quantile_folds"](forecasts):
        ours = FuzzyCombinerRegressor().fit(forecasts.iloc[train], truth).predict(forecasts.iloc[test])
        median = forecasts.iloc[test].groupby(TASK)["value"].median().rename("median")
        tested.append(ours.join(median, on=TASK).merge(truth))
    rows = pd.concat(tested)
    level = rows["output_type_id"]
    ours, median = (
        np.maximum(level * miss, (level - 1) * miss).mean()
        for miss in (rows["observation"] - rows[name] for name in ("value", "median"))
    )
    line = {"pinball loss / the median's": f"{ours / median:.3f}", "command, s": seconds}
    line |= {"command, CPU s": usage.ru_utime + usage.ru_stime, "command, MB": usage.ru_maxrss / 1024}
    print_table(f"A hub's {len(forecasts):,} lines", [line])


def greedy_selection(X, y, loss, rounds=25):
    """Caruana's: add whichever model lowers the loss most, and keep the best of the rounds."""
    counts, history = np.zeros(X.shape[1]), []
    for size in range(1, rounds + 1):
        losses = loss(((X @ counts)[:, None] + X) / size, y[:, None]).mean(axis=0)
        counts[losses.argmin()] += 1
        history.append((losses.min(), counts / size))
    return min(history, key=lambda each: each[0])[1]


def other_metrics(shared, folds, parts):
    lines = []
    for position, (name, table) in enumerate(load_suite(shared, "predictions/pools").items()):
        if part_of(position) not in parts:
            continue
        table = table.dropna()
        X, y, line = table.drop(columns="target").to_numpy(), table["target"].to_numpy(), {}
        for metric, loss in LOSSES.items():
            sums = np.zeros(2)
            for train, test in folds["other_folds"](table):
                ours = FuzzyCombinerRegressor(metric=metric).fit(X[train], y[train]).predict(X[test])
                sums += [
                    loss(each, y[test]).sum() for each in (ours, X[test] @ greedy_selection(X[train], y[train], loss))
                ]
            line[metric] = (sums[0] / sums[1]) ** (0.5 if metric == "rmsle" else 1)
        lines.append({"table": name, "part": part_of(position)} | line)
    print_table("Pools, relative to greedy selection on the same metric", with_means(lines, list(LOSSES)))


def season(shared, folds):
    table = load_suite(shared, "predictions/forecasts")["innsbruck_temperature"]
    X, y, line = table.drop(columns="target"), table["target"], {}
    for label, context in (("without context", None), ("with the date as context", "time")):
        errors = [
            FuzzyCombinerRegressor(context=context).fit(X.iloc[train], y[train], time="time").predict(X.iloc[test])
            - y[test]
            for train, test in folds["other_folds"](table)
        ]
        line[label] = np.mean(np.concatenate(errors) ** 2)
    print_table("Innsbruck: squared error", [line])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=["hub", "python", "command", "mae", "metrics", "season"])
    parser.add_argument("--tuned-only", action="store_true", help="leave out the tables that were set aside")
    options = parser.parse_args()
    shared, folds = options.shared, runpy.run_path(str(options.shared / "folds.py"))
    parts = ["tuned on"] if options.tuned_only else ["tuned on", "set aside"]
    steps = {
        "hub": partial(hub, shared, folds),
        "python": partial(point_forecasts, shared, folds, "Python", "rmse", parts),
        "command": partial(point_forecasts, shared, folds, "command", "rmse", parts),
        "mae": partial(point_forecasts, shared, folds, "Python", "mae", parts),
        "metrics": partial(other_metrics, shared, folds, parts),
        "season": partial(season, shared, folds),
    }
    for step in options.only:
        steps[step]()


if __name__ == "__main__":
    main()
