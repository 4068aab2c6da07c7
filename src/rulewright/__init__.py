"""Small fuzzy rule models that people can read, designed by evolution."""

from importlib import import_module
from typing import Any

# Names load on first use: scikit-learn alone would add a second to `rulewright --help`.
_HOMES = {
    "FuzzyRuleClassifier": "estimators.rules",
    "FuzzyRuleRegressor": "estimators.rules",
    "LearnerSearch": "estimators.search",
    "FuzzyCombinerClassifier": "estimators.combiners",
    "FuzzyCombinerRegressor": "estimators.combiners",
    "FuzzyEnsembleClassifier": "estimators.ensembles",
    "FuzzyEnsembleRegressor": "estimators.ensembles",
    "InputError": "errors",
    "export_model": "export.formats",
    "load": "model.storage",
    "read_table": "tables.reading",
    "write_report": "report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rulewright' has no attribute {name!r}")
    return getattr(import_module(f"rulewright.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
