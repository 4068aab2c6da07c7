"""Files that are written whole or not at all, and the versioned JSON that Rulewright stores."""

import errno
import os
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import msgspec

from rulewright.errors import InputError

# Readers pass over fields that they do not know, so a field that changes answers needs a version that they refuse.
FORMAT_VERSION = 2

PathLike = str | os.PathLike[str]

# What only a write can fail with, and without naming its file.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# On Windows a file cannot be replaced while it is being read. These are the pauses between tries, in seconds.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path` and rename on success, so that a failure leaves the old file as it was."""
    with _naming(path):
        if _is_stream(path):
            with Path(path).open("wb") as stream:
                yield stream
            return
        with _draft(path) as draft:
            with draft.open("xb") as stream:
                if Path(path).exists():
                    draft.chmod(Path(path).stat().st_mode)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _rename(draft, Path(path).resolve())


def check_writable(path: PathLike) -> None:
    """Fail now, as `replacing` would after the work, if the folder is full or read-only."""
    if not _is_stream(path):
        with _naming(path), _draft(path) as draft, draft.open("xb") as stream:
            stream.write(bytes(4096))
            stream.flush()
            os.fsync(stream.fileno())


def _is_stream(path: PathLike) -> bool:
    """A pipe or a device must not be renamed over."""
    return Path(path).exists() and not Path(path).is_file()


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = os.fspath(path)
        raise


@contextmanager
def _draft(path: PathLike) -> Iterator[Path]:
    """A name beside the file, which is gone afterwards and which no message shows."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.tmp")
    try:
        yield draft
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


class _Header(msgspec.Struct):
    format: str
    version: int


def write_document(path: PathLike, kind: str, content: msgspec.Struct, *, indent: int = 2) -> None:
    """Store `content` under the header {"format": "rulewright-KIND", "version": N}."""
    document = {"format": f"rulewright-{kind}", "version": FORMAT_VERSION, **msgspec.to_builtins(content)}
    with replacing(path) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(document), indent=indent) + b"\n")


def read_document(path: PathLike, kind: str, content_type: Any) -> Any:
    """Read what `write_document` stored. Another kind of file, a newer version or damage is an InputError."""
    raw = Path(path).read_bytes().removeprefix(BOM_UTF8)
    try:
        header = msgspec.json.decode(raw, type=_Header)
        if header.format != f"rulewright-{kind}":
            raise InputError(f"{path} is a {header.format.replace('-', ' ')} file, but a {kind} is needed here.")
        if header.version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header.version}, and this Rulewright reads up to {FORMAT_VERSION}. "
                "Upgrade Rulewright to open it."
            )
        return msgspec.json.decode(raw, type=content_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is not a Rulewright {kind}: {error}") from error
