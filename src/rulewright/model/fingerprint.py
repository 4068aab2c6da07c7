"""A small trace of the training rows, so that a report can tell a fair test from a rehearsal."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats

_SAMPLE = 128
_PRIME = 2_654_435_761
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint(msgspec.Struct, frozen=True):
    n_rows: int
    # Four bytes for each of a sample of the rows. No row can be read back from them.
    hashes: bytes

    @property
    def n_sampled(self) -> int:
        return len(self.hashes) // 4

    def share_found(self, values: Floats) -> float:
        """The share of the sampled training rows that are among `values`."""
        return float(np.isin(np.frombuffer(self.hashes, "<u4"), _row_hashes(values)).mean())


def _row_hashes(values: Floats) -> NDArray[np.uint32]:
    # Single precision forgives the last digit that parsers disagree on; zeros and gaps get one bit pattern each.
    with np.errstate(over="ignore"):
        cells = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
    mixed = (cells.view(np.uint32) + (np.arange(cells.shape[1], dtype=np.uint64) << np.uint64(32))) * _SCRAMBLE
    mixed = (mixed ^ (mixed >> np.uint64(29))) * _SCRAMBLE
    return (mixed.sum(axis=1) >> np.uint64(32)).astype("<u4")


def fingerprint(values: Floats) -> Fingerprint:
    """`values` are the encoded training rows, with all the schema's columns."""
    # Evenly spaced rows could all be missed by a table that takes every second one.
    sample = values[np.unique(np.arange(min(len(values), _SAMPLE)) * _PRIME % len(values))]
    return Fingerprint(len(values), np.sort(_row_hashes(sample)).tobytes())
