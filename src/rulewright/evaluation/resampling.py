"""How sure each rule is: an interval for its weight, and the share of refits that find it, by the bootstrap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset, Rows, with_class_weights
from rulewright.data.evidence import as_evidence
from rulewright.errors import InputError, option
from rulewright.evaluation.cross_validation import matrix_for
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.engine import refit
from rulewright.learning.plan import Plan
from rulewright.model.inference import rule_fits
from rulewright.model.rule_model import RuleModel
from rulewright.model.shares import contrasts
from rulewright.model.text.conditions import premise_text
from rulewright.model.text.words import aligned_lines
from rulewright.parallel.workers import open_workers

_FEWEST, _MOST = 20, 100_000
# Rules that share a column are one rule if what they add correlates so well.
_ALIKE = 0.7
_COMPARED_ROWS = 2000


def check_resamples(count: Any) -> None:
    if not isinstance(count, int | np.integer) or not _FEWEST <= count <= _MOST:
        raise InputError(f"{option('resamples')} must be from {_FEWEST} to {_MOST:,}, such as 200, and not {count!r}.")


def _leads(model: RuleModel, like: RuleModel) -> Floats:
    """One weight for each rule: toward the positive class, or of more classes toward the one it favours in `like`."""
    toward = like.schema.positive_index if like.n_totals == 2 else like.packed.weights.argmax(axis=1)
    return np.asarray((model.packed.weights * contrasts(model)[toward]).sum(axis=1))


def _unit_rows(matrix: Floats) -> Floats:
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300))


def _found(model: RuleModel, other: RuleModel, rows: Dataset) -> Floats:
    """Whether `other` has the like of each rule. `low`, with the opposite weight, is the like of `high`."""
    fits, effects, columns = [], [], []
    for each in (model, other):
        strengths = rule_fits(each.packed.conditions, matrix_for(each, rows))
        fits.append(_unit_rows(strengths - strengths.mean(axis=1, keepdims=True)))
        effects.append(each.packed.weights @ contrasts(each))
        columns.append([each.schema.sources_of(part.column for part in rule.conditions) for rule in each.rules])
    same = np.array([[not set(own).isdisjoint(theirs) for theirs in columns[1]] for own in columns[0]], bool)
    alike = (fits[0] @ fits[1].T) * np.sign(effects[0] @ effects[1].T) >= _ALIKE
    return np.asarray((alike & same.reshape(alike.shape)).any(axis=1), np.float64)


@dataclass(frozen=True)
class _Bootstrap:
    plan: Plan
    model: RuleModel
    dataset: Dataset
    clusters: Rows

    def draws(self, number: int) -> Rows:
        """The rows of a resample. Those of one group or date are drawn together."""
        count = self.clusters.max() + 1
        times = np.bincount(np.random.default_rng([self.plan.seed, number]).integers(count, size=count), None, count)
        return np.repeat(np.arange(len(self.dataset)), times[self.clusters])


def _as_on_all(plan: Plan, share: float) -> Plan:
    """For this share of the rows, a plan that searches deeply just if it would on all of them."""
    if not isinstance(plan.method, AdditiveRecipe):
        return plan
    return replace(plan, method=structs.replace(plan.method, deep_rows=int(np.ceil(plan.method.deep_rows * share))))


def _resample(bootstrap: _Bootstrap, number: int, cancel: CancelFlag) -> Floats:
    """(2, rules): the weights and whether each rule is found, or NaN for what does not apply."""
    plan, model, rows = bootstrap.plan, bootstrap.model, bootstrap.draws(number)
    drawn = bootstrap.dataset.take(rows)
    result = np.full((2, model.n_rules), np.nan)
    if not np.ptp(drawn.target) or (drawn.event is not None and not drawn.event.any()):
        return result
    if model.inference == "add":
        result[0] = _leads(refit(model, drawn.with_derived(model.derived_columns)), model)
    if not isinstance(plan.method, RuleModel):
        # Each row once: a learner that holds rows back would meet their copies, and keep rules for noise.
        distinct = bootstrap.dataset.take(np.unique(rows))
        other = _as_on_all(plan, distinct.weights.sum() / bootstrap.dataset.weights.sum()).learn(distinct, cancel)
        result[1] = _found(model, other, bootstrap.dataset.sample(_COMPARED_ROWS, 0))
    return result


def resampled_rules(plan: Plan, model: RuleModel, dataset: Dataset, count: int, n_jobs: int | None) -> pd.DataFrame:
    """`model` is what `plan` learned from `dataset`. Where rules multiply, the weights are given as factors."""
    check_resamples(count)
    dataset = dataset.with_positive(model.schema.positive) if len(model.schema.classes) == 2 else dataset
    # Rows that are evidence already are not merged again, so a row that is drawn twice counts twice.
    evidence = as_evidence(with_class_weights(dataset, plan.class_weight))
    bootstrap = _Bootstrap(replace(plan, class_weight=None), model, evidence, evidence.clusters())
    with open_workers(bootstrap, n_jobs) as workers:
        results = np.array(list(workers.map(_resample, range(count))))
    weights, found = (pd.DataFrame(each) for each in results.reshape(count, 2, model.n_rules).swapaxes(0, 1))
    figures = pd.DataFrame(
        {"weight": _leads(model, model), "lower": weights.quantile(0.025), "upper": weights.quantile(0.975)}
    )
    if model.inference != "add":
        figures["weight"] = model.packed.weights.max(axis=1)
    figures = figures.apply(np.exp) if model.link_function.multiplies else figures
    figures.insert(0, "conditions", [premise_text(rule.conditions, model.schema.by_name()) for rule in model.rules])
    return figures.assign(found=found.mean()).set_axis(pd.RangeIndex(1, model.n_rules + 1, name="rule"))


def resampled_lines(model: RuleModel, frame: pd.DataFrame, count: int) -> list[str]:
    multiplies = model.link_function.multiplies
    style = ".3g" if multiplies else "+.3g"
    table = [["Rule", "Factor" if multiplies else "Lead" if model.n_totals > 2 else "Weight", "95% interval", "Found"]]
    for number, (_, weight, lower, upper, found) in zip(frame.index, frame.to_numpy().tolist(), strict=True):
        interval = "" if np.isnan(lower) else f"{lower:{style}} to {upper:{style}}"
        table.append([str(number), format(weight, style), interval, "" if np.isnan(found) else f"{found:.0%}"])
    heading = f"In {count:,} resamples: each weight's spread with these conditions, and how often the rule is found."
    return [heading, *aligned_lines(table, 0)]
