"""Wall-clock time of whole commands on a small table, with kernels cached and on the first run ever."""

import tempfile
from pathlib import Path

from benchmarks.common import duration, print_table, run_command, shared_dir
from benchmarks.generated import local_experts, mixed_table


def main():
    shared_dir(__doc__)
    with tempfile.TemporaryDirectory() as name:
        table, predictions, model = (Path(name, file) for file in ("table.csv", "predictions.csv", "model.json"))
        mixed_table(500, 8).to_csv(table, index=False)
        local_experts(500, 8).to_csv(predictions, index=False)
        commands = {
            "--help": ["--help"],
            "learn": ["learn", table, "-o", model],
            "learn --learner furia": ["learn", table, "--learner", "furia"],
            "predict": ["predict", model, table],
            "combine": ["combine", predictions],
        }
        rows = []
        for index, (label, arguments) in enumerate(commands.items()):
            cache = {"NUMBA_CACHE_DIR": str(Path(name, f"cache{index}"))}
            first, *later = (run_command(*arguments, env=cache) for _ in range(4))
            rows.append({"command": label, "kernels cached": duration(min(later)), "empty cache": duration(first)})
    print_table("Start to finish, 500 rows", rows)


if __name__ == "__main__":
    main()
