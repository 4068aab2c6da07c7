"""A combiner: rules that say when to trust which models."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.combiner_inference import (
    answers,
    arrange,
    blend_values,
    blend_weights,
    fill_gaps,
    pooled,
    rule_shares,
    signal_values,
)
from rulewright.model.combiner_rules import BlendRule, Member, Signal, models_in
from rulewright.model.encoding import encode
from rulewright.model.fingerprint import Fingerprint
from rulewright.model.frames import row_labels
from rulewright.model.inference import winners
from rulewright.model.printable import Printable
from rulewright.model.schema import Schema
from rulewright.model.text.combiners import blend_text, combiner_printout, gates_text
from rulewright.model.text.printing import Printout

# pandas is imported where it is used, since predicting and exporting start faster without it.
if TYPE_CHECKING:
    import pandas as pd

Role = Literal["selector", "contributor", "both", "can be dropped"]

# Rows are answered in blocks that stay in the cache, each member's predictions lying together.
_BLOCK = 8192


class Trace(NamedTuple):
    """The steps from predictions to answers. A row with no prediction at all is NaN in each."""

    inputs: Floats  # (rows, outputs, members): what the blends work on, gaps filled.
    signals: dict[Signal, Floats]
    shares: Floats  # (rules, rows)
    totals: Floats  # (rows, outputs)
    answers: Floats  # (rows, outputs): the number, or the class probabilities.


class CombinerModel(Printable, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="combiner"):
    """The answer is the mean of the rules' blends, weighted by the rules' strengths."""

    schema: Schema
    # The models in use. Disagreement, departures and the stand-in for a gap are taken over exactly these.
    members: tuple[Member, ...]
    rules: tuple[BlendRule, ...]
    # The other models of the training table.
    dropped: tuple[str, ...] = ()
    # If set, blends work on log(probability + log_floor), and the answer is the softmax of their mean.
    log_floor: float | None = None
    # Where a quadratic mean measures from.
    origin: float = 0.0
    trained_on: Fingerprint | None = None

    @property
    def n_rules(self) -> int:
        """An always-on rule counts."""
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """An interval on one signal counts once."""
        return sum(len({gate.signal for gate in rule.gates}) for rule in self.rules)

    @cached_property
    def used_columns(self) -> tuple[str, ...]:
        used = {column for member in self.members for column in member.columns}
        return tuple(column.name for column in self.schema.columns if column.name in used)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {member.name: position for position, member in enumerate(self.members)}

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        return tuple(dict.fromkeys(gate.signal for rule in self.rules for gate in rule.gates))

    @property
    def roles(self) -> dict[str, Role]:
        """A selector helps to choose among the rules, and a contributor is part of a blend or stands in for a gap."""
        contributors = {name for rule in self.rules for name in models_in(rule.blend)}
        selectors: set[str] = set()
        for signal in self.signals:
            if signal.kind == "blend":
                selectors.update(models_in(self.rules[0].blend))
            else:
                selectors.update([signal.model] if signal.kind == "prediction" else self.positions)
        roles: dict[str, Role] = {
            name: ("both" if name in contributors else "selector") if name in selectors else "contributor"
            for name in self.positions
        }
        roles.update(dict.fromkeys(self.dropped, "can be dropped"))
        return roles

    def read(self, rows: Any) -> Floats:
        """The members' predictions in a frame or an array, as (rows, outputs, members), with NaN for a gap.

        An infinite prediction is a gap.
        """
        values = encode(rows, self.schema, self.used_columns)
        if (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        return arrange(values, self.used_columns, self.members, len(self.schema.classes))

    def trace(self, predictions: Floats) -> Trace:
        """Run the rules on what `read` returns."""
        filled = fill_gaps(predictions)
        inputs = pooled(filled, self.log_floor)
        blends = [blend_values(rule.blend, inputs, self.positions, self.origin) for rule in self.rules]
        first = answers(blends[0], self.log_floor)
        signals = {
            signal: signal_values(signal, filled, self.positions.get(signal.model, 0), first) for signal in self.signals
        }
        shares = rule_shares(self.rules, signals, len(filled))
        shares[:, np.isnan(filled[:, 0, 0])] = np.nan
        totals = np.zeros(filled.shape[:2], order="F")
        for share, values in zip(shares, blends, strict=True):
            totals += share[:, None] * values
        return Trace(inputs, signals, shares, totals, answers(totals, self.log_floor))

    def predict(self, rows: Any) -> NDArray[Any]:
        """A row that has no prediction from any member gets NaN, or None for a label."""
        return self._decide(self._answers(rows))

    def predict_proba(self, rows: Any) -> Floats:
        if not self.schema.classes:
            raise InputError("This model predicts a number, so it has no class probabilities.")
        return self._answers(rows)

    def _answers(self, rows: Any) -> Floats:
        predictions = self.read(rows)
        result = np.empty(predictions.shape[:2])
        for start in range(0, len(result), _BLOCK):
            block = slice(start, start + _BLOCK)
            result[block] = self.trace(np.asfortranarray(predictions[block])).answers
        return result

    def _decide(self, answered: Floats) -> NDArray[Any]:
        if not self.schema.classes:
            return answered[:, 0]
        labels = np.array(self.schema.classes)[winners(np.ascontiguousarray(answered))]
        missing = np.isnan(answered[:, 0])
        return np.where(missing, np.array(None), labels) if missing.any() else labels

    def model_weights(self, predictions: Floats, trace: Trace) -> Floats:
        """Each row's weight on each of `trace.inputs`. A gap's weight goes to the models that stood in for it.

        The log of a mean is no mean of logs, so with `log_floor` the weight stays on the stand-in.
        """
        weights = np.zeros(predictions.shape)
        for rule, share in zip(self.rules, trace.shares, strict=True):
            weights += share[:, None, None] * blend_weights(rule.blend, trace.inputs, self.positions, self.origin)
        missing = np.isnan(predictions)
        if self.log_floor is None and missing.any():
            present = np.maximum((~missing).sum(axis=2, keepdims=True), 1)
            weights = (weights + weights.sum(axis=2, where=missing, keepdims=True) / present) * ~missing
        return weights

    def explain(self, rows: Any) -> "pd.DataFrame":
        """A line for each row (and class), where `total` = `offset` + the sum of `weight: M` times `value: M`.

        For regression the total is the prediction. `share: N` is the part that rule N has in the row.
        """
        import pandas as pd

        predictions = self.read(rows)
        trace = self.trace(predictions)
        weights = self.model_weights(predictions, trace)
        count, outputs = trace.totals.shape
        lines: dict[str, Any] = {
            "row": np.repeat(np.arange(count), outputs),
            "prediction": np.repeat(self._decide(trace.answers), outputs),
        }
        if self.schema.classes:
            lines |= {"class": np.tile(self.schema.classes, count), "probability": trace.answers.ravel()}
        lines["total"] = trace.totals.ravel()
        lines["offset"] = (trace.totals - (weights * trace.inputs).sum(axis=2)).ravel()
        lines |= {f"share: {number}": np.repeat(share, outputs) for number, share in enumerate(trace.shares, 1)}
        for label, values in (("weight", weights), ("value", trace.inputs)):
            lines |= {f"{label}: {name}": values[:, :, position].ravel() for name, position in self.positions.items()}
        labels = row_labels(rows)
        return pd.DataFrame(lines, None if labels is None else labels.repeat(outputs))

    def importances(self, rows: Any) -> "pd.Series[float]":
        """Each member's mean absolute weight on these rows, scaled to add up to 1, largest first."""
        import pandas as pd

        predictions = self.read(rows)
        sizes = np.nansum(np.abs(self.model_weights(predictions, self.trace(predictions))), axis=(0, 1))
        importances = pd.Series(sizes / (sizes.sum() or 1), list(self.positions), name="importance")
        return importances.sort_values(ascending=False, kind="stable")

    def to_frame(self) -> "pd.DataFrame":
        """A line for each rule. Its coverage is its mean share of the training rows."""
        import pandas as pd

        return pd.DataFrame(
            {
                "conditions": [gates_text(rule, self.schema) for rule in self.rules],
                "outcome": [blend_text(rule.blend, self.schema) for rule in self.rules],
                "certainty": [rule.certainty for rule in self.rules],
                "coverage": np.array([rule.coverage for rule in self.rules], float),
            },
            index=pd.RangeIndex(1, self.n_rules + 1, name="rule"),
        )

    def printout(self) -> Printout:
        return combiner_printout(self)
