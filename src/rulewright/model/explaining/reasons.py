"""What is made of the columns' shares: each row's reasons, and each column's importance."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError, option, suggestion
from rulewright.model.explaining.shares import Positions, Shares, column_shares, is_sum_of_products, typical_fits
from rulewright.model.inference import TIE_TOLERANCE, class_scores, winners
from rulewright.model.inputs.cells import category_codes, category_text
from rulewright.model.inputs.frames import row_labels
from rulewright.model.rule_base import RuleBase
from rulewright.model.schema import Column, Schema

# The SQL export shares this module, and starts faster without pandas.
if TYPE_CHECKING:
    import pandas as pd

MOST_REASONS = 50
_IMPORTANCE_ROWS = 5000


def class_position(model: RuleBase, label: Any) -> int:
    """`label` is read as a cell of the target would be, so that `1` and `"1"` are one class."""
    names = tuple(map(category_text, model.schema.classes))
    if not names:
        raise InputError(f"This model predicts a number, so it has no class {label!r}.")
    (code,) = category_codes([label], Column(model.schema.target, "category", names))
    if not code >= 0:
        raise InputError(f"The model has no class {label!r}.{suggestion(str(label), names)}")
    return int(code)


def fixed_direction(model: RuleBase, toward: Any = None) -> int | None:
    """The total that shares count toward. None if that is each row's own class."""
    if toward is not None:
        position = class_position(model, toward)
        if model.n_totals == 1:
            raise InputError(f"The grades of this model share one total, so {option('toward')} does not apply.")
        return position
    return model.schema.positive_index if model.n_totals == 2 else 0 if model.n_totals == 1 else None


def directions(model: RuleBase, values: Floats, toward: Any = None) -> Positions:
    fixed = fixed_direction(model, toward)
    if fixed is None:
        return winners(class_scores(model.packed, values)).astype(np.intp)
    return np.full(len(values), fixed, np.intp)


def ranked_by_size(model: RuleBase) -> bool:
    """A number has reasons to be high and to be low. A class or an event has only those that speak for it."""
    return model.n_totals == 1 and model.link != "hazard"


def check_count(count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 1 <= count <= MOST_REASONS:
        raise InputError(f"The number of reasons must be from 1 to {MOST_REASONS}, not {count!r}.")


def ranking(model: RuleBase, shares: Floats, count: int) -> NDArray[np.intp]:
    """(count, rows): positions in `tested_columns`, or one past them when no reason is left. Ties go to the first."""
    strengths = np.abs(shares) if ranked_by_size(model) else shares
    # The last column is "no reason", which any share that is clearly above 0 beats.
    left = np.column_stack([np.where(strengths > 2 * TIE_TOLERANCE, strengths, -1.0), np.zeros(len(shares))])
    chosen = np.empty((count, len(shares)), np.intp)
    for rank in range(count):
        chosen[rank] = winners(left)
        left[np.arange(len(left)), chosen[rank]] = -1.0
        left[:, -1] = 0.0  # It is never used up.
    return chosen


def shares_of(model: RuleBase, rows: Any, toward: Any, typical: Any) -> tuple[Shares, Positions]:
    values = model.read(rows)
    classes = directions(model, values, toward)
    return column_shares(model, values, typical_fits(model, typical), classes), classes


def reasons_frame(model: RuleBase, rows: Any, count: int, toward: Any, typical: Any) -> "pd.DataFrame":
    import pandas as pd

    check_count(count)
    (shares, start), classes = shares_of(model, rows, toward, typical)
    names = pd.Index([*model.tested_columns, None], dtype=object)
    ranks = enumerate(ranking(model, shares, count), 1)
    frame: dict[str, Any] = {f"reason_{rank}": names.take(chosen) for rank, chosen in ranks}
    if model.n_totals > 1:
        frame["toward"] = pd.Index(model.schema.classes).take(classes)
    frame["typical"] = start
    frame |= {f"share: {name}": share for name, share in zip(model.tested_columns, shares.T, strict=True)}
    frame["total"] = start + shares.sum(axis=1)
    return pd.DataFrame(frame, row_labels(rows))


def squared_shares(model: RuleBase, values: Floats, typical: Floats) -> Floats:
    """For each tested column, its part of the squared shares. Shuffling a column raises the loss in that proportion."""
    most = _IMPORTANCE_ROWS if is_sum_of_products(model) else _IMPORTANCE_ROWS // 10
    if len(values) > most:
        values = read_only(values[np.random.default_rng(0).choice(len(values), most, replace=False)])
    shares = column_shares(model, values, typical, directions(model, values)).shares
    sizes = ((shares / (np.abs(shares).max(initial=0) or 1)) ** 2).sum(axis=0)
    return np.asarray(sizes / (sizes.sum() or 1))


def score_of(schema: Schema, answers: Floats) -> tuple[Column, Floats]:
    """One figure for each row: the prediction, the positive class's probability, or of more classes the likeliest."""
    if len(classes := schema.classes) > 2:
        chosen = np.where(np.isnan(answers[:, 0]), np.nan, winners(np.ascontiguousarray(answers)))
        return Column("score", "category", tuple(map(category_text, classes))), chosen
    return Column("score"), answers[:, schema.positive_index if classes else 0]


def watched_score(model: RuleBase, values: Floats) -> tuple[Column, Floats]:
    return score_of(model.schema, model.link_function.inverse(class_scores(model.packed, values)))
