"""What threads and clusters both offer."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from rulewright.compiled import CancelFlag

Item = TypeVar("Item")
Result = TypeVar("Result")

# How long a wait lasts before the cancel flag is looked at again.
POLL_SECONDS = 0.1


class Cancelled(Exception):
    """The cancel flag was set during a map, so its remaining results are missing or cut short."""


class Workers(Protocol):
    count: int

    def map(self, function: Callable[[Any, Item, CancelFlag], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`function(shared, item, cancel)` for each item, in order. It must be importable by name."""
        ...
