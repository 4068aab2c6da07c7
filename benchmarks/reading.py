"""Reading tables: the public files against their true counts, a million rows against pandas, and streaming."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import best_time, duration, print_table, shared_dir
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, read_table
from rulewright.data.dataset import make_dataset
from rulewright.model.inputs.encoding import encode
from rulewright.tables.options import FileOptions, ReadingOptions
from rulewright.tables.predictions import write_predictions
from rulewright.tables.problem import load_problems

# From inputs/SOURCES.md: rows, columns, missing cells, the target where it must be named, and the sizes of the
# largest and smallest class or, for regression, the number of distinct values.
PUBLIC_FILES = {
    "weather.nominal.arff": (14, 5, 0, None, (9, 5)),
    "labor.arff": (57, 17, 326, None, (37, 20)),
    "vote.arff": (435, 17, 392, None, (267, 168)),
    "soybean.arff": (683, 36, 2337, None, (92, 8)),
    "credit-g.arff": (1000, 21, 0, None, (700, 300)),
    "breast-cancer.arff": (286, 10, 9, None, (201, 85)),
    "cpu.arff": (209, 7, 0, None, 116),
    "Corel5k-test-sparse.arff": (500, 873, 0, "water", (384, 116)),
    "cleveland.dat": (303, 14, 6, None, (164, 13)),
    "ecoli-0-1-3-7_vs_2-6.dat": (281, 8, 0, None, (274, 7)),
    "breast-cancer-wisconsin.data": (699, 11, 16, None, (458, 241)),
    "horse-colic.data": (300, 28, 1605, "24", (191, 109)),
    "student-mat.csv": (395, 33, 0, None, 18),
    "titanic.csv": (891, 12, 866, "Survived", (549, 342)),
    "Telco-Customer-Churn.csv": (7043, 21, 11, None, (5174, 1869)),
    "deaths.xlsx": (10, 6, 0, "Has kids", (7, 3)),
}
MILLION = 1_000_000
# Reports the peak memory of the command alone. Linux would start a child's count at this process's own size.
PEAK_OF = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def fitted(problem):
    estimator = FuzzyRuleClassifier() if problem.task == "classification" else FuzzyRuleRegressor()
    return estimator.fit(problem.features, problem.target).model_


def public_file(path, folder):
    *counts, target, sizes = PUBLIC_FILES[path.name]
    frame, problem = read_table(path), load_problems([path], [ReadingOptions(target=target)])[0]
    found = problem.target.value_counts()
    found_sizes = (found.max(), found.min()) if problem.task == "classification" else len(found)
    model = fitted(problem)
    with (folder / "out.csv").open("wb") as stream:
        write_predictions(model, path, FileOptions(), [], stream)
    written, expected = pd.read_csv(folder / "out.csv", dtype=str)["prediction"], model.predict(problem.features)
    agrees = (
        written.tolist() == list(map(str, expected))
        if model.schema.classes
        else np.allclose(written.astype(float), expected)
    )
    found_counts = [*frame.shape, int(frame.isna().to_numpy().sum())]
    return {
        "File": path.name,
        "Rows, columns, gaps": ", ".join(map(str, found_counts)),
        "Target": f"{problem.target.name}: {problem.task}",
        "As in SOURCES.md": "yes" if found_counts == counts and found_sizes == sizes else "NO",
        "Learns and predicts": "yes" if agrees else "NO",
    }


def large_tables():
    """Each with the options that pandas needs to write it, and to read it to the same values."""
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.normal(50, 20, (MILLION, 10)).round(4)).add_prefix("x")
    numbers["target"] = (numbers["x0"] + numbers["x1"] > 100).astype(int)
    mixed = numbers.iloc[:, :4].mask(random.random((MILLION, 4)) < 0.05)
    mixed["count"] = random.integers(0, 1000, MILLION)
    mixed["city"] = random.choice(["Zürich", "Paris, TX", "Lima", "New York"], MILLION)
    mixed["shop"] = "shop " + pd.Series(random.integers(0, 10_000, MILLION)).astype(str)
    mixed["id"] = "C" + pd.Series(np.arange(MILLION)).astype(str)
    mixed["target"] = np.where(numbers["target"], "yes", "no")
    yield "11 numeric columns", numbers, {}
    yield "the same with decimal commas", numbers, {"sep": ";", "decimal": ","}
    yield "9 columns: gaps, quotes, text, an identifier", mixed, {}


def against_pandas(name, path, options):
    readers = (lambda: read_table(path), lambda: pd.read_csv(path, **options))
    ours, theirs = (best_time(read, 5, time.perf_counter) for read in readers)
    return {
        "Table": name,
        "read_table": duration(ours),
        "pandas.read_csv": duration(theirs),
        "Ratio": f"{ours / theirs:.2f}",
    }


def streaming(path, folder):
    fitted(load_problems([path], [ReadingOptions()])[0]).save(folder / "model.json")
    header, _, body = path.read_bytes().partition(b"\n")
    for copies in (1, 12):
        with (folder / "long.csv").open("wb") as stream:
            stream.writelines([header + b"\n", *[body] * copies])
        command = ["-m", "rulewright", "predict", folder / "model.json", folder / "long.csv", "-o", folder / "out.csv"]
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", PEAK_OF, sys.executable, *command])
        yield {
            "Rows": f"{copies * MILLION:,}",
            "File": f"{copies * len(body) / 1e6:.0f} MB",
            "Time": duration(time.perf_counter() - start),
            "Peak memory": f"{int(peak) / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB",
        }


def encoding(name, rows, target):
    schema = make_dataset(rows, target, "classification").schema
    names, first = list(schema.positions)[:6], rows[:1]
    repeats = 2 if len(rows) >= MILLION else 200
    return {
        "Rows": name,
        "make_dataset": duration(best_time(lambda: make_dataset(rows, target, "classification"), repeats)),
        "encode, 6 columns": duration(best_time(lambda: encode(rows, schema, names), repeats)),
        "encode, one row": duration(best_time(lambda: encode(first, schema, names), 200)),
    }


def main():
    shared = shared_dir(__doc__)
    penguins = pd.read_csv(Path(__file__).parents[1] / "examples" / "penguins.csv")
    encodings = [encoding("penguins, pandas", penguins.drop(columns="target"), penguins["target"])]
    with tempfile.TemporaryDirectory() as temporary:
        folder, timings = Path(temporary), []
        print_table("Public files", [public_file(shared / "inputs" / name, folder) for name in PUBLIC_FILES])
        timings.append(
            against_pandas("penguins, 344 rows", Path(__file__).parents[1] / "examples" / "penguins.csv", {})
        )
        for name, table, options in large_tables():
            table.to_csv(folder / "large.csv", index=False, **options)
            timings.append(against_pandas(name, folder / "large.csv", options))
            if not options:
                rows = table.drop(columns=["target", "id"], errors="ignore")
                encodings.append(encoding(f"a million, {name}", rows, table["target"]))
        print_table("A small CSV and a million rows, wall clock", timings)
        print_table("Frames to arrays, CPU time", encodings)
        print_table("predict streams", list(streaming(folder / "large.csv", folder)))


if __name__ == "__main__":
    main()
