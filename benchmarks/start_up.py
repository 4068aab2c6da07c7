"""Wall-clock time of whole commands on a small table, with kernels cached and on the first run ever."""

import tempfile
from collections import defaultdict
from itertools import count, product
from pathlib import Path

from benchmarks.common import argument_parser, duration, print_table, run_command
from benchmarks.generated import local_experts, mixed_table


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--against", type=Path, metavar="SRC", help="another version's src folder, to run by turns")
    parser.add_argument("--rounds", type=int, default=3, help="first runs of each command; the quickest counts")
    options = parser.parse_args()
    against = options.against
    versions = {"": {}} | ({", the other version": {"PYTHONPATH": str(against.resolve())}} if against else {})
    with tempfile.TemporaryDirectory() as name:
        folder, numbers, rows = Path(name), count(), []
        table, predictions = folder / "table.csv", folder / "predictions.csv"
        mixed_table(500, 8).to_csv(table, index=False)
        local_experts(500, 8).to_csv(predictions, index=False)
        commands = {
            "--help": lambda model: ["--help"],
            "learn": lambda model: ["learn", table, "-o", model],
            "learn --learner furia": lambda model: ["learn", table, "--learner", "furia"],
            "predict": lambda model: ["predict", model, table],
            "evolve --generations 1": lambda model: [
                *("evolve", table, "--generations", 1, "-o", folder / f"run{next(numbers)}")
            ],
            "combine": lambda model: ["combine", predictions],
        }
        for label, arguments in commands.items():
            cached, empty = defaultdict(list), defaultdict(list)
            for _, (index, (version, env)) in product(range(options.rounds), enumerate(versions.items())):
                cache = env | {"NUMBA_CACHE_DIR": str(folder / f"cache{next(numbers)}")}
                first, *later = (run_command(*arguments(folder / f"model{index}.json"), env=cache) for _ in range(3))
                empty[version].append(first)
                cached[version].extend(later)
            rows.append({"command": label})
            for version in versions:
                rows[-1][f"kernels cached{version}"] = duration(min(cached[version]))
                rows[-1][f"empty cache{version}"] = duration(min(empty[version]))
    print_table("Start to finish, 500 rows", rows)


if __name__ == "__main__":
    main()
