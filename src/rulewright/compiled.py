"""How kernels are compiled, cached and cancelled."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
# Compiled code cannot see a signal, so long kernels poll element 0 of this and return early once it is set.
CancelFlag = NDArray[np.uint8]

_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from rulewright\.([\w.]+) import", re.MULTILINE)


def cancel_flag() -> CancelFlag:
    return np.zeros(1, np.uint8)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A C-ordered view that cannot be written. Numba compiles anew for each mix of flags, so inputs get this one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@cache
def _sources_digest(source: Path) -> str:
    """A digest of a module and all that it imports from this package, by `from rulewright.x.y import name`."""
    texts: dict[Path, str] = {}
    pending = [source, Path(__file__)]
    while pending:
        path = pending.pop()
        if path not in texts and path.is_file():
            texts[path] = path.read_text(encoding="utf-8")
            pending += [Path(__file__).parent / f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(texts[path])]
    return hashlib.sha256("".join(sorted(texts.values())).encode()).hexdigest()


class _SourceKeyedCache(FunctionCache):
    """Numba's own cache misses an edit to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = super().load_overload(signature, context)
        if loaded is None:
            logging.getLogger(__name__).info("Compiling kernels for this machine. Later runs skip this.")
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run time, and this one nothing.
            super().save_overload(signature, compiled)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(**_DEFAULTS | options)(function)
        with suppress(RuntimeError):  # No writable folder: compile on each run.
            dispatcher._cache = _SourceKeyedCache(function)
        return dispatcher

    return decorate


# Numba passes a caller's fastmath on to callees that leave it unset, so it is always stated.
kernel = _compiler(fastmath=False)
# For inner loops that allocate nothing: without reference counts, slices are free and compiling is quicker.
# Reassociation lets sums vectorise. The flags that assume finite values stay off, since gaps are NaN.
inner_kernel = _compiler(fastmath={"reassoc"}, _nrt=False)
# For calls of a few microseconds. Giving up the GIL for so short a time costs a thread its turn.
brief_kernel = _compiler(fastmath=False, nogil=False)

# Compiled only as part of a kernel: no entry from Python. Only an allocating one pays for reference counts.
_helper = partial(register_jitable, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
helper = _helper(fastmath=False)
summing_helper = _helper(fastmath={"reassoc"})
allocating_helper = _helper(fastmath=False, _nrt=True)

# Helpers are compiled anew for each width of integer that they are given, and `int` leaves the width as it is.
as_int = cast(Callable[[Any], int], np.int64)
