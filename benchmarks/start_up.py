"""Wall-clock time of whole commands on a small table, with kernels cached and on the first run ever."""

import tempfile
from itertools import count
from pathlib import Path

from benchmarks.common import argument_parser, duration, print_table, run_command
from benchmarks.generated import local_experts, mixed_table


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--against", type=Path, metavar="SRC", help="another version's src folder, to run by turns")
    against = parser.parse_args().against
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
            rows.append({"command": label})
            for index, (version, env) in enumerate(versions.items()):
                cache = env | {"NUMBA_CACHE_DIR": str(folder / f"cache{next(numbers)}")}
                first, *later = (run_command(*arguments(folder / f"model{index}.json"), env=cache) for _ in range(4))
                rows[-1] |= {f"kernels cached{version}": duration(min(later)), f"empty cache{version}": duration(first)}
    print_table("Start to finish, 500 rows", rows)


if __name__ == "__main__":
    main()
