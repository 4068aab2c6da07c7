"""A small table's rows are merged and put in an order of their own."""

import numpy as np
import pytest

from rulewright.data.dataset import make_dataset
from rulewright.learning.additive.sampling import counted
from rulewright.learning.objectives import objective_for


@pytest.mark.parametrize("rows", [300, 3000])
def test_distinct_rows_come_in_the_order_of_their_bytes(rows):
    cells = np.random.default_rng(0).choice([0, 1, -2, 0.1, 300, np.nan], (rows, 4))
    dataset = make_dataset(cells[:, 1:], np.nan_to_num(cells[:, 0]), "regression")
    lines = [row.tobytes() for row in np.c_[dataset.target, dataset.values]]
    tally = counted(dataset, objective_for(dataset))
    assert [row.tobytes() for row in np.c_[tally.target, tally.values]] == sorted(set(lines))
    assert tally.weights.tolist() == [lines.count(line) for line in sorted(set(lines))]
