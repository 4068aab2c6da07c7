"""How sure each rule is: an interval for its weight, and the share of refits that find it, by the bootstrap."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from msgspec import structs

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset, Rows, with_class_weights
from rulewright.data.evidence import as_evidence
from rulewright.errors import InputError, option
from rulewright.evaluation.cross_validation import matrix_for
from rulewright.learning.engine import refit
from rulewright.learning.plan import Plan
from rulewright.model.explaining.shares import contrasts
from rulewright.model.inference import rule_fits
from rulewright.model.rule_model import RuleModel
from rulewright.model.summaries.records import Resampled
from rulewright.model.text.conditions import premise_text
from rulewright.model.text.words import aligned_lines, three_digits
from rulewright.parallel.workers import Workers, open_workers

_FEWEST, _MOST = 20, 100_000
# Rules that share a column are one rule if what they add correlates so well.
_ALIKE = 0.7
_COMPARED_ROWS = 2000
# What each resample adds to the searches' allowance: under a tenth of a second for every 5,000 rows.
_WORK_PER_ROW, _FEWEST_PAYING_ROWS = 12_000, 5000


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


def _is_varied(rows: Dataset) -> bool:
    return bool(np.ptp(rows.target)) and (rows.event is None or bool(rows.event.any()))


def _refitted(bootstrap: _Bootstrap, number: int, cancel: CancelFlag) -> Floats | None:
    """Each rule's weight on a resample."""
    model, drawn = bootstrap.model, bootstrap.dataset.take(bootstrap.draws(number))
    return _leads(refit(model, drawn.with_derived(model.derived_columns)), model) if _is_varied(drawn) else None


def _searched(bootstrap: _Bootstrap, number: int, cancel: CancelFlag) -> tuple[Floats | None, int]:
    """Whether the learner finds each rule in a resample, and its work."""
    # Each row once: a learner that holds rows back would meet their copies, and keep rules for noise.
    distinct = bootstrap.dataset.take(np.unique(bootstrap.draws(number)))
    if not _is_varied(distinct):
        return None, 0
    other, work = bootstrap.plan.for_part(distinct, bootstrap.dataset).learn_with_work(distinct, cancel)
    return _found(bootstrap.model, other, bootstrap.dataset.sample(_COMPARED_ROWS, 0)), work


def _searches(workers: Workers, count: int, rows: int) -> list[Floats]:
    """As many as the resamples' allowance of work pays for.

    A quicker search would find other rules, and so be wrong by far more than chance makes a few true searches.
    """
    results = list(workers.map(_searched, range(_FEWEST)))
    allowance = count * _WORK_PER_ROW * max(rows, _FEWEST_PAYING_ROWS)
    affordable = allowance * _FEWEST // max(sum(work for _, work in results), 1)
    results += workers.map(_searched, range(_FEWEST, min(count, affordable)))
    return [found for found, _ in results if found is not None]


def _as_printed(model: RuleModel, weights: Floats) -> Floats:
    return np.exp(weights) if model.link_function.multiplies else weights


def with_resamples(plan: Plan, model: RuleModel, dataset: Dataset, count: int, n_jobs: int | None) -> RuleModel:
    """`model`, which `plan` learned from `dataset`, with the figures of so many resamples."""
    check_resamples(count)
    if not model.rules:
        return model
    dataset = dataset.with_positive(model.schema.positive) if len(model.schema.classes) == 2 else dataset
    # Rows that are evidence already are not merged again, so a row that is drawn twice counts twice.
    evidence = as_evidence(with_class_weights(dataset, plan.class_weight))
    bootstrap = _Bootstrap(replace(plan, class_weight=None), model, evidence, evidence.clusters())
    with open_workers(bootstrap, n_jobs) as workers:
        refits = workers.map(_refitted, range(count if model.inference == "add" else 0))
        weights = [each for each in refits if each is not None]
        # A search that starts from rules made on these rows would find them again, whatever the resample.
        fresh = not isinstance(plan.method, RuleModel) and not plan.flattery(dataset)
        found = _searches(workers, int(count), len(evidence)) if fresh else []
    if weights:
        # A search may have chosen a firmer ridge than a refit has. Resamples tell the spread, and not the middle.
        shift = _leads(model, model) - _leads(refit(model, evidence.with_derived(model.derived_columns)), model)
        weights = [each + shift for each in weights]
    # At rank (n + 1) × share. NumPy's usual rank would leave 93% between the ends of 100 resamples.
    ends = _as_printed(model, np.quantile(weights, [0.025, 0.975], axis=0, method="weibull")) if weights else [(), ()]
    lower, upper = (tuple(float(f"{each:.3g}") for each in end) for end in ends)
    shares = tuple(np.mean(found, axis=0).round(3).tolist()) if found else ()
    return structs.replace(model, resampled=Resampled(int(count), lower, upper, len(found), shares))


def resampled_frame(model: RuleModel) -> pd.DataFrame:
    """Where rules multiply, the weights are given as factors."""
    sure, columns = model.resampled or Resampled(0), model.schema.by_name()
    weights = _leads(model, model) if model.inference == "add" else model.packed.weights.max(axis=1)
    figures: dict[str, Any] = {name: getattr(sure, name) or np.nan for name in ("lower", "upper", "found")}
    premises = [premise_text(rule.conditions, columns) for rule in model.rules]
    index = pd.RangeIndex(1, model.n_rules + 1, name="rule")
    return pd.DataFrame({"conditions": premises, "weight": _as_printed(model, weights), **figures}, index)


def resampled_table(model: RuleModel) -> list[list[str]]:
    """Headings, then for each rule its weight, the interval, and how often it was found."""
    multiplies = model.link_function.multiplies
    text = partial(three_digits, signed=not multiplies)
    table = [["Factor" if multiplies else "Lead" if model.n_totals > 2 else "Weight", "95% interval", "Found"]]
    for _, weight, lower, upper, found in resampled_frame(model).to_numpy().tolist():
        interval = "" if np.isnan(lower) else f"{text(lower)} to {text(upper)}"
        table.append([text(weight), interval, "" if np.isnan(found) else f"{found:.0%}"])
    return table


def resampled_sentences(sure: Resampled) -> list[str]:
    spread = f"The interval is the weight's spread over {sure.count:,} resamples, with these conditions."
    found = f"Found is the share of {sure.searches:,} fresh searches, each of a resample, that made a like rule."
    return [spread] * bool(sure.lower) + [found] * bool(sure.found)


def resampled_lines(model: RuleModel) -> list[str]:
    table = [[str(number or "Rule"), *line] for number, line in enumerate(resampled_table(model))]
    return [*resampled_sentences(model.resampled or Resampled(0)), *aligned_lines(table, 0)]
