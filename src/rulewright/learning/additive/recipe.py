"""The family of learners whose rules add up."""

from typing import ClassVar, Self

from msgspec.structs import replace

from rulewright.compiled import CancelFlag
from rulewright.learning.additive.fit import fit_additive
from rulewright.learning.additive.guidance import named_conditions
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.pilots import after_pilots
from rulewright.learning.additive.plain import by_column, with_true_words
from rulewright.learning.additive.sampling import without_wild_rows
from rulewright.learning.additive.weighting import for_search
from rulewright.learning.training import Fit, Training
from rulewright.model.rules import Condition, Rule, sway
from rulewright.model.schema import Task


class AdditiveRecipe(AdditiveOptions, frozen=True):
    """A learner that grows rules on the gradient of a loss. Each rule adds its weight times its membership."""

    opening: ClassVar[str] = "addRules"
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "regression", "ordinal", "survival")

    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        linked, pilot_work = after_pilots(without_wild_rows(for_search(training)))
        fit = fit_additive(self, linked, cancel)
        return fit._replace(work=fit.work + pilot_work)

    def premises(self, training: Training, fit: Fit) -> list[tuple[Condition, ...]]:
        given = [rule.conditions for rule in training.guidance.initial_rules]
        named = {replace(each, name=""): each for each in named_conditions(training.guidance)}
        learned = super().premises(training, fit)[len(given) :]
        learned = [tuple(named.get(each, each) for each in premise) for premise in learned]
        return given + (with_true_words(learned, training.dataset) if self.plain else learned)

    def arranged(self, training: Training, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        given = len(training.guidance.initial_rules)
        learned = sorted(rules[given:], key=sway, reverse=True)
        return (*rules[:given], *(by_column(learned) if self.plain else learned))

    def canonical(self) -> Self:
        recipe = super().canonical()
        return replace(recipe, refit="weights") if self.cuts == "crisp" and self.refit == "ramps" else recipe
