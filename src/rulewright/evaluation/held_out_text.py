"""What held-out answers say of a model, in sentences."""

from collections.abc import Sequence

import numpy as np

from rulewright.evaluation.cross_validation import HeldOut
from rulewright.evaluation.metrics import Metric, Outcomes
from rulewright.learning.training import Loss
from rulewright.model.schema import Schema
from rulewright.model.text.words import counted, label_text, percent

_RELATIONS = {"better": "better than", "level": "level with", "worse": "worse than"}
_RISK_GROUPS = 5


def held_out_lines(
    ours: HeldOut, metrics: Sequence[Metric], loss: Loss, threshold: float | None, manner: str
) -> list[str]:
    """The verdict goes by the first of `metrics`."""
    schema, constant, outcomes = ours.table.dataset.schema, ours.constant(loss.level), ours.outcomes
    main, others, verdict = metrics[0], metrics[1:], ours.against(constant, metrics[0])
    by_fold = [main.score(trial.outcomes) for trial in ours.trials]
    scores = "".join(f", {each.label} {each.text(each.score(outcomes))}" for each in others)
    guesses = [each.text(each.score(constant.outcomes)) for each in metrics]
    guessed = " and ".join(filter(None, [", ".join(guesses[:-1]), guesses[-1]]))
    lines = [
        f"Cross-validated in {counted(len(by_fold), 'fold')}{manner}: {main.label} {main.text(verdict.score)} "
        f"({main.text(min(by_fold))} to {main.text(max(by_fold))} by fold){scores}.",
        f"{_constant_name(schema, loss, outcomes)}: {guessed}. By {main.label}, the rules are "
        f"{_RELATIONS[verdict.word]} that.",
    ]
    if len(schema.classes) == 2:
        return lines + _event_lines(schema, outcomes, threshold)
    if main.name == "deviance" and verdict.baseline > 0:
        total = np.average(outcomes.predicted, weights=outcomes.weights) / (_mean(outcomes.truth, outcomes) or np.nan)
        explained = 1 - verdict.score / verdict.baseline
        lines.append(f"They explain {explained:.1%} of the deviance, and predict {total:.1%} of the observed total.")
    if loss.quantile is not None:
        covered = _mean(outcomes.truth <= outcomes.predicted, outcomes)
        lines.append(f"{covered:.1%} of the true values lie at or below the prediction, for {loss.quantile:.1%} asked.")
    return lines


def _mean(values: np.ndarray, outcomes: Outcomes) -> float:
    return float(np.average(values, weights=outcomes.weights))


def _constant_name(schema: Schema, loss: Loss, outcomes: Outcomes) -> str:
    if len(schema.classes) == 2:
        rate = _mean(outcomes.truth == schema.positive_index, outcomes)
        return f"Always guessing the base rate of {label_text(schema.classes[schema.positive_index])}, {percent(rate)}"
    if schema.task == "survival":
        return "Giving every row the same risk"
    if schema.classes:
        return "Always guessing " + ("each grade's share" if schema.grades else "the largest class")
    return "Always guessing the " + {None: "mean", 0.5: "median"}.get(loss.level, f"{loss.level} quantile")


def _risk_groups(outcomes: Outcomes, positive: int) -> list[tuple[float, float]]:
    """From the lowest risks to the highest, in groups of about equal size: the mean risk, and the share of events."""
    risks, weights = outcomes.answers[:, positive], outcomes.weights
    cuts = np.quantile(risks, np.arange(1, _RISK_GROUPS) / _RISK_GROUPS, weights=weights, method="inverted_cdf")
    groups = np.unique(cuts.searchsorted(risks), return_inverse=True)[1]
    sizes, stated, happened = (np.bincount(groups, weights * each) for each in (1, risks, outcomes.truth == positive))
    return list(zip((stated / sizes).tolist(), (happened / sizes).tolist(), strict=True))


def flag_rates(outcomes: Outcomes, positive: int) -> tuple[float, float, float]:
    """The share of rows that are flagged, of events that are found, and of flags that are right. 0 of 0 is NaN."""
    flagged, happened, weights = outcomes.predicted == positive, outcomes.truth == positive, outcomes.weights
    both, flagged_weight = float(weights[flagged & happened].sum()), float(weights[flagged].sum())
    return flagged_weight / weights.sum(), both / (weights[happened].sum() or np.nan), both / (flagged_weight or np.nan)


def _event_lines(schema: Schema, outcomes: Outcomes, threshold: float | None) -> list[str]:
    positive = schema.positive_index
    name, (flagged, found, right) = label_text(schema.classes[positive]), flag_rates(outcomes, positive)
    if np.isnan(found):
        return [f"No held-out row is {name}, so these figures do not say how well the rules find it."]
    groups = ", ".join(f"{percent(stated)} → {percent(seen)}" for stated, seen in _risk_groups(outcomes, positive))
    at = f"At a threshold of {100 * (threshold or 0.5):.4g}% they flag"
    effect = f"{percent(flagged)} of rows and find {percent(found)} of {name}; {percent(right)} of the flags are right"
    return [
        f"Calibration, predicted → observed, from low risk to high: {groups}.",
        f"{at} {effect}."
        if flagged
        else f"{at} no row. A lower --threshold, or a --cost for each miss, would flag some.",
    ]
