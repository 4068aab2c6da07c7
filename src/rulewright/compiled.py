"""How kernels are compiled, cached and cancelled."""

import gc
import hashlib
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
# Compiled code cannot see a signal, so long kernels poll element 0 of this and return early once it is set.
CancelFlag = NDArray[np.uint8]

# The folders whose code decides what a learner learns and how it scores.
_LEARNING_CODE = ("data", "model", "learning", "evaluation", "design")
# Of each kernel, this many entries of other code stay in the cache, for other installs that share the folder.
_STALE_ENTRIES = 8
_CHECKSUM_BYTES = 32
# A process that has been compiling a kernel for so many seconds may be suspended, and is waited for no longer.
_LONGEST_WAIT = 60


def cancel_flag() -> CancelFlag:
    return np.zeros(1, np.uint8)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A C-ordered view that cannot be written. Numba compiles anew for each mix of flags, so inputs get this one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@cache
def learning_code_digest() -> str:
    """Differs between two installs that might give one learner different scores."""
    sources = (path for folder in _LEARNING_CODE for path in (Path(__file__).parent / folder).rglob("*.py"))
    return _digest(sorted(path.read_text(encoding="utf-8") for path in sources))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _global_names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _global_names(each))
    return [*code.co_names, *inner]


def _function_parts(function: FunctionType, packages: set[str]) -> list[Any]:
    names, scope = _global_names(function.__code__), function.__globals__
    used = [scope[name] for name in names if name in scope]
    for module in [each for each in used if isinstance(each, ModuleType) and each.__name__.split(".")[0] in packages]:
        used += [vars(module)[name] for name in names if name in vars(module)]
    options = getattr(function, "compile_options", None)
    if options is None:  # An intrinsic, or the stub of an overload, which any function beside it may implement.
        used += [each for each in scope.values() if isinstance(each, FunctionType) and each.__globals__ is scope]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, options, closure, used]


def _ingredients(value: Any, packages: set[str], seen: set[Any]) -> Iterator[object]:
    """All that goes into a kernel: its bytecode, and the constants and functions that it names, and so on down.

    This reads the code in memory, which is what gets compiled even if a file has changed since it was imported.
    """
    value, parts = getattr(value, "__wrapped__", value) if callable(value) else value, []
    if isinstance(value, FunctionType | type):
        yield value.__module__, value.__qualname__, getattr(value, "_fields", None)
        if value not in seen and str(value.__module__).split(".")[0] in packages:
            seen.add(value)
            if isinstance(value, FunctionType):
                parts = _function_parts(value, packages)
            else:
                parts = [each for each in vars(value).values() if isinstance(each, FunctionType)]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = list(value.co_consts)
    elif isinstance(value, numba.types.BaseTuple):
        yield getattr(value, "fields", None)  # The name of a named tuple's type leaves these out.
        parts = list(cast(Any, value))
    elif isinstance(value, tuple | list | dict):
        yield len(value), getattr(value, "_fields", None)
        parts = list(value.items() if isinstance(value, dict) else value)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    else:
        yield value.__name__ if isinstance(value, ModuleType) else re.sub(r" at 0x\w+", "", repr(value))
    for part in parts:
        yield from _ingredients(part, packages, seen)


