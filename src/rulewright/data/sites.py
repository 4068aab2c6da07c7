"""The column that says which table of a family each row belongs to."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.model.inputs.cells import category_text


def site_labels(cells: Any) -> NDArray[Any]:
    """As text. Rows that have none are a site of their own."""
    codes, labels = pd.factorize(pd.Series(np.asarray(cells)))
    return np.array([*map(category_text, labels), "(blank)"], object)[codes]
