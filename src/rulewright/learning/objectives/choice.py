"""Which objective a table and a user's loss call for."""

from rulewright.data.dataset import Dataset
from rulewright.learning.objectives.amounts import Pinball, SquaredError
from rulewright.learning.objectives.classes import Logistic, Softmax
from rulewright.learning.objectives.grades import ProportionalOdds
from rulewright.learning.objectives.objective import Objective
from rulewright.learning.objectives.rates import POWERS, Deviance
from rulewright.learning.objectives.survival import ProportionalHazards
from rulewright.learning.training import Loss


def objective_for(dataset: Dataset, loss: Loss = Loss()) -> Objective:  # noqa: B008
    match dataset.schema.task:
        case "classification":
            return Logistic() if len(dataset.schema.classes) == 2 else Softmax()
        case "ordinal":
            return ProportionalOdds(loss.cutpoints)
        case "survival":
            return ProportionalHazards()
    if loss.name in POWERS or dataset.exposure is not None:
        return Deviance(loss.name if loss.name in POWERS else "poisson")
    if loss.level is not None:
        return Pinball(bool(loss.multiplies), loss.level)
    return SquaredError(bool(loss.multiplies))
