"""FuAGGE's experiment at full size: 150 individuals, 60 generations, 10 folds, six tables searched and four unseen."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import argument_parser, print_table, run_command
from benchmarks.searching import PAPER_SEARCHED, PAPER_TESTED, evolve, paper_tables, same_result, warm_up

# The paper's Tables 1 and 2.
HEADINGS = ("FURIA", "Fuzzy CN2", "AGGE", "FuAGGE")
PAPER = {
    "iris": (92.06, 95.20, 95.09, 95.13),
    "pima": (75.65, 79.10, 75.34, 60.20),
    "glass": (69.63, 65.90, 62.69, 70.43),
    "wine": (65.82, 97.90, 92.03, 59.81),
    "vehicle": (70.57, 73.30, 90.03, 73.58),
    "wbc": (95.28, 98.11, 94.93, 96.26),
    "ecoli": (83.63, 83.90, 73.24, 79.82),
    "ionosphere": (91.17, 89.50, 88.14, 90.38),
    "bupa": (67.83, 57.44, 76.44, 70.10),
    "haberman": (72.55, 72.92, 67.45, 72.91),
}
POPULATION = 150
TIMED_SEEDS = (0, 1, 11)


def print_beside_paper(shared, folder, winners):
    """`rulewright compare` gives every learner the same ten folds, which no search has used."""
    learners = {"furia": "furia", "fuzzy-cn2": "fuzzy-cn2"} | {name: str(path) for name, path in winners.items()}
    options = [part for learner in learners.values() for part in ("--learner", learner)]
    run_command("compare", *paper_tables(shared, PAPER), *options, "--folds", 10, "-o", folder / "compared.csv")
    ours = 100 * pd.read_csv(folder / "compared.csv").dropna(subset="table").set_index(["learner", "table"]).accuracy
    theirs, table = pd.DataFrame(PAPER, HEADINGS).T, pd.DataFrame(index=list(PAPER))
    for heading, learner in zip(HEADINGS, learners.values(), strict=True):
        table[f"{heading}: paper"], table[f"{heading}: ours"] = theirs[heading], ours[learner]
    table.loc["mean"] = table.mean()
    table.index = [f"{name} (unseen)" if name in PAPER_TESTED else name for name in table.index]
    print_table("Accuracy beside the paper's Tables 1 and 2", table.round(1).reset_index(names="table"))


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


def against_version(folder, arguments, source):
    """Each version breeds its own recipes, some costlier than others, so one seed says little."""
    versions, rows = {"this version": {}, "the other": {"PYTHONPATH": str(source.resolve())}}, []
    for index, env in enumerate(versions.values()):
        run_command("evolve", *arguments, "--generations", 1, "--folds", 2, "-o", folder / f"warm-{index}", env=env)
    for seed in TIMED_SEEDS:
        rows.append({"seed": seed})
        for name, env in versions.items():
            rows[-1][name] = run_command("evolve", *arguments, "--seed", seed, "-o", folder / f"{name} {seed}", env=env)
    rows.append({"seed": "all"} | {name: sum(row[name] for row in rows) for name in versions})
    print_table("Seconds", [row | {"ratio": f"{row['this version'] / row['the other']:.2f}"} for row in rows])


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--generations", type=int, default=60)
    parser.add_argument("--one-worker", action="store_true", help="run again on one worker, and compare")
    parser.add_argument("--random", type=int, default=0, metavar="SEEDS", help="compare with random search instead")
    parser.add_argument("--against", type=Path, metavar="SRC", help="time beside another version's src folder instead")
    options = parser.parse_args()
    searched = paper_tables(options.shared, PAPER_SEARCHED)
    arguments = [*searched]
    arguments += [part for path in paper_tables(options.shared, PAPER_TESTED) for part in ("--test", path)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fuagge, length = [*arguments, "--grammar", "fuagge"], ("--generations", options.generations)
        if options.against:
            against_version(folder, fuagge, options.against)
            return
        warm_up(folder / "warm", searched[0])
        if options.random:
            against_random(folder, fuagge, options.generations, options.random)
            return
        workers = (2, 1) if options.one_worker else (2,)
        runs = {jobs: evolve(folder / str(jobs), *fuagge, *length, "--jobs", jobs) for jobs in workers}
        print_table(
            f"{POPULATION} × {options.generations}, the whole command", [cost_row(*run) for run in runs.items()]
        )
        if options.one_worker:
            print(f"\nOne worker and two give one winner, front and history: {same_result(runs[1].run, runs[2].run)}")
        crisp = evolve(folder / "agge", *arguments, "--grammar", "agge", *length).run
        print_beside_paper(options.shared, folder, {"AGGE": folder / "agge", "FuAGGE": folder / "2"})
        print(f"\nFuAGGE: `{runs[2].run.winner.sentence}`\n\nAGGE: `{crisp.winner.sentence}`")


if __name__ == "__main__":
    main()
