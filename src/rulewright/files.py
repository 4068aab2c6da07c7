"""Files that are written whole or not at all, and the versioned JSON that Rulewright stores."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import msgspec

from rulewright.errors import InputError

# Readers pass over fields that they do not know, so a field that changes answers needs a version that they refuse.
FORMAT_VERSION = 2

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path` and rename on success, so that a failure leaves the old file as it was."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device must not be renamed over.
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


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
    raw = Path(path).read_bytes()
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
