"""A sign of life during long fits."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread

from rulewright.cli.console import note

# In seconds. A terminal's line is rewritten after the first; a log gets a new line after each wait, which doubles.
_QUIET, _FIRST_WAIT = 2.0, 5.0


class _Latest(logging.Handler):
    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


@contextmanager
def showing_progress(doing: str) -> Iterator[None]:
    """While the block runs long, say on standard error what it is `doing`, for how long, and how far the fit is."""
    logger, latest, done, start = logging.getLogger("rulewright.progress"), _Latest(), Event(), time.monotonic()

    def status() -> str:
        return ", ".join(filter(None, [f"{doing}: {time.monotonic() - start:.0f} s", latest.text]))

    ticker = Thread(target=_rewrite_line if sys.stderr.isatty() else _add_lines, args=(status, done), daemon=True)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(latest)
    logger.propagate = False
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        logger.removeHandler(latest)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def _rewrite_line(status: Callable[[], str], done: Event) -> None:
    width = 0
    while not done.wait(0.5 if width else _QUIET):
        text = status().ljust(width)
        width = len(text)
        print(text, end="\r", file=sys.stderr, flush=True)
    print(" " * width, end="\r" * bool(width), file=sys.stderr, flush=True)


def _add_lines(status: Callable[[], str], done: Event) -> None:
    for doublings in count():
        if done.wait(_FIRST_WAIT * 2**doublings):
            return
        note(f"{status()}.")
