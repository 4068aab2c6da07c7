"""Which objective a table and a user's loss call for."""

from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.amounts import SquaredError
from rulewright.learning.objectives.classes import Logistic, Softmax
from rulewright.learning.objectives.objective import Objective
from rulewright.learning.objectives.rates import POWERS, Deviance
from rulewright.learning.training import Loss


def objective_for(dataset: Dataset, loss: Loss = Loss()) -> Objective:  # noqa: B008
    if dataset.schema.task == "classification":
        return Logistic() if len(dataset.schema.classes) == 2 else Softmax()
    if loss.name in POWERS:
        return Deviance(loss.name)
    return SquaredError(bool(loss.multiplies))
