"""Times of explaining, reporting and exporting, and of each export in its engine, for a small and a large model."""

import os
import runpy
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import best_time, duration, print_table, run_command, scale_table, shared_dir
from rulewright import FuzzyRuleClassifier, load
from rulewright.export.formats import export_model
from rulewright.report.writing import write_report
from tests.export.engines import connect, create_table, onnx_feeds, onnx_session, run_fll

FORMATS = ("text", "sql", "python", "onnx", "fll")
ENGINE_ROWS = 20_000


def cases(shared):
    small = pd.read_csv(shared / "tables/classification/paper/pima.csv")
    rows, target = small.drop(columns="target"), small["target"]
    yield FuzzyRuleClassifier().fit(rows, target).model_, rows, target
    values, _, target, _ = scale_table(250_000)
    rows = pd.DataFrame(values.round(4)).add_prefix("x")
    yield FuzzyRuleClassifier(max_conditions=100).fit(rows[:20_000], target[:20_000]).model_, rows, target


def feature_times(model, rows, target, folder):
    saved, text, table, out = (folder / name for name in ("model.json", "model.txt", "table.csv", "out"))
    model.save(saved)
    model.save(text)
    rows.assign(target=target).to_csv(table, index=False)
    features = {
        "predict": (partial(model.predict, rows), ["predict", saved, table, "-o", out]),
        "explain, one row": (partial(model.explain, rows[:1]), ["explain", saved, table, "--row", 1]),
        "explain, all rows": (partial(model.explain, rows), ["explain", saved, table, "-o", out]),
        "report": (partial(write_report, model, out, rows, target), ["report", saved, table, "-o", out]),
        "load JSON": (partial(load, saved), None),
        "load text": (partial(load, text), None),
    } | {f"export {to}": (partial(export_model, model, to), ["export", saved, "--to", to, "-o", out]) for to in FORMATS}
    return [
        {
            "Feature": name,
            "Python": duration(best_time(call, 2)),
            "Command": command and duration(run_command(*command)),
        }
        for name, (call, command) in features.items()
    ]


def engine_times(model, rows, folder):
    """Wall time, since PostgreSQL and FuzzyLite work in other processes. FuzzyLite's includes its text files."""

    def line(name, run, shares):
        seconds = best_time(run, 2, time.perf_counter)
        error = np.abs(np.array(shares(run()), float) - model.predict_proba(rows)).max()
        return {"Engine": name, "Rows a second": len(rows) / seconds, "Largest error": f"{error:.0e}"}

    yield line("Rulewright", partial(model.predict_proba, rows), np.asarray)
    for dialect in ("sqlite", "duckdb", *["postgresql"] * ("RULEWRIGHT_TEST_POSTGRESQL" in os.environ)):
        with connect(dialect) as database:
            create_table(database, rows)
            query = partial(database.execute, export_model(model, "sql", dialect=dialect))
            yield line(dialect, lambda query=query: query().fetchall(), lambda results: [each[1:] for each in results])
    export_model(model, "python", folder / "exported.py")
    predict, records = runpy.run_path(str(folder / "exported.py"))["predict_proba"], rows.to_dict("records")
    yield line("Python", lambda: [[*predict(record).values()] for record in records], np.asarray)
    session = onnx_session(model)
    yield line("ONNX Runtime", partial(session.run, None, onnx_feeds(session, rows)), lambda results: results[1])
    if shutil.which("fuzzylite"):
        yield line("FuzzyLite", partial(run_fll, model, rows, folder), lambda results: results[1])


def main():
    for model, rows, target in cases(shared_dir(__doc__)):
        size = f"{model.n_rules} rules, {model.n_conditions} conditions"
        with tempfile.TemporaryDirectory() as name:
            print_table(f"{size}, {len(rows):,} rows", feature_times(model, rows, target, Path(name)))
            sample = rows[:ENGINE_ROWS]
            print_table(f"Exports running: {size}, {len(sample):,} rows", [*engine_times(model, sample, Path(name))])


if __name__ == "__main__":
    main()
