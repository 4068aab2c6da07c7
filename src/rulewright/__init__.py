"""Small fuzzy rule models that people can read, designed by evolution."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulewright.design.learner_files import Learner as Learner
    from rulewright.design.learner_files import load_learner as load_learner
    from rulewright.errors import InputError as InputError
    from rulewright.estimators.combiners import FuzzyCombinerClassifier as FuzzyCombinerClassifier
    from rulewright.estimators.combiners import FuzzyCombinerRegressor as FuzzyCombinerRegressor
    from rulewright.estimators.comparing import compare as compare
    from rulewright.estimators.ensembles import FuzzyEnsembleClassifier as FuzzyEnsembleClassifier
    from rulewright.estimators.ensembles import FuzzyEnsembleRegressor as FuzzyEnsembleRegressor
    from rulewright.estimators.rules import FuzzyRuleClassifier as FuzzyRuleClassifier
    from rulewright.estimators.rules import FuzzyRuleRegressor as FuzzyRuleRegressor
    from rulewright.estimators.rules import FuzzyRuleSurvival as FuzzyRuleSurvival
    from rulewright.estimators.search import LearnerSearch as LearnerSearch
    from rulewright.evaluation.score_sheet import ScoreSheet as ScoreSheet
    from rulewright.evaluation.score_sheet import score as score
    from rulewright.export.formats import export_model as export_model
    from rulewright.learning.additive.recipe import AdditiveRecipe as AdditiveRecipe
    from rulewright.learning.covering.recipe import CoveringRecipe as CoveringRecipe
    from rulewright.learning.family import Option as Option
    from rulewright.model.combiner import CombinerModel as CombinerModel
    from rulewright.model.rule_model import RuleModel as RuleModel
    from rulewright.model.storage import load as load
    from rulewright.report.writing import write_report as write_report
    from rulewright.tables.reading import read_table as read_table

__version__ = "0.2.0"

# Names load on first use: scikit-learn alone would add a second to `rulewright --help`.
_HOMES = {
    "AdditiveRecipe": "learning.additive.recipe",
    "CombinerModel": "model.combiner",
    "CoveringRecipe": "learning.covering.recipe",
    "FuzzyCombinerClassifier": "estimators.combiners",
    "FuzzyCombinerRegressor": "estimators.combiners",
    "FuzzyEnsembleClassifier": "estimators.ensembles",
    "FuzzyEnsembleRegressor": "estimators.ensembles",
    "FuzzyRuleClassifier": "estimators.rules",
    "FuzzyRuleRegressor": "estimators.rules",
    "FuzzyRuleSurvival": "estimators.rules",
    "InputError": "errors",
    "Learner": "design.learner_files",
    "LearnerSearch": "estimators.search",
    "Option": "learning.family",
    "RuleModel": "model.rule_model",
    "ScoreSheet": "evaluation.score_sheet",
    "compare": "estimators.comparing",
    "export_model": "export.formats",
    "load": "model.storage",
    "load_learner": "design.learner_files",
    "read_table": "tables.reading",
    "score": "evaluation.score_sheet",
    "write_report": "report.writing",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'rulewright' has no attribute {name!r}")
        return getattr(import_module(f"rulewright.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