class _KernelCache(NullCache):
    """One file for each kernel, digest of its code and signature, which starts with a checksum of the rest.

    Numba's own cache misses an edit to a callee in another file, fails on a damaged file, and does not read a folder
    that it cannot write. And with this one, a process waits for a kernel that another is compiling.
    """

    def __init__(self, function: Any) -> None:
        self.function, self.name = function, re.sub("[<>]", "", f"{function.__module__}.{function.__qualname__}")
        self._claims = ExitStack()

    def _folders(self) -> list[Path]:
        if chosen := vars(numba.config)["CACHE_DIR"]:
            return [Path(chosen) / "rulewright"]
        beside_source = Path(self.function.__code__.co_filename).parent / "__pycache__"
        return [beside_source, Path(user_cache_dir("rulewright", appauthor=False))]

    def _packages(self) -> set[str]:
        return {"rulewright", self.function.__module__.split(".")[0]}

    def _code_digest(self) -> str:
        parts = _ingredients(self.function, self._packages(), set())
        return _digest([sys.version_info, numba.__version__, np.__version__, *parts])

    def _digests(self, signature: Any, codegen: Any) -> tuple[str, str]:
        """Of the code, and of the arguments and the machine that it is compiled for."""
        switches = [vars(numba.config)[name] for name in ("BOUNDSCHECK", "OPT")]
        variant = [codegen.magic_tuple(), switches, *_ingredients(signature, self._packages(), set())]
        return self._code_digest(), _digest(variant)

    def has_entry(self) -> bool:
        pattern = f"{self.name}-{self._code_digest()}-*.nbc"
        with suppress(OSError):
            return any(any(folder.glob(pattern)) for folder in self._folders())
        return False

    def is_writable(self) -> bool:
        for folder in self._folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=folder).close()
                return True
        return False

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """A caller is claimed before its callees, and by one thread of a process at a time, so no two wait in turn."""
        with global_compiler_lock, _collection_paused(), self._claims:
            yield

    def _claim(self) -> None:
        from filelock import FileLock, Timeout  # It is slow to import, and only a miss needs it.

        for folder in self._folders():
            with suppress(OSError, NotImplementedError):
                folder.mkdir(parents=True, exist_ok=True)
                with suppress(Timeout):
                    self._claims.enter_context(FileLock(folder / f"{self.name}.lock", _LONGEST_WAIT))
                return

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = "-".join([self.name, *self._digests(signature, context.codegen())])
        if found := self._load(name, context):
            return found
        logging.getLogger(__name__).info("Compiling kernels for this machine. Later runs skip this.")
        self._claim()
        return self._load(name, context)

    def _load(self, name: str, context: Any) -> Any:
        for folder in self._folders():
            # An intact entry can still name a class that has moved since.
            with suppress(OSError, ImportError, AttributeError):
                entry = (folder / f"{name}.nbc").read_bytes()
                checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(content).digest():
                    return CompileResult._rebuild(context, *serialize.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses, which hold in this process alone.
            return
        code, variant = self._digests(signature, compiled.codegen)
        content = serialize.dumps(compiled._reduce())
        for folder in self._folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{self.name}-{code}-{variant}.nbc").write_bytes(hashlib.sha256(content).digest() + content)
                self._drop_stale(folder, code)
                return
        _warn_of_no_cache(folder)

    def _drop_stale(self, folder: Path, code: str) -> None:
        with suppress(OSError):  # Another process may be doing the same.
            stale = [path for path in folder.glob(f"{self.name}-*.nbc") if code not in path.name]
            for path in sorted(stale, key=lambda path: path.stat().st_mtime)[:-_STALE_ENTRIES]:
                path.unlink()


def is_worth_sharing(function: Any) -> bool:
    """Whether a kernel has yet to be compiled, for any arguments, and another process could leave it in the cache."""
    if vars(numba.config)["DISABLE_JIT"] or function.signatures:
        return False
    return not function._cache.has_entry() and function._cache.is_writable()


@cache
def _warn_of_no_cache(folder: Path) -> None:
    logging.getLogger(__name__).warning(
        "Kernels cannot be saved in %s, so each run compiles them. Set NUMBA_CACHE_DIR to a writable folder.", folder
    )


@contextmanager
def _collection_paused() -> Iterator[None]:
    """The compiler makes millions of objects that stay alive, which Python would keep searching for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _kernel(**options: Any) -> Callable[[Function], Function]:
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options

    def decorate(function: Any) -> Any:
        function.compile_options = options
        dispatcher: Any = cast(Any, numba.njit)(**options)(function)
        dispatcher._cache = _KernelCache(function)
        if not vars(numba.config)["DISABLE_JIT"]:
            dispatcher.compile = dispatcher._cache.compiling()(dispatcher.compile)
        return dispatcher

    return decorate


def _helper(**options: Any) -> Callable[[Function], Function]:
    options = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    options.setdefault("forceinline", False)  # Unset, it too would pass from a caller to all that it calls.

    def decorate(function: Any) -> Any:
        function.compile_options = options
        return register_jitable(**options)(function)

    return decorate


# Numba passes a caller's fastmath on to callees that leave it unset, so it is always stated.
kernel = _kernel(fastmath=False)
# For inner loops that allocate nothing: without reference counts, slices are free and compiling is quicker.
# Reassociation lets sums vectorise. The flags that assume finite values stay off, since missing values are NaN.
inner_kernel = _kernel(fastmath={"reassoc"}, _nrt=False)
# The same, but sums keep the order that they are written in.
exact_kernel = _kernel(fastmath=False, _nrt=False)
# For calls of a few microseconds. Giving up the GIL for so short a time costs a thread its turn.
brief_kernel = _kernel(fastmath=False, nogil=False)

# Compiled only as part of a kernel: no entry from Python. Only an allocating one pays for reference counts.
helper = _helper(fastmath=False)
summing_helper = _helper(fastmath={"reassoc"})
allocating_helper = _helper(fastmath=False, _nrt=True)
# For a step of an inner loop whose arguments would cost more to pass than its work. It is copied into each caller.
hot_helper = _helper(fastmath=False, forceinline=True)
# A helper is optimised again, with all that it calls, inside each function above it. This is pasted into its caller
# instead, and takes the caller's options: for a function with one caller and large callees.
inlined = _kernel(fastmath=False, _nrt=False, inline="always")

# Helpers are compiled anew for each width of integer that they are given, and `int` leaves the width as it is.
as_int = cast(Callable[[Any], int], np.int64)
