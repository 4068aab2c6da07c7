"""A trace of the training rows, so that a report can tell a fair test from a rehearsal.

It must not betray any one row, or a model file would confirm a guess about a patient. So each row hashes to a
bucket and a coin toss, and only each bucket's majority is kept. A training row agrees with its bucket about seven
times in ten, and any other row five: that shows in a table, and settles nothing for a single row.

The hashes are salted with a one-way digest of the whole table. So the traces of two tables that differ by one row have
nothing in common, and their difference does not point to that row.
"""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, kernel, read_only
from rulewright.model.inputs.cells import category_key
from rulewright.model.schema import UNSEEN, Column

_ROWS_PER_BUCKET = 4
_MOST_BYTES = 4096
# With fewer distinct rows, even a digest of the whole table could be guessed at.
_LEAST_ROWS = 8 * _ROWS_PER_BUCKET
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(msgspec.Struct, frozen=True):
    digest: int  # Of the whole table, in any order.
    majorities: bytes  # A bit for each bucket.
    agreement: float  # The share of the training rows that agree with theirs.
    # Format version 1 summed the rows' hashes for a digest, took no salt, and hashed categories by their codes.
    salted: bool = False

    def overlap(self, values: Floats, columns: Sequence[Column] = ()) -> tuple[float, float]:
        """An estimate of the share of `values` that were trained on, and its standard error."""
        hashes = _distinct_hashes(values, columns if self.salted else ())
        if self.digest == (_digest(hashes) if self.salted else int(hashes.sum()) & 0xFFFFFFFF):
            return 1.0, 0.0
        hashes, edge = _salted(hashes, self.digest) if self.salted else hashes, max(self.agreement - 0.5, 1e-9)
        return (_agreement(hashes, self.majorities) - 0.5) / edge, 0.5 / edge / len(hashes) ** 0.5


@kernel
def _row_hashes(values: Floats, first_key: Ints, keys: Floats) -> NDArray[np.uint64]:
    """A column whose `first_key` is not 0 holds codes, which stand for the keys from there on."""
    hashes = np.zeros(len(values), np.uint64)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            if first_key[column] and not np.isnan(value):
                value = keys[first_key[column] + int(value)]
            # Single precision forgives the last digit that parsers disagree on; zeros and NaNs get one pattern each.
            cell = np.float32(np.inf if np.isnan(value) else value + 0.0)
            mixed = (hashes[row] + np.uint64(cell.view(np.uint32)) + np.uint64(1)) * _SCRAMBLE
            mixed = (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLE
            hashes[row] = mixed ^ (mixed >> np.uint64(32))
    return hashes


def _distinct_hashes(values: Floats, columns: Sequence[Column]) -> NDArray[np.int64]:
    """Categories count by their words, since a model does not keep their codes."""
    first_key, keys = np.zeros(values.shape[1], np.int32), list[float]()
    for position, column in enumerate(columns):
        if column.kind == "category":
            first_key[position] = len(keys) + 1
            keys += [UNSEEN, *map(category_key, column.categories)]
    hashes = _row_hashes(read_only(values), first_key, np.array(keys, np.float64))
    hashes = np.sort((hashes >> np.uint64(1)).view(np.int64))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]


def _digest(hashes: NDArray[np.int64]) -> int:
    return int.from_bytes(blake2b(hashes.astype("<i8", copy=False).data, digest_size=4).digest())


def _salted(hashes: NDArray[np.int64], salt: int) -> NDArray[np.int64]:
    mixed = (hashes.view(np.uint64) ^ np.uint64(salt)) * _SCRAMBLE
    mixed = (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLE
    return (mixed >> np.uint64(24)).view(np.int64)


def _agreement(hashes: NDArray[np.int64], majorities: bytes) -> float:
    bits = np.unpackbits(np.frombuffer(majorities, np.uint8))
    return int(np.count_nonzero(bits[(hashes >> 1) % len(bits)] == hashes & 1)) / len(hashes)


def fingerprint(values: Floats, columns: Sequence[Column] = (), crowding: int = 1) -> Fingerprint | None:
    """`values` are the encoded training rows, with all the table's `columns`. Without those they are all numbers.

    With `crowding` times the rows in a bucket, that many traces together say about as little of a row as one does.
    """
    hashes = _distinct_hashes(values, columns)
    if len(hashes) < _LEAST_ROWS * crowding:
        return None
    digest, buckets = _digest(hashes), 8 * min(len(hashes) // (_LEAST_ROWS * crowding), _MOST_BYTES)
    hashes = _salted(hashes, digest)
    majorities = np.packbits(np.bincount((hashes >> 1) % buckets, (hashes & 1) - 0.5, buckets) > 0).tobytes()
    return Fingerprint(digest, majorities, round(_agreement(hashes, majorities), 4), salted=True)
