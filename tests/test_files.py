"""Full and read-only folders, and Windows, as mocks."""

import errno
import io
import os
import sys
from pathlib import Path

import pytest

from rulewright import files
from rulewright.cli.main import main
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS

IRIS = str(Path(__file__).parents[1] / "examples" / "iris.csv")


def failing(function, error, calls):
    """Fails on these calls, counted from 0."""
    seen = []

    def mock(*arguments, **keywords):
        seen.append(arguments)
        if len(seen) - 1 in calls:
            raise error
        return function(*arguments, **keywords)

    return mock


@pytest.mark.parametrize("fills_later", [False, True])
def test_a_full_folder_is_found_first_or_else_the_rules_still_print(tmp_path, monkeypatch, capsys, fills_later):
    monkeypatch.setattr(os, "fsync", failing(os.fsync, OSError(errno.ENOSPC, "No space left"), [fills_later]))
    assert main(["learn", IRIS, "-o", str(tmp_path / "model.json")]) == 2
    printed, notes = capsys.readouterr()
    assert notes.endswith(f"Error: {tmp_path / 'model.json'}: No space left.\n")
    assert parse_model(printed).n_rules if fills_later else notes.startswith("Error")
    assert not list(tmp_path.iterdir())


def test_a_read_only_folder_is_found_first(tmp_path, monkeypatch, capsys):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "open", refuse)
    monkeypatch.setattr(Path, "unlink", refuse)
    assert main(["learn", IRIS, "-o", str(tmp_path / "model.json")]) == 2
    assert capsys.readouterr().err == f"Error: {tmp_path / 'model.json'}: Read-only file system.\n"


def test_a_file_that_is_being_read_is_replaced_a_moment_later(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(os.replace, PermissionError(errno.EACCES, "Access is denied"), [0, 1]))
    with files.replacing(tmp_path / "run.json") as stream:
        stream.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_a_model_prints_on_a_narrow_stream_and_loads_back(monkeypatch, encoding):
    model = parse_model(
        f'y: {METHODS["regression"]}\nIF "a → b" is within (1 → 2 to 3 ← 4) AND c is near (0 ± 1) THEN y +1'
    )
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    print(model, flush=True)  # noqa: T201
    assert parse_model(sys.stdout.buffer.getvalue().decode(encoding)) == model
