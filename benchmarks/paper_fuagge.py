"""FuAGGE's experiment at full size: 150 individuals, 60 generations, 10 folds, six tables searched and four unseen."""

import math
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import argument_parser, print_table
from benchmarks.searching import PAPER_SEARCHED, PAPER_TESTED, evolve, paper_tables, same_result, warm_up

# The paper's Table 1: FURIA, Fuzzy CN2 and FuAGGE.
TABLE_1 = {
    "iris": (92.06, 95.20, 95.13),
    "pima": (75.65, 79.10, 60.20),
    "glass": (69.63, 65.90, 70.43),
    "wine": (65.82, 97.90, 59.81),
    "vehicle": (70.57, 73.30, 73.58),
    "wbc": (95.28, 98.11, 96.26),
    "ecoli": (83.63, 83.90, 79.82),
    "ionosphere": (91.17, 89.50, 90.38),
    "bupa": (67.83, 57.44, 70.10),
    "haberman": (72.55, 72.92, 72.91),
}
POPULATION = 150


def accuracies(run):
    """By table: on fresh folds for those searched."""
    return {row.table: 100 * row.scores["accuracy"] for row in (*run.winner.fresh.tables, *run.test.tables)}


def print_beside_paper(run):
    ours = accuracies(run)
    lines = {name: (*paper, ours[name]) for name, paper in TABLE_1.items()}
    lines["mean"] = np.mean(list(lines.values()), axis=0)
    roles = dict.fromkeys(PAPER_SEARCHED, "searched") | dict.fromkeys(PAPER_TESTED, "unseen")
    headings = ("paper: FURIA", "paper: Fuzzy CN2", "paper: FuAGGE", "our winner")
    print_table(
        "Accuracy beside the paper's Table 1",
        [
            {"table": name, "role": roles.get(name, "")} | {h: f"{v:.1f}" for h, v in zip(headings, line, strict=True)}
            for name, line in lines.items()
        ],
    )
    print(f"\nThe winner: `{run.winner.sentence}`")


def cost_row(jobs, finished):
    history = finished.run.history
    return {
        "workers": jobs,
        "seconds": finished.seconds,
        "peak MB": finished.megabytes,
        "distinct recipes": history[-1].evaluated,
        "a second": history[-1].evaluated / finished.seconds,
        "new in the last 10 generations": history[-1].evaluated - history[max(0, len(history) - 11)].evaluated,
        "distinct in the last population": history[-1].distinct,
    }


def against_random(folder, arguments, generations, seeds):
    """Random search gets at least as many distinct recipes as evolution tried."""
    rows = []
    for seed in range(seeds):
        evolved = evolve(folder / f"evolved-{seed}", *arguments, "--generations", generations, "--seed", seed).run
        rounds = math.ceil(evolved.history[-1].evaluated / POPULATION)
        options = ("--strategy", "random", "--generations", rounds, "--seed", seed)
        drawn = evolve(folder / f"random-{seed}", *arguments, *options).run
        for name, run in (("evolution", evolved), ("random", drawn)):
            stages = {"in search": run.winner.searched, "fresh folds": run.winner.fresh, "unseen tables": run.test}
            scores = {stage: 100 * measured.scores["accuracy"] for stage, measured in stages.items()}
            rows.append({"seed": seed, "search": name, "recipes": run.history[-1].evaluated} | scores)
    for name in ("evolution", "random"):
        own = [row for row in rows if row["search"] == name]
        means = {column: np.mean([row[column] for row in own]) for column in ("recipes", *stages)}
        rows.append({"seed": "mean", "search": name} | means)
    print_table("Evolution against random search", [row | {s: f"{row[s]:.2f}" for s in stages} for row in rows])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--grammar", default="fuagge", choices=["fuagge", "agge"])
    parser.add_argument("--generations", type=int, default=60)
    parser.add_argument("--one-worker", action="store_true", help="run again on one worker, and compare")
    parser.add_argument("--random", type=int, default=0, metavar="SEEDS", help="compare with random search instead")
    options = parser.parse_args()
    searched = paper_tables(options.shared, PAPER_SEARCHED)
    arguments = [*searched, "--grammar", options.grammar]
    arguments += [part for path in paper_tables(options.shared, PAPER_TESTED) for part in ("--test", path)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        warm_up(folder / "warm", searched[0])
        if options.random:
            against_random(folder, arguments, options.generations, options.random)
            return
        runs = {
            jobs: evolve(folder / str(jobs), *arguments, "--generations", options.generations, "--jobs", jobs)
            for jobs in ((2, 1) if options.one_worker else (2,))
        }
    print_table(f"{POPULATION} × {options.generations}, the whole command", [cost_row(*item) for item in runs.items()])
    if options.one_worker:
        print(f"\nOne worker and two give the same winner, front and history: {same_result(runs[1].run, runs[2].run)}")
    print_beside_paper(runs[2].run)


if __name__ == "__main__":
    main()
