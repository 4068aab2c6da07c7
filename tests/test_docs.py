"""Each page's `python` and `sh` examples run in order, in a folder of their own that holds the example tables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]


def examples_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token for token in tokens if token.type == "fence" and token.info in ("python", "sh")]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples_of(page)]


def script_for(page):
    """One program, so that Python examples share their names. They keep their line numbers, for tracebacks."""
    lines = ["import subprocess as _shell"]
    for example in examples_of(page):
        lines += [""] * (example.map[0] + 1 - len(lines))
        if example.info == "python":
            lines += example.content.splitlines()
        else:
            lines.append(f"_shell.run(['bash', '-euo', 'pipefail', '-c', {example.content!r}], check=True)")
    return "\n".join(lines)


def run_page(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    script = folder / f"{page.stem}_page.py"
    script.write_text(script_for(page), encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("example", ["```sh\nfalse | cat\ntrue\n```", "```python\nassert not ready\n```"])
def test_a_broken_example_is_caught_at_its_line(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nready = True\n```\n\n{example}\n")
    done = run_page(page, tmp_path)
    assert done.returncode
    assert 'page_page.py", line 6' in done.stderr
