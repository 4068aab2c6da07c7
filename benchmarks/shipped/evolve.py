"""Evolve the shipped learners, each under its own limit, on small and real tables together."""

import runpy
import shutil
from pathlib import Path

from benchmarks.common import argument_parser, load_suite, print_table, split_target
from benchmarks.real_tables import APART, table_paths
from rulewright import LearnerSearch

FOLDER = Path(__file__).parent
# The limit; the lowest price; the generations; the fresh repeats; the log loss given up to halve size, and work.
# A price under 1.5 would waive the test against chance on tables of a few hundred rows.
RUNS = {
    "default": ("limit=40 perClass=4", 1.5, 8, 4, 0.004, 0.002),
    "compact": ("limit=15", 1.5, 10, 2, 0.02, 0.002),
    "accurate": ("limit=200", 0.6, 5, 1, 0.0, 0.001),
}
# A search has one task, so these numbers are cut at their medians.
HALVED = ("bike_sharing", "hotel_rates", "protein")
# Four folds of so many leave about 200 to learn from.
FEW_ROWS = 270


def tables(shared):
    """Neither the FuAGGE paper's tables nor the real ones that are set aside are among them."""
    read, found = runpy.run_path(str(shared / "folds.py"))["read_real"], load_suite(shared, "tables/classification/dev")
    for name, (task, path, aside) in table_paths(shared).items():
        if aside or name == APART or (task == "regression" and name not in HALVED):
            continue
        found[name] = table = read(path)
        if name in HALVED:
            table["target"] = table.target > table.target.median()
        elif table.target.nunique() == 2:
            found[f"{name}, a few rows"] = table.sample(FEW_ROWS, random_state=0)
    return {name: split_target(table) for name, table in found.items()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("runs", type=Path, help="a folder for the runs, from which they can be resumed")
    parser.add_argument("--learners", nargs="+", choices=RUNS, default=RUNS)
    arguments = parser.parse_args()
    searched = tables(arguments.shared)
    arguments.runs.mkdir(exist_ok=True)
    for name in arguments.learners:
        limit, price, generations, repeats, size_price, work_price = RUNS[name]
        grammar, run = arguments.runs / f"{name}.bnf", arguments.runs / name
        own = f"<limit> ::= {limit}\n<price> ::= <log[{price},6]>\n"
        grammar.write_text((FOLDER / "grammar.bnf").read_text("utf-8") + own, "utf-8")
        prices = {"size_price": size_price, "work_price": work_price}
        options = {"heats": True, "max_rows": 12_000, "repeats": repeats} | prices
        search = LearnerSearch(grammar, population=16, generations=generations, folds=4, metric="log_loss", run_dir=run)
        search.set_params(options=options).fit(searched)
        (FOLDER / name).mkdir(exist_ok=True)
        shutil.copy(run / "run.json", FOLDER / name)
        print_table(name, search.front_.assign(learner=[entry.sentence for entry in search.run_.front]))


if __name__ == "__main__":
    main()
