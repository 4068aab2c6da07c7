"""Ending a search early, by a signal or a time limit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from rulewright.compiled import CancelFlag, cancel_flag

Reason = Literal["time limit", "SIGINT", "SIGTERM"]


@dataclass
class Stop:
    flag: CancelFlag = field(default_factory=cancel_flag)
    reason: Reason | None = None

    def request(self, reason: Reason) -> None:
        self.reason = self.reason or reason
        self.flag[0] = 1


@contextmanager
def stopping(seconds: float | None) -> Iterator[Stop]:
    """Within the block, the time limit and a first signal only raise a flag. A second signal acts as usual."""
    stop = Stop()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            _catch(signal.SIGINT, "SIGINT", stop, stack)
            _catch(signal.SIGTERM, "SIGTERM", stop, stack)
        if seconds is not None:
            timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), stop.request, ["time limit"])
            timer.start()
            stack.callback(timer.cancel)
        yield stop


def _catch(number: signal.Signals, reason: Reason, stop: Stop, stack: ExitStack) -> None:
    usual = signal.getsignal(number)
    if usual is None:  # Set outside Python, so it could not be put back.
        return

    def handle(*_: object) -> None:
        signal.signal(number, usual)
        stop.request(reason)

    signal.signal(number, handle)
    stack.callback(signal.signal, number, usual)
