"""What the benchmarks of the search share: running `rulewright evolve` as a user would, and watching the process."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple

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
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = start_evolve(folder, *arguments, errors=errors)
        meanwhile()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"rulewright evolve failed:\n{errors.read()}")
    return Finished(read_run(folder), seconds, usage.ru_maxrss / 1024)


def warm_up(folder, table):
    """Compile every kernel that a search uses, so that no timing includes it."""
    evolve(folder, table, "--generations", 1, "--folds", 2)


def same_result(first, second):
    return (first.history, first.front, first.winner_index) == (second.history, second.front, second.winner_index)
