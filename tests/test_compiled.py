"""The kernels' cache. Loading a module again stands for a new run: it makes new kernels, with nothing compiled."""

import gc
import importlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest
from filelock import FileLock

from rulewright import compiled
from rulewright.parallel.aside import running_aside

CALLER = """
from rulewright.compiled import kernel
from toy.callee import answer

@kernel
def call():
    return answer()
"""
CALLEE = """
from rulewright.compiled import helper, summing_helper
from toy.constants import BASE

@{decorator}
def answer():
    return BASE + {added}

def complain():
    raise ValueError({message!r})
"""


class Toy:
    """A package whose kernel calls a helper in a second file, which reads a constant from a third."""

    def __init__(self, root):
        self.folder, self.user_cache = root / "toy", root / "user"
        self.folder.mkdir()
        self.write()

    def write(self, base=10, added=1, message="no", decorator="helper"):
        (self.folder / "caller.py").write_text(CALLER)
        (self.folder / "callee.py").write_text(CALLEE.format(added=added, message=message, decorator=decorator))
        (self.folder / "constants.py").write_text(f"BASE = {base}")

    def forget(self):
        for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
            del sys.modules[name]

    def load(self):
        self.forget()
        importlib.invalidate_caches()
        return importlib.import_module("toy.caller").call

    def run(self):
        call = self.load()
        return call(), "cached" if call.stats.cache_hits else "compiled"

    def entries(self):
        return list(self.folder.glob("__pycache__/*.nbc"))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy = Toy(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(compiled, "user_cache_dir", lambda *_, **__: toy.user_cache)
    yield toy
    toy.forget()


def refuse_writes(monkeypatch, folder):
    """File modes would not stop a test that runs as root."""
    write = Path.write_bytes

    def guarded(path, content):
        if path.is_relative_to(folder):
            raise PermissionError(path)
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", guarded)


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"added": 2}, (12, "compiled")),
        ({"base": 20}, (21, "compiled")),
        ({"decorator": "summing_helper"}, (11, "compiled")),
        ({"message": "never"}, (11, "cached")),
    ],
)
def test_only_an_edit_that_reaches_a_kernel_compiles_it_again(toy, edit, expected):
    assert toy.run() == (11, "compiled")
    toy.write(**edit)
    assert toy.run() == expected


def test_another_process_finds_the_entry_unless_it_checks_bounds(toy):
    program = "from toy.caller import call; print(call(), len(call.stats.cache_hits))"

    def run(bounds):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_BOUNDSCHECK": bounds}
        return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split()

    assert [run("0"), run("0"), run("1")] == [["11", "0"], ["11", "1"], ["11", "0"]]


def test_an_edit_after_import_does_not_file_old_code_as_new(toy):
    call = toy.load()
    toy.write(added=2)
    assert call() == 11
    assert toy.run() == (12, "compiled")


@pytest.mark.parametrize("damage", [lambda _: b"", lambda old: old[:-99], lambda old: old[:500] + b"?!" + old[502:]])
def test_a_damaged_entry_is_a_miss_and_is_replaced(toy, damage):
    toy.run()
    (entry,) = toy.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [toy.run(), toy.run()] == [(11, "compiled"), (11, "cached")]


def test_garbage_collection_resumes_after_a_compile_that_fails(toy):
    toy.write(added="'text'")
    with pytest.raises(numba.TypingError):
        toy.run()
    assert gc.isenabled()


def test_stale_entries_are_bounded(toy, monkeypatch):
    monkeypatch.setattr(compiled, "_STALE_ENTRIES", 1)
    for added in range(4):
        toy.write(added=added)
        toy.run()
    assert len(toy.entries()) == 2
    assert toy.run() == (13, "cached")


def test_a_read_only_install_uses_its_own_cache_and_then_the_users(toy, monkeypatch):
    toy.run()
    refuse_writes(monkeypatch, toy.folder)
    assert toy.run() == (11, "cached")
    assert not toy.user_cache.exists()
    toy.write(added=2)
    assert [toy.run(), toy.run()] == [(12, "compiled"), (12, "cached")]
    assert len(list(toy.user_cache.iterdir())) == 1


def test_with_nowhere_to_write_the_answer_is_right_and_the_user_is_told_once(toy, monkeypatch, caplog):
    toy.run()
    refuse_writes(monkeypatch, toy.folder.parent)
    toy.write(added=2)
    assert [toy.run(), toy.run()] == [(12, "compiled")] * 2
    assert caplog.text.count("Set NUMBA_CACHE_DIR") == 1


def test_the_learning_digest_follows_the_learning_code_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "__file__", str(tmp_path / "compiled.py"))
    digests = []
    for name in ("learning/covering/fit.py", "cli/main.py", "model/inference.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"# {name}")
        digests.append(compiled.learning_code_digest.__wrapped__())
    assert digests[0] == digests[1] != digests[2]


def share_path(toy, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(toy.folder.parent), *sys.path]))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_another_process_can_fill_the_cache(toy, monkeypatch):
    share_path(toy, monkeypatch)
    (toy.folder / "warm.py").write_text("from toy.caller import call; call()")
    assert compiled.is_worth_sharing(toy.load())
    with running_aside("toy.warm"):
        pass
    assert not compiled.is_worth_sharing(toy.load()) and toy.run() == (11, "cached")
    toy.write(added=2)
    assert compiled.is_worth_sharing(toy.load())


def test_a_cache_folder_that_cannot_be_made_is_not_shared(toy, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(toy.folder / "caller.py" / "cache"))
    assert not compiled.is_worth_sharing(toy.load())
    assert toy.run() == (11, "compiled")


def test_a_kernel_that_another_process_is_compiling_is_waited_for(toy, monkeypatch):
    share_path(toy, monkeypatch)
    started = toy.folder / "started"
    (toy.folder / "warm.py").write_text(f"""
import pathlib, time
from numba.core import event
from toy.caller import call

class Slow(event.Listener):
    def on_start(self, _):
        pathlib.Path({str(started)!r}).touch()
        time.sleep(0.3)
    def on_end(self, _):
        pass

event.register("numba:compile", Slow())
call()
""")
    with running_aside("toy.warm"):
        wait_for(started.exists)
        assert not toy.entries()
        assert toy.run() == (11, "cached")


def test_a_lock_that_is_never_released_only_delays(toy, monkeypatch):
    monkeypatch.setattr(compiled, "_LONGEST_WAIT", 0.05)
    with FileLock(toy.folder / "__pycache__" / "toy.caller.call.lock"):
        assert toy.run() == (11, "compiled")


@pytest.mark.skipif(os.name != "posix", reason="It sends signals.")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_process_aside_ends_with_its_parent(toy, monkeypatch, name):
    share_path(toy, monkeypatch)
    alive, started = toy.folder / "alive", toy.folder / "started"
    (toy.folder / "warm.py").write_text(f"""
import filelock, pathlib, time
from rulewright.parallel.aside import end_with_parent

end_with_parent()
with filelock.FileLock({str(alive)!r}):
    pathlib.Path({str(started)!r}).touch()
    time.sleep(60)
""")
    program = """
import signal
from rulewright.parallel.aside import running_aside

signal.signal(signal.SIGINT, signal.default_int_handler)
with running_aside("toy.warm"):
    pass
"""
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as parent:
        wait_for(started.exists)
        parent.send_signal(getattr(signal, name))
    with FileLock(alive, timeout=20) as lock:
        assert lock.is_locked
