"""Fitting a combiner by any of the three methods."""

from rulewright.combining.auto.fit import fit_auto
from rulewright.combining.combination import Combination, with_coverage, with_summary
from rulewright.combining.paper.search import fit_paper
from rulewright.combining.table import PredictionTable
from rulewright.errors import InputError, suggestion

METHODS = ("auto", "profess", "gradient")


def fit_combiner(table: PredictionTable, method: str = "auto", seed: int = 0) -> Combination:
    if method not in METHODS:
        raise InputError(
            f"The method must be auto, profess or gradient, not {method!r}.{suggestion(str(method), METHODS)}"
        )
    fitted = fit_auto(table, seed) if method == "auto" else fit_paper(table, method, seed)
    return fitted._replace(model=with_summary(with_coverage(fitted.model, table), table))
