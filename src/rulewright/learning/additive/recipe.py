"""The family of learners whose rules add up."""

from functools import partial
from math import ceil
from typing import Any, ClassVar, Self, TypeVar, cast

from msgspec.structs import replace

from rulewright.compiled import CancelFlag
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.carried_fit import fit_carried
from rulewright.learning.additive.fit import fit_additive
from rulewright.learning.additive.guidance import named_conditions
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.pilots import after_pilots
from rulewright.learning.additive.plain import by_column, with_true_words
from rulewright.learning.additive.sampling import without_wild_rows
from rulewright.learning.additive.weighting import for_search, for_second_search
from rulewright.learning.carried import Carried, traces_of
from rulewright.learning.family import Recipe
from rulewright.learning.training import Fit, Training
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule, sway
from rulewright.model.schema import Task


class AdditiveRecipe(AdditiveOptions, frozen=True):
    """A learner that grows rules on the gradient of a loss. Each rule adds its weight times its membership."""

    opening: ClassVar[str] = "addRules"
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "regression", "ordinal", "survival")

    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        training = without_wild_rows(for_search(training))
        if not self.carry:
            return self._fit_alone(training, cancel)
        return fit_carried(self, training, partial(self._latest_alone, training, cancel), cancel)

    def _latest_alone(self, training: Training, cancel: CancelFlag) -> Fit:
        """Candidates that differ only in how they carry rules share this fit. One is kept, since they may be many."""
        plain, latest = replace(self, carry=0).canonical(), training.shared("additive alone", dict[str, Any])
        recipe, fit = latest.get("fit", (None, None))
        if recipe != plain:
            fit = self._fit_alone(training, cancel)
            latest.update({} if cancel[0] else {"fit": (plain, fit)})
        return cast(Fit, fit)

    def _fit_alone(self, training: Training, cancel: CancelFlag) -> Fit:
        linked, earlier_work = after_pilots(training)
        fit = fit_additive(self, linked, cancel)
        empty = len(fit.rules.weights) <= len(training.guidance.initial_rules)
        if self.plain and empty and (tempered := for_second_search(linked)):
            earlier_work, fit = earlier_work + fit.work, fit_additive(self, tempered, cancel)
        return fit._replace(work=fit.work + earlier_work)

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
        recipe = super().canonical() if self.carry else replace(super().canonical(), carried=None)
        return replace(recipe, refit="weights") if self.cuts == "crisp" and self.refit == "ramps" else recipe


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)


def as_on_all(recipe: AnyRecipe, share: float) -> AnyRecipe:
    """For this share of a table's rows, a recipe that searches deeply just if it would on all of them."""
    return replace(recipe, deep_rows=ceil(recipe.deep_rows * share)) if isinstance(recipe, AdditiveRecipe) else recipe


def carried_by(recipe: object) -> Carried | None:
    return recipe.carried if isinstance(recipe, AdditiveRecipe) and recipe.carry else None


def holding(recipe: AnyRecipe, carried: Carried | None) -> AnyRecipe:
    """With these rules, if its sentence says to carry any."""
    return replace(recipe, carried=carried) if isinstance(recipe, AdditiveRecipe) and recipe.carry else recipe


def with_rules(recipe: AdditiveRecipe, model: RuleModel, rows: Dataset | None) -> AdditiveRecipe:
    """The recipe, carrying the model's rules. If its sentence does not say how, it refits their weights and no more.

    `rows` are all that helped to make the model. Without them, the learner gets no held-out figure on any table.
    """
    if not recipe.carry:
        recipe = replace(
            recipe, carry=min(max(model.n_conditions, 1), 1000), firmness=0.0, freedom=0.0, carry_price=0.0
        )
    return replace(recipe, carried=Carried(bare(model), () if rows is None else traces_of(model, rows)))


def bare(model: RuleModel) -> RuleModel:
    """Without what only reports use."""
    return replace(model, trained_on=None, summary=None, bands=None, resampled=None)
