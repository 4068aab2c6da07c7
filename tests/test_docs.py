"""Each page's `python` and `sh` examples run in order, in a folder of their own that holds the example tables."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from rulewright.cli.main import main

ROOT = Path(__file__).parents[1]
# A command that needs nothing of the shell but to split its words. It may go on after a backslash.
PLAIN_COMMAND = re.compile(r"^rulewright ((?:\\\n|[^\n\\|&;<>()$`*?~\[{])*)\n", re.MULTILINE)


def examples_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token for token in tokens if token.type == "fence" and token.info in ("python", "sh")]


MANUAL = [page for page in sorted(ROOT.glob("docs/*.md")) if examples_of(page)]


def in_a_shell(text):
    subprocess.run(["bash", "-euo", "pipefail", "-c", text], check=True, stdin=subprocess.DEVNULL, timeout=600)


def in_this_process(text):
    """A new Python for each command would take most of the time, so the shell gets only what needs it."""
    for place, part in enumerate(PLAIN_COMMAND.split(text)):
        if place % 2:
            assert main(shlex.split(part.replace("\\\n", ""), comments=True)) == 0, f"rulewright {part}"
        elif part:
            in_a_shell(part)


def script_for(page):
    """One program, so that Python examples share their names. They keep their line numbers, for tracebacks."""
    lines = []
    for example in examples_of(page):
        lines += [""] * (example.map[0] + 1 - len(lines))
        lines += example.content.splitlines() if example.info == "python" else [f"_shell({example.content!r})"]
    return "\n".join(lines)


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(page, shell=in_this_process):
        script = Path(f"{page.stem}_page.py")
        script.write_text(script_for(page), encoding="utf-8")
        runpy.run_path(str(script), {"_shell": shell}, "__main__")

    return run


def test_the_readme_runs_with_the_installed_command(run_page):
    run_page(ROOT / "README.md", in_a_shell)


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_the_examples_run(page, run_page):
    run_page(page)


@pytest.mark.parametrize(
    "example",
    [
        "```sh\nfalse | cat\ntrue\n```",
        "```sh\ntrue\nrulewright learn \\\n  absent.csv\ntrue\n```",
        "```python\nassert not ready\n```",
    ],
)
def test_a_broken_example_is_caught_at_its_line(example, run_page):
    page = Path("page.md")
    page.write_text(f"```python\nready = True\n```\n\n{example}\n")
    with pytest.raises((AssertionError, subprocess.CalledProcessError)) as failure:
        run_page(page)
    assert [line.lineno + 1 for line in failure.traceback if Path(line.path).name == "page_page.py"] == [6]
