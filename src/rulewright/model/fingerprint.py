"""A trace of the training rows, so that a report can tell a fair test from a rehearsal.

It must not betray any one row, or a model file would confirm a guess about a patient. So each row hashes to a
bucket and a coin toss, and only each bucket's majority is kept. A training row agrees with its bucket about seven
times in ten, and any other row five: that shows in a table, and settles nothing for a single row.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, kernel, read_only

_ROWS_PER_BUCKET = 4
_MOST_BYTES = 4096
# With fewer distinct rows, even a digest of the whole table could be guessed at.
_LEAST_ROWS = 8 * _ROWS_PER_BUCKET
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(msgspec.Struct, frozen=True):
    digest: int  # Of the whole table, in any order.
    majorities: bytes  # A bit for each bucket.
    agreement: float  # The share of the training rows that agree with theirs.

    def overlap(self, values: Floats) -> tuple[float, float]:
        """An estimate of the share of `values` that were trained on, and its standard error."""
        hashes = _distinct_hashes(values)
        if _digest(hashes) == self.digest:
            return 1.0, 0.0
        edge = max(self.agreement - 0.5, 1e-9)
        return (_agreement(hashes, self.majorities) - 0.5) / edge, 0.5 / edge / len(hashes) ** 0.5


@kernel
def _row_hashes(values: Floats) -> NDArray[np.uint64]:
    hashes = np.zeros(len(values), np.uint64)
    for row in range(len(values)):
        for value in values[row]:
            # Single precision forgives the last digit that parsers disagree on; zeros and NaNs get one pattern each.
            cell = np.float32(np.inf if np.isnan(value) else value + 0.0)
            mixed = (hashes[row] + np.uint64(cell.view(np.uint32)) + np.uint64(1)) * _SCRAMBLE
            mixed = (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLE
            hashes[row] = mixed ^ (mixed >> np.uint64(32))
    return hashes


def _distinct_hashes(values: Floats) -> NDArray[np.int64]:
    hashes = np.sort((_row_hashes(read_only(values)) >> np.uint64(1)).view(np.int64))
    return hashes[np.append(True, hashes[1:] != hashes[:-1])]


def _digest(hashes: NDArray[np.int64]) -> int:
    return int(hashes.sum()) & 0xFFFFFFFF


def _agreement(hashes: NDArray[np.int64], majorities: bytes) -> float:
    bits = np.unpackbits(np.frombuffer(majorities, np.uint8))
    return int(np.count_nonzero(bits[(hashes >> 1) % len(bits)] == hashes & 1)) / len(hashes)


def fingerprint(values: Floats) -> Fingerprint | None:
    """`values` are the encoded training rows, with all the schema's columns."""
    hashes = _distinct_hashes(values)
    if len(hashes) < _LEAST_ROWS:
        return None
    buckets = 8 * min(len(hashes) // _LEAST_ROWS, _MOST_BYTES)
    majorities = np.packbits(np.bincount((hashes >> 1) % buckets, (hashes & 1) - 0.5, buckets) > 0).tobytes()
    return Fingerprint(_digest(hashes), majorities, round(_agreement(hashes, majorities), 4))
