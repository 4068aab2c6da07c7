"""The error for a user's mistake, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user can put right. The command prints the message alone and exits with 2."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, naming the nearest of `known`; empty if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
