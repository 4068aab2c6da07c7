"""Opening a saved model."""

from rulewright.files import PathLike, read_document
from rulewright.model.rule_model import RuleModel


def load(path: PathLike) -> RuleModel:
    return read_document(path, "model", RuleModel)
