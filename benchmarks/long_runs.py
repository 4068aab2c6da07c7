"""Long searches: scaling, Dask with a lost worker, SIGKILL at random moments, and memory over a long run."""

import logging
import os
import random
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

from benchmarks.common import argument_parser, load_suite, print_table, split_target
from benchmarks.searching import PAPER_SEARCHED, evolve, paper_tables, same_result, start_evolve, warm_up
from rulewright import LearnerSearch
from rulewright.design.run_folder import RUN_FILE, read_run

PARTS = ("scaling", "kills", "memory")
KILLS = 20


def generations_done(folder):
    return len(read_run(folder).history) if (folder / RUN_FILE).exists() else 0


def timed_search(tables, generations, folder, **workers):
    """The run, its wall-clock seconds, and the share of its CPU time that the coordinating thread took."""
    search = LearnerSearch(generations=generations, run_dir=folder, **workers)
    clocks = (time.perf_counter, time.thread_time, time.process_time)
    starts = [clock() for clock in clocks]
    search.fit(tables)
    wall, own, cpu = (clock() - start for clock, start in zip(clocks, starts, strict=True))
    return search.run_, wall, own / cpu


def scaling(shared, folder, generations):
    suite = load_suite(shared, "tables/classification/paper")
    tables = {name: split_target(suite[name]) for name in PAPER_SEARCHED}
    LearnerSearch(generations=1, folds=2).fit([tables["iris"]])
    one, one_seconds, serial = timed_search(tables, generations, folder / "one", n_jobs=1)
    timings = {"one thread": (one, one_seconds)}
    timings["two threads"] = timed_search(tables, generations, folder / "two", n_jobs=2)[:2]
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "threads_per_worker": 1,
        "silence_logs": logging.CRITICAL,
    }
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        LearnerSearch(generations=1, folds=2, scheduler=client).fit([tables["iris"]])
        timings["Dask, two workers"] = timed_search(tables, generations, folder / "dask", scheduler=client)[:2]
        timings["Dask, one killed midway (command)"] = with_lost_worker(shared, folder / "lost", generations, client)
    two_seconds = timings["two threads"][1]
    rows = [
        {
            "workers": name,
            "seconds": seconds,
            "speed-up": one_seconds / seconds,
            "over two threads": f"{seconds / two_seconds - 1:+.0%}",
            "same winner, front and history": same_result(one, run),
        }
        for name, (run, seconds) in timings.items()
    ]
    print_table(f"The full grammar on six tables, {generations} generations", rows)
    print_table(
        f"An estimate, not a measurement: Amdahl's law at the measured serial share of {serial:.1%}",
        [{"cores": cores, "speed-up at most": 1 / (serial + (1 - serial) / cores)} for cores in (2, 64, 1000)],
    )


def with_lost_worker(shared, folder, generations, client):
    victims = [min(client.run(os.getpid).values())]

    def kill_midway():
        if victims and generations_done(folder) >= generations // 2:
            os.kill(victims.pop(), signal.SIGKILL)

    arguments = [*paper_tables(shared, PAPER_SEARCHED), "--generations", generations]
    finished = evolve(folder, *arguments, "--scheduler", client.scheduler.address, meanwhile=kill_midway)
    if victims:
        raise SystemExit("The search ended before a worker could be killed. Give it more generations.")
    return finished.run, finished.seconds


def kills(shared, folder, _generations):
    """A search on two tables. Each kill comes a random time after a random generation begins."""
    arguments = [*paper_tables(shared, ["iris", "haberman"]), "--generations", KILLS + 4]
    whole = evolve(folder / "whole", *arguments)
    length, chance, reached = len(whole.run.history), random.Random(0), []
    for generation in sorted(chance.sample(range(length - 2), KILLS)):
        with start_evolve(folder / "killed", *arguments, errors=subprocess.PIPE) as process:
            next(line for line in process.stderr if line.startswith(b"Searching"))
            while generations_done(folder / "killed") < generation and process.poll() is None:
                time.sleep(0.01)
            time.sleep(chance.uniform(0, whole.seconds / length))
            process.kill()
        if process.returncode == -signal.SIGKILL:
            reached.append(generations_done(folder / "killed"))
    resumed = evolve(folder / "killed", *arguments)
    row = {"SIGKILLs": len(reached), "generations done at each": " ".join(map(str, reached))}
    print_table("Killed and resumed", [row | {"same winner, front and history": same_result(whole.run, resumed.run)}])


def memory(shared, folder, generations):
    rows = []
    for length in (generations, 10 * generations):
        finished = evolve(folder / f"memory-{length}", *paper_tables(shared, ["iris", "wine"]), "--generations", length)
        size = (folder / f"memory-{length}" / "checkpoint.json").stat().st_size
        row = {"generations": length, "recipes": finished.run.history[-1].evaluated, "seconds": finished.seconds}
        rows.append(row | {"peak MB": finished.megabytes, "checkpoint MB": size / 2**20})
    print_table("Memory over a run ten times as long", rows)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--generations", type=int, default=4, help="a default search has 14")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        warm_up(Path(scratch, "warm"), *paper_tables(options.shared, ["iris"]))
        for name, part in zip(PARTS, (scaling, kills, memory), strict=True):
            if options.only in (None, name):
                part(options.shared, Path(scratch), options.generations)


if __name__ == "__main__":
    main()
