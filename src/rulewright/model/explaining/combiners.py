"""What each model and rule of a combiner does for a row. `CombinerModel`'s methods describe the results."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewright.compiled import Floats
from rulewright.model.combiner_inference import (
    part_values,
    pooled,
    stand_in_shares,
    stand_in_weights,
    weight_vector,
    with_median,
)
from rulewright.model.combiner_rules import Blend, Linear
from rulewright.model.inputs.frames import row_labels
from rulewright.model.text.combiners import blend_text, gates_text

# pandas is imported where it is used, since predicting and exporting start faster without it.
if TYPE_CHECKING:
    import pandas as pd

    from rulewright.model.combiner import CombinerModel, Trace


def _blend_weights(blend: Blend, inputs: Floats, positions: Mapping[str, int], origin: float) -> Floats:
    """The weight that a blend puts on each input, row by row. What they leave of its value is its offset."""
    if isinstance(blend, Linear):
        return np.broadcast_to(weight_vector(blend, positions), inputs.shape)
    parts = part_values(blend, inputs, positions, origin)
    count = len(parts)
    part_weights = np.full(parts.shape, 1 / count)
    if blend.function == "median":
        ranks = parts.argsort(axis=0, kind="stable").argsort(axis=0)
        part_weights = 0.5 * (ranks == (count - 1) // 2) + 0.5 * (ranks == count // 2)
    elif blend.function == "quad":
        length = np.sqrt(count * np.sum((parts - origin) ** 2, axis=0))
        np.divide(parts - origin, length, out=part_weights, where=length > 0)
    weights = np.zeros(inputs.shape)
    for part, weight in zip(blend.parts, part_weights, strict=True):
        if isinstance(part, str):
            weights[:, :, positions[part]] += weight
        else:
            weights += weight[:, :, None] * _blend_weights(part, inputs, positions, origin)
    return weights


def model_weights(model: "CombinerModel", predictions: Floats, trace: "Trace") -> Floats:
    weights = np.zeros(trace.inputs.shape)
    for rule, share in zip(model.rules, trace.shares, strict=True):
        weights += share[:, None, None] * _blend_weights(rule.blend, trace.inputs, model.positions, model.origin)
    missing = np.isnan(with_median(predictions, trace.inputs[:, :, -1]))
    if model.log_floor is None and missing.any():
        shares = stand_in_shares(~missing, stand_in_weights(model))
        weights = (weights + shares * weights.sum(axis=2, where=missing, keepdims=True)) * ~missing
    return weights


def _on_predictions(weights: Floats, inputs: Floats, said: Floats) -> tuple[Floats, Floats]:
    """Weights on `inputs`, which end with the median, as weights on what the members said; and those values.

    A prediction that was pulled in is a mix of itself and the median, and the median is one of the middle members.
    """
    median, missing = inputs[..., -1:], np.isnan(said)
    values = np.where(missing, inputs[..., :-1], said)
    kept = np.divide(inputs[..., :-1] - median, values - median, out=np.ones(said.shape), where=values != median)
    own = weights[..., :-1] * kept
    on_median = weights[..., -1:] + (weights[..., :-1] - own).sum(axis=-1, keepdims=True)
    rank, count = np.argsort(np.argsort(said, kind="stable")), np.count_nonzero(~missing, axis=-1, keepdims=True)
    return own + on_median * np.add(rank == (count - 1) // 2, rank == count // 2, dtype=float) / 2, values


def explanation_frame(model: "CombinerModel", rows: Any) -> "pd.DataFrame":
    import pandas as pd

    predictions = model.read(rows)
    trace = model.trace(predictions, model.read_context(rows))
    said = pooled(predictions, model.log_floor)
    weights, inputs = _on_predictions(model_weights(model, predictions, trace), trace.inputs, said)
    count, outputs = trace.totals.shape
    lines: dict[str, Any] = {
        "row": np.repeat(np.arange(count), outputs),
        "prediction": np.repeat(model.predict(rows), outputs),
    }
    if model.schema.classes:
        lines |= {"class": np.tile(model.schema.classes, count), "probability": trace.answers.ravel()}
    lines["total"] = trace.totals.ravel()
    lines["offset"] = (trace.totals - (weights * inputs).sum(axis=2)).ravel()
    lines |= {f"share: {number}": np.repeat(share, outputs) for number, share in enumerate(trace.shares, 1)}
    for label, values in (("weight", weights), ("value", inputs)):
        lines |= {f"{label}: {name}": values[:, :, at].ravel() for name, at in model.positions.items()}
    labels = row_labels(rows)
    return pd.DataFrame(lines, None if labels is None else labels.repeat(outputs))


def importances(model: "CombinerModel", rows: Any) -> "pd.Series[float]":
    import pandas as pd

    predictions = model.read(rows)
    weights = model_weights(model, predictions, model.trace(predictions, model.read_context(rows)))
    sums = np.nansum(weights, axis=(0, 1))[: len(model.input_names)]
    shares = pd.Series(sums / (np.abs(sums).sum() or 1), model.input_names, name="importance")
    return shares.sort_values(ascending=False, kind="stable")


def rules_frame(model: "CombinerModel") -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(
        {
            "conditions": [gates_text(rule, model.schema) for rule in model.rules],
            "outcome": [blend_text(rule.blend, model.schema) for rule in model.rules],
            "certainty": [rule.certainty for rule in model.rules],
            "coverage": np.array([rule.coverage for rule in model.rules], float),
        },
        index=pd.RangeIndex(1, model.n_rules + 1, name="rule"),
    )
