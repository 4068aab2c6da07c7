"""The error for a user's mistake, and help in wording it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user can put right. The command prints the message alone and exits with 2."""


# From a keyword and its value, or None for no value, to what the user would type.
Spelling = Callable[[str, object], str]


def _as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=_as_keyword)


def option(name: str, *values: object) -> str:
    """An option as this caller would type it, for a message: `skip_lines=2`, or in a command `--skip-lines 2`.

    Several values are alternatives. Call it as the message is made, not on import. Work that is handed to another
    thread keeps its caller's spelling only under `contextvars.copy_context().run`.
    """
    return " or ".join(_spelling.get()(name, value) for value in values or [None])


@contextmanager
def spelling_options(spelling: Spelling) -> Iterator[None]:
    """Within the block, and in this thread alone, `option` spells this way."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Say what any mistake within the block is about, such as which of several tables."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, naming the nearest of `known`; empty if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
