"""Every benchmark in turn, each in a process of its own: first the timings of all features, then the rest."""

import subprocess
import sys
from pathlib import Path

from benchmarks.common import argument_parser

FOLDER = Path(__file__).parent


def benchmark_names():
    names = [path.stem for path in sorted(FOLDER.glob("[a-z]*.py")) if "\ndef main(" in path.read_text("utf-8")]
    return sorted(names, key=lambda name: name not in ("features", "start_up"))


def main():
    names = benchmark_names()
    parser = argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the benchmarks to run")
    options = parser.parse_args()
    failed = []
    for name in options.only:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", options.shared], cwd=FOLDER.parent).returncode:
            failed.append(name)
    if failed:
        raise SystemExit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
