"""Other Python processes that run beside a block of code, and never outlive this one."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread


@contextmanager
def running_aside(module: str, *arguments: str) -> Iterator[None]:
    """Run a module silently, if a process can be started. The block's end waits for it; an exception ends it."""
    # Without -P, files in the working folder would stand in for the modules that it imports.
    command, silent = [sys.executable, "-P", "-m", module, *arguments], subprocess.DEVNULL
    with ExitStack() as stack:
        process = None
        with suppress(OSError):
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent)
            )
            stack.callback(process.kill)
        yield
        if process:
            process.wait()


def end_with_parent() -> None:
    """For a module that runs aside. However its parent ends, even by SIGKILL, that closes its standard input."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    Thread(target=watch, daemon=True).start()
