"""Notes for the person at the terminal. Results go to standard output instead."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def note(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def save_model(model: Any, output: Path, noun: str = "model") -> None:
    """If the file cannot be written the rules are printed, so that the fit is not lost: a printout loads as a model."""
    try:
        model.save(output)
    except OSError:
        print(model, flush=True)
        raise
    note(f"Saved the {noun} to {output}.")


class _OnceEach(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            note(message)


@contextmanager
def showing_library_notes() -> Iterator[None]:
    """Show each of the library's log messages once: every kernel that compiles logs the same line."""
    logger, handler = logging.getLogger("rulewright"), _OnceEach()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
