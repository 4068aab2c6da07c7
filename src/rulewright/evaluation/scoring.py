"""How a model does on a table with known answers, and whether that table is a fair test."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.data.targets import events_of, is_survival, survival_parts, timed_events
from rulewright.errors import InputError
from rulewright.evaluation.metrics import Outcomes
from rulewright.model.combiner import CombinerModel
from rulewright.model.inputs.encoding import encode_as_written, encode_target
from rulewright.model.inputs.frames import cells_of, column_beside
from rulewright.model.inputs.long_form import as_pandas, is_long, rows_for, tasks_of
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.summaries.bands import exposures

_COMPARED_ROWS, _COMMON_REPEATS = 20_000, 0.2


def by_task(model: Model, rows: Any, *beside: Any) -> tuple[Any, ...]:
    """Forecasts in long form as the rows that a combiner reads, with whatever stood beside each line, or None."""
    if not (isinstance(model, CombinerModel) and model.tasks and is_long(rows)):
        return rows, *beside
    lines, given = as_pandas(rows), {f"\0{at}": each for at, each in enumerate(beside) if each is not None}
    if any(np.shape(each) != (len(lines),) for each in given.values()):
        raise InputError(f"Give the target, groups and weights one value for each of the {len(lines):,} lines.")
    tasks = rows_for(model, lines.assign(**{name: np.asarray(each) for name, each in given.items()}))
    return tasks.drop(columns=list(given)), *(tasks.get(f"\0{at}") for at in range(len(beside)))


def quantile_tasks(model: Model, rows: Any) -> pd.DataFrame | None:
    """If the model combines quantiles in long form: what each row forecasts, with its level."""
    return tasks_of(model, rows) if isinstance(model, CombinerModel) and model.sorts_quantiles else None


def answers_of(model: Model, rows: Any) -> Floats:
    """(rows, outputs), with each forecast's quantiles in order."""
    if model.schema.classes:
        return model.predict_proba(rows)
    return model.predict(rows)[:, None]


def _survival_outcomes(model: Model, rows: Any, target: Any, ratios: Floats) -> tuple[Outcomes, NDArray[np.bool_]]:
    schema, event = model.schema, None
    if is_survival(target):
        event, target = survival_parts(target)
    events = cells_of(event) if event is not None else column_beside(rows, str(schema.event), "event")
    times = encode_target(target, schema)
    truth = timed_events(events_of(str(schema.event), events, schema.positive if event is None else None), times)
    return Outcomes.of(truth, ratios).take(np.isfinite(times)), np.isfinite(times)


def outcomes_of(model: Model, rows: Any, target: Any) -> Outcomes:
    """An exposure is read from `rows`, and so are events unless `target` has them."""
    return scored_rows(model, rows, target)[0]


def scored_rows(model: Model, rows: Any, target: Any) -> tuple[Outcomes, NDArray[np.bool_]]:
    """The outcomes, and which of the rows have one."""
    answers = answers_of(model, rows)
    if len(target) != len(answers):
        raise InputError(f"There are {len(answers):,} rows but {len(target):,} targets.")
    if model.schema.task == "survival":
        outcomes, kept = _survival_outcomes(model, rows, target, answers)
    elif model.schema.exposure:
        exposure = exposures(model.schema, rows)
        rates = encode_target(target, model.schema) / np.where(exposure > 0, exposure, np.nan)
        outcomes = Outcomes.of(rates, answers, exposure).take(kept := np.isfinite(rates))
    else:
        truth = encode_target(target, model.schema)
        kept = np.isfinite(truth) & ~np.isnan(answers[:, 0])
        outcomes = Outcomes.of(truth[kept], answers[kept])
        if isinstance(model, RuleModel) and model.threshold is not None:
            outcomes = outcomes._replace(predicted=model.choices(model.scores(rows))[kept])
    if not len(outcomes.truth):
        raise InputError(f"No row has both a prediction and a value of {model.schema.target!r}.")
    if model.schema.classes and outcomes.truth.max() < 0:
        known = ", ".join(map(repr, model.schema.classes[:5]))
        raise InputError(f"No value of {model.schema.target!r} is one of the model's classes, such as {known}.")
    return outcomes, kept


class Overlap(NamedTuple):
    fair: bool
    verdict: str
    reason: str


def training_overlap(model: Model, rows: Any) -> Overlap:
    unknown = "These rows may have been trained on."
    if model.trained_on is None:
        return Overlap(False, unknown, "The model holds no trace of its training rows: it is text, or they were few.")
    try:
        values, columns = encode_as_written(rows, model.schema, list(model.schema.source_positions))
    except InputError:
        return Overlap(False, unknown, "Recognising a training row needs all the columns of the training table.")
    share, error = model.trained_on.overlap(values, columns)
    if share > 3 * error > 0 and pd.DataFrame(values[:_COMPARED_ROWS]).duplicated().mean() > _COMMON_REPEATS:
        return Overlap(False, unknown, "Some match training rows, but so many rows are alike that new ones would too.")
    if share > 3 * error:
        most = share > 0.9 or (share + error > 1 and error < 0.2)
        verdict = "These rows were trained on." if most else f"About {share:.0%} of these rows were trained on."
        basis = f"That is an estimate, within {2 * error:.0%}." if error else "They are the training table."
        return Overlap(False, verdict, f"{basis} Expect worse results on new rows.")
    limit = max(share, 0) + 2 * error
    if limit > 0.6:
        return Overlap(False, "This is not the training table.", "Its rows are too few to tell if any were trained on.")
    reason = f"They show no trace of the training rows, though an overlap under {limit:.0%} could go unnoticed."
    return Overlap(True, "These rows were not trained on.", reason)
