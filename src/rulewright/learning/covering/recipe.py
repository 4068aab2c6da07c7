"""The family of covering learners."""

from typing import Any, ClassVar, Self

from msgspec.structs import replace

from rulewright.compiled import CancelFlag
from rulewright.errors import InputError
from rulewright.learning.covering.fit import begin_covering, fit_covering, name_sets
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.family import Begun
from rulewright.learning.training import Fit, Training
from rulewright.model.rules import Condition
from rulewright.model.schema import Task


class CoveringRecipe(CoveringOptions, frozen=True):
    """A learner that finds a rule, sets aside the rows that it covers, and repeats. Its sentences have no opening."""

    tasks: ClassVar[tuple[Task, ...]] = ("classification",)

    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        _check_needs(training)
        return fit_covering(self, training, cancel)

    def begin(self, training: Training, cancel: CancelFlag) -> Begun:
        if type(self).fit is not CoveringRecipe.fit:
            return super().begin(training, cancel)
        _check_needs(training)
        return begin_covering(self, training, cancel)

    def premises(self, training: Training, fit: Fit) -> list[tuple[Condition, ...]]:
        return name_sets(self, training, super().premises(training, fit))

    def canonical(self) -> Self:
        """A search that could not move is repaired."""
        repairs: dict[str, Any] = {}
        if not self.include and not self.remove:
            repairs["include"] = 1
        if self.remove and not self.include and self.seed == "none":
            repairs["seed"] = "typical"
        if self.order == "best_first" and self.accept == "description_length":
            repairs["accept"] = "majority"
        return replace(super().canonical(), **repairs)


def _check_needs(training: Training) -> None:
    if not training.dataset.schema.classes:
        need = "predict a number"
    elif any(training.guidance.monotone.values()):
        need = "keep a column monotone"
    elif training.guidance.initial_rules:
        need = "start from given rules"
    else:
        return
    raise InputError(f"A covering learner cannot {need}. Use one whose rules add up, such as 'default'.")
