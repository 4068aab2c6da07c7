"""What the benchmarks share: the suites and their folds, timing, and Markdown tables."""

import argparse
import os
import runpy
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

COMMAND = Path(sys.executable).with_name("rulewright")


def _existing_folder(text):
    if not (Path(text) / "folds.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} holds no folds.py")
    return Path(text).resolve()


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=_existing_folder, help="the folder of tables/, predictions/, peers/, folds.py")
    return parser


def shared_dir(description):
    return argument_parser(description).parse_args().shared


def load_suite(shared, suite):
    """Every table under `suite`, such as "tables/classification/paper", by name. Only an empty cell is a gap."""
    paths = sorted((shared / suite).rglob("*.csv"))
    if not paths:
        raise SystemExit(f"{shared / suite} holds no tables.")
    return {path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in paths}


def split_target(table):
    return table.drop(columns="target"), table["target"]


def peer_figures(shared, name):
    return pd.read_csv(shared / "peers" / f"{name}.csv")


@cache
def _folds_module(shared):
    return runpy.run_path(str(shared / "folds.py"))


def classification_folds(shared, table):
    return list(_folds_module(shared)["classification_folds"](table))


def other_folds(shared, table):
    return list(_folds_module(shared)["other_folds"](table))


def scale_table(n_rows):
    """The data of peers/scale.csv, as X_train, X_test, y_train, y_test."""
    from sklearn.datasets import make_classification
    from sklearn.model_selection import train_test_split

    X, y = make_classification(n_rows, 20, n_informative=10, flip_y=0.05, random_state=0)
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)


def cpu_timed(function):
    """The function's result, and the CPU seconds that it took."""
    start = time.process_time()
    result = function()
    return result, time.process_time() - start


def best_time(function, repeats=5, clock=time.process_time):
    times = []
    for _ in range(repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def run_command(*arguments, env=None):
    """The wall-clock seconds of `rulewright ARGUMENTS`, with `env` added to the environment."""
    start = time.perf_counter()
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, env=os.environ | (env or {}))
    if done.returncode:
        raise RuntimeError(f"rulewright {' '.join(map(str, arguments))} failed:\n{done.stderr.decode()}")
    return time.perf_counter() - start


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(np.fromiter(values, float)))))


def duration(seconds):
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{_cell(seconds / size)} {unit}"
    return f"{_cell(seconds)} s"


def _cell(value):
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).replace("|", "\\|")


def print_table(title, rows):
    """Print dicts, or a frame without its index, as Markdown. Floats get three digits: format any that need more."""
    frame = pd.DataFrame(rows, dtype=object)
    lines = [list(map(_cell, row)) for row in (frame.columns, *frame.itertuples(index=False))]
    lines.insert(1, ["---"] * frame.shape[1])
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
