"""What the benchmarks of the search share: running `rulewright evolve` as a user would, and watching the process."""

import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil

from benchmarks.common import COMMAND
from rulewright.design.run_folder import read_run
from rulewright.design.run_record import Run

PAPER_SEARCHED = ("iris", "pima", "glass", "wine", "vehicle", "wbc")
PAPER_TESTED = ("ecoli", "ionosphere", "bupa", "haberman")


class Finished(NamedTuple):
    run: Run
    seconds: float
    megabytes: float  # Peak resident memory.


def paper_tables(shared, names):
    return [shared / "tables/classification/paper" / f"{name}.csv" for name in names]


def start_evolve(folder, *arguments, errors=subprocess.DEVNULL):
    command = [COMMAND, "evolve", *map(str, arguments), "-o", folder]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)


def evolve(folder, *arguments, meanwhile=lambda: None):
    """`meanwhile` is called ten times a second. Memory is sampled too, as ru_maxrss includes the parent's."""
    with tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = start_evolve(folder, *arguments, errors=errors)
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            meanwhile()
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"rulewright evolve failed:\n{errors.read()}")
    return Finished(read_run(folder), seconds, peak / 2**20)


def warm_up(folder, table):
    """Compile every kernel that a search uses, so that no timing includes it."""
    evolve(folder, table, "--generations", 1, "--folds", 2)


def same_result(first, second):
    return (first.history, first.front, first.winner_index) == (second.history, second.front, second.winner_index)
