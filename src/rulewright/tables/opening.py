"""From a path to a Grid: standard input, compression, and which format a file is in."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import chardet

from rulewright.data.limits import check_width
from rulewright.errors import InputError, option
from rulewright.files import PathLike
from rulewright.tables.arff import arff_grid
from rulewright.tables.delimited import delimited_grid
from rulewright.tables.excel import excel_grid
from rulewright.tables.grid import Grid
from rulewright.tables.options import FileOptions
from rulewright.tables.parquet import parquet_grid

_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF_START = re.compile(r"(?:\s|%[^\n]*)*+@(relation|attribute)\s", re.IGNORECASE)
_OTHER_TEXT_START = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html)', re.IGNORECASE)
_HEAD = 1 << 22
# Tables have too little prose to tell more code pages apart: Western names would come out as Thai or Polish.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251")


def label_of(path: PathLike) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of each mistake found in it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label_of(path)}: {error}") from error.__cause__
    except UnicodeError as error:
        raise InputError(
            f"{label_of(path)}: The text is not all in one encoding ({error}). "
            f"Save it as UTF-8, or pass {option('encoding')}, such as {option('encoding', 'cp1252')}."
        ) from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"{label_of(path)}: The compressed file is damaged or cut short ({error}).") from error


@contextmanager
def open_grid(path: PathLike, options: FileOptions, expected: Collection[str] = ()) -> Iterator[Grid]:
    """The format is told from the content, never the name. `expected` names help to find the header."""
    with ExitStack() as stack:
        stream = _seekable_bytes(path, stack)
        head = stream.read(_HEAD)
        stream.seek(0)
        if head.startswith(_WORKBOOK_MARKS):
            grid = excel_grid(stream, options, expected)
        elif head.startswith(b"PAR1") and b"\0" in head:
            grid = parquet_grid(stream)
        else:
            grid = _text_grid(stack.enter_context(_decoded(stream, head, options)), options, expected)
        check_width(len(grid.names))
        yield grid


def _seekable_bytes(path: PathLike, stack: ExitStack) -> IO[bytes]:
    stream: IO[bytes] = (
        sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
    )
    if str(path) == "-" or not stream.seekable():
        copy = stack.enter_context(SpooledTemporaryFile(_HEAD))  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        stream = copy
        stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    for mark, decompress in _DECOMPRESSORS.items():
        if start.startswith(mark):
            return stack.enter_context(decompress(stream))
    return stream


def _decoded(stream: IO[bytes], head: bytes, options: FileOptions) -> io.TextIOWrapper:
    encoding = options.encoding or chardet.detect(head, max_bytes=_HEAD, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("This is not a table. Rulewright reads CSV and other text, Excel, Parquet, ARFF and KEEL.")
    try:
        # Only the head is known to be ASCII.
        return io.TextIOWrapper(stream, "utf-8" if encoding == "ascii" else encoding)
    except LookupError as error:
        raise InputError(f"There is no text encoding named {encoding!r}.") from error


def _text_grid(text: io.TextIOWrapper, options: FileOptions, expected: Collection[str]) -> Grid:
    start = text.read(1 << 18)
    text.seek(0)
    if _OTHER_TEXT_START.match(start):
        raise InputError("This is JSON, XML or HTML, not a table. Save it as CSV.")
    grid = arff_grid(text) if _ARFF_START.match(start) else delimited_grid(text, options, expected)
    if not options.encoding and not text.encoding.lower().startswith("utf"):
        grid.notes.append(f"Read the text as {text.encoding}. If letters look wrong, pass {option('encoding')}.")
    return grid
