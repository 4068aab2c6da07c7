"""A combiner: rules that say when to trust which models."""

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
from rulewright.model.combiner_rules import BlendRuleBase, Signal, models_in
from rulewright.model.encoding import encode
from rulewright.model.frames import row_labels
from rulewright.model.inference import winners
from rulewright.model.text.combiners import blend_text, combiner_printout, gates_text
from rulewright.model.text.printout import Printable, Printout

# pandas is imported where it is used, since predicting and exporting start faster without it.
if TYPE_CHECKING:
    import pandas as pd

Role = Literal["selector", "contributor", "both", "can be dropped"]

# Rows are answered in blocks that stay in the cache, each member's predictions lying together.
_BLOCK = 8192


class Trace(NamedTuple):
    """The steps from predictions to answers. A row with no prediction at all is NaN in each."""

    inputs: Floats  # (rows, outputs, members): what the blends work on, missing values filled.
    signals: dict[Signal, Floats]
    shares: Floats  # (rules, rows)
    totals: Floats  # (rows, outputs)
    answers: Floats  # (rows, outputs): the number, or the class probabilities.


class CombinerModel(
    BlendRuleBase, Printable, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="combiner"
):
    """Rules that say when to trust which models. The answer is the mean of their blends, weighted by their strengths.

    A fitted combiner has one as `model_`, and `rulewright.load` opens a saved one. It cannot be changed.

    Attributes
    ----------
    schema : Schema
        The training table's columns, the target's name, and the classes.
    members : tuple of Member
        The models in use. Disagreement, departures and the stand-in for a missing prediction are taken over these.
    rules : tuple of BlendRule
        Each has its gates, a blend of the members, and a certainty.
    dropped : tuple of str
        The other models of the training table.
    log_floor : float or None
        If set, blends work on log(probability + log_floor), and the answer is the softmax of their mean.
    origin : float
        Where a quadratic mean measures from.
    trained_on : Fingerprint or None
        A trace by which a report recognises the training rows.

    See Also
    --------
    rulewright.load : Open a saved model.
    rulewright.export_model : Write a model as SQL, Python or ONNX.
    """

    @property
    def roles(self) -> dict[str, Role]:
        """Each model's role: a selector helps to choose among the rules, and a contributor is blended or stands in."""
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
        """Take the members' predictions from rows.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, n_members)
            NaN where a prediction is missing or infinite.
        """
        values = encode(rows, self.schema, self.used_columns)
        if (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        return arrange(values, self.used_columns, self.members, len(self.schema.classes))

    def trace(self, predictions: Floats) -> Trace:
        """Run the rules, and keep each step.

        Parameters
        ----------
        predictions : ndarray of shape (n_rows, n_outputs, n_members)
            What `read` returns.

        Returns
        -------
        Trace
            The blends' inputs, the signals, the rules' shares, the totals and the answers.
        """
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
        """Combine the members' predictions into a label or a number for each row.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            Named columns are matched by name, and only `used_columns` are needed. An array has all the training
            table's columns, in order.

        Returns
        -------
        ndarray of shape (n_rows,)
            A row that has no prediction from any member gets NaN, or None for a label.

        Raises
        ------
        InputError
            If a column is absent, or does not hold probabilities where classes are combined.
        """
        return self._decide(self._answers(rows))

    def predict_proba(self, rows: Any) -> Floats:
        """Combine the members' class probabilities.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `schema.classes`.

        Raises
        ------
        InputError
            If the model predicts a number.
        """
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
        """Give each row's weight on each of `trace.inputs`.

        A missing prediction's weight goes to the models that stood in for it. The log of a mean is no mean of logs,
        so with `log_floor` the weight stays on the stand-in.

        Parameters
        ----------
        predictions : ndarray of shape (n_rows, n_outputs, n_members)
            What `read` returns.
        trace : Trace
            What `trace` returns for them.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs, n_members)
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
        """Show what each model and rule does for each row.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A line for each row (and class), where `total` = `offset` + the sum of `weight: M` times `value: M`. For
            regression the total is the prediction. `share: N` is the part that rule N has in the row.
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
        """Give each member's mean absolute weight.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            Where to measure.

        Returns
        -------
        pandas.Series
            By member, scaled to add up to 1, largest first.
        """
        import pandas as pd

        predictions = self.read(rows)
        sizes = np.nansum(np.abs(self.model_weights(predictions, self.trace(predictions))), axis=(0, 1))
        importances = pd.Series(sizes / (sizes.sum() or 1), list(self.positions), name="importance")
        return importances.sort_values(ascending=False, kind="stable")

    def to_frame(self) -> "pd.DataFrame":
        """List the rules.

        Returns
        -------
        pandas.DataFrame
            A line for each rule, from 1: `conditions`, `outcome`, `certainty`, and as `coverage` its mean share of
            the training rows.
        """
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
        """Put the model into words.

        Returns
        -------
        Printout
            The heading, rules and notes, ready to be laid out as text or HTML.
        """
        return combiner_printout(self)
