"""The best rule set as a learner: one that carries it, and goes on from it on any table that it is given."""

from typing import Annotated

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import CancelFlag
from rulewright.design.rule_sets.bench import RuleSet, Specimen, bench_for
from rulewright.design.search.fitness import Trials
from rulewright.learning.additive.readable import turn_to_minority, without_repeats
from rulewright.learning.additive.recipe import AdditiveRecipe, with_rules
from rulewright.learning.additive.refit import refit
from rulewright.learning.engine import learn
from rulewright.learning.family import Option
from rulewright.learning.named import SHIPPED
from rulewright.learning.publishing import published
from rulewright.learning.training import Fit, Training


class _AsBred(AdditiveRecipe, frozen=True):
    """Only the last steps of a fit, so that the rules are worded and ordered as any learner's are."""

    rules: Annotated[RuleSet, Option(held=True)] = RuleSet()

    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        bench = bench_for(training, self.rules.multiplies)
        search = bench.search(cancel)
        columns, draft = bench.specimen(search, self.rules)
        turn_to_minority(draft.rules, draft.weights, search.table, columns.dataset.weights[: bench.rows])
        rules = bench.rule_set(Specimen(columns, draft))
        premises, merged = without_repeats([*rules.premises], draft.weights[1:])
        weights, derived = np.vstack([draft.weights[0] + bench.sample.shift, *merged]), dict.fromkeys(rules.derived, 0)
        ridge, penalty = search.ridge, bench.recipe.weight_price
        return refit(bench.training, premises, weights, ridge, penalty, product=True, steps=20, derived=derived)


def carrier(trials: Trials, rules: RuleSet, cancel: CancelFlag) -> AdditiveRecipe:
    """It has the settings that the rules were bred with."""
    training, rows = trials.searched_whole(), trials.tables["search"][0].dataset
    model = published(learn(_AsBred(plain=True, rules=rules), training, cancel), training.dataset, rows, ())
    budget = bench_for(training, rules.multiplies).budget
    return with_rules(replace(SHIPPED["default"], carry=min(budget, 1000), retune=True), model, rows)
