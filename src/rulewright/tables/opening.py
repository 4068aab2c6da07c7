"""From a path to a Grid: standard input, compression, and which format a file is in."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import chardet

from rulewright.data.limits import MAX_LINE_CHARACTERS, check_unpacked, check_width
from rulewright.errors import InputError, option
from rulewright.files import PathLike
from rulewright.tables.arff import arff_grid
from rulewright.tables.delimited import delimited_grid
from rulewright.tables.excel import excel_grid
from rulewright.tables.grid import Grid
from rulewright.tables.options import FileOptions
from rulewright.tables.typed import PACKAGE_MARKS, package_grid, parquet_grid

_DECOMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF_START = re.compile(r"(?:\s|%[^\n]*)*+@(relation|attribute)\s", re.IGNORECASE)
_OTHER_TEXT_START = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|<\?xml|<!doctype|<html)', re.IGNORECASE)
_HEAD = 1 << 22
# Tables have too little prose to tell more code pages apart: Western names would come out as Thai or Polish.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251")
_LETTERS_ONLY = bytes(byte if byte > 127 or chr(byte).isalpha() else 32 for byte in range(256))


class _Text(io.TextIOWrapper):
    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        if len(line := super().readline(MAX_LINE_CHARACTERS + 1)) > MAX_LINE_CHARACTERS:
            raise InputError(f"A line has over {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
        return line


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
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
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
        elif package := next((name for name, mark in PACKAGE_MARKS.items() if re.match(mark, head)), None):
            grid = package_grid(stream, package)
        else:
            grid = _text_grid(stack.enter_context(_decoded(stream, head, options)), options, expected)
        check_width(len(grid.names))
        yield grid


def _seekable_bytes(path: PathLike, stack: ExitStack) -> IO[bytes]:
    stream: IO[bytes] = (
        sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
    )
    if str(path) == "-" or not stream.seekable():
        stream = _copied(stream, stack)
    start, size = stream.read(8), stream.seek(0, io.SEEK_END)
    stream.seek(0)
    for mark, decompress in _DECOMPRESSORS.items():
        if re.match(mark, start):
            return _copied(stack.enter_context(decompress(stream)), stack, size)
    if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(stream):
        archive = stack.enter_context(zipfile.ZipFile(stream))
        check_unpacked(sum(each.file_size for each in archive.infolist()), size)
        # Folders, and what macOS adds, do not count. A workbook is an archive of several files.
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if len(names) == 1 and not archive.getinfo(names[0]).flag_bits & 1:  # The flag of a password.
            try:
                return _copied(stack.enter_context(archive.open(names[0])), stack, size)
            except NotImplementedError as error:
                raise InputError("This zip uses a method, such as Deflate64, that is not read. Unpack it.") from error
    stream.seek(0)
    return stream


def _copied(stream: IO[bytes], stack: ExitStack, n_packed: int | None = None) -> IO[bytes]:
    copy = stack.enter_context(SpooledTemporaryFile(_HEAD))  # noqa: SIM115
    while piece := stream.read(_HEAD):
        copy.write(piece)
        check_unpacked(copy.tell(), n_packed or copy.tell())
    copy.seek(0)
    return copy


def _decoded(stream: IO[bytes], head: bytes, options: FileOptions) -> io.TextIOWrapper:
    if b"\0" not in head and not head.isascii():  # A table's digits and separators would drown its few telling words.
        head = b"".join(word for word in dict.fromkeys(head.translate(_LETTERS_ONLY).split()) if not word.isascii())
    encoding = options.encoding or chardet.detect(head, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("This is not a table in text, Excel, Parquet, Stata, SAS, SPSS, ARFF or KEEL.")
    try:
        # Only the head is known to be ASCII.
        return _Text(stream, "utf-8" if encoding == "ascii" else encoding)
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
