"""How a model does on a table with known answers, and whether that table is a fair test."""

from typing import Any, NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.evaluation.metrics import Outcomes
from rulewright.model.encoding import encode_as_written, encode_target
from rulewright.model.storage import Model


def scored(truth: Floats, answers: Floats) -> Outcomes:
    """The rows that have both a truth and an answer."""
    kept = np.isfinite(truth) & ~np.isnan(answers[:, 0])
    return Outcomes.of(truth[kept], answers[kept])


def outcomes_of(model: Model, rows: Any, target: Any) -> Outcomes:
    answers = model.predict_proba(rows) if model.schema.classes else model.predict(rows)[:, None]
    truth = encode_target(target, model.schema)
    if len(truth) != len(answers):
        raise InputError(f"There are {len(answers):,} rows but {len(truth):,} targets.")
    outcomes = scored(truth, answers)
    if not len(outcomes.truth):
        raise InputError(f"No row has both a prediction and a value of {model.schema.target!r}.")
    if model.schema.classes and outcomes.truth.max() < 0:
        known = ", ".join(map(repr, model.schema.classes[:5]))
        raise InputError(f"No value of {model.schema.target!r} is one of the model's classes, such as {known}.")
    return outcomes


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
