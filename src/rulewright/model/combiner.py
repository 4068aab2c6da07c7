"""A combiner: rules that say when to trust which models."""

from html import escape
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError
from rulewright.model.combiner_inference import (
    answers,
    arrange,
    blend_values,
    bounded,
    filled,
    medians,
    pooled,
    rule_shares,
    signal_values,
    spreads,
    stand_in_weights,
    with_median,
    within,
)
from rulewright.model.combiner_rules import BlendRuleBase, Linear, Signal, models_in
from rulewright.model.explaining import combiners as explaining
from rulewright.model.inference import rule_fits, winners
from rulewright.model.inputs.encoding import encode
from rulewright.model.summaries.bands import Bounded
from rulewright.model.text.combiners import MEDIAN, combiner_printout
from rulewright.model.text.printout import Printable, Printout

if TYPE_CHECKING:
    import pandas as pd

Role = Literal["selector", "contributor", "both", "can be dropped"]

# Rows are answered in blocks that stay in the cache.
_BLOCK = 8192


class Trace(NamedTuple):
    """The steps from predictions to answers. A row with no prediction at all is NaN in each."""

    inputs: Floats  # (rows, outputs, members + 1): what the blends work on, with the members' median last.
    signals: dict[Signal, Floats]
    shares: Floats  # (rules, rows)
    totals: Floats  # (rows, outputs)
    answers: Floats  # (rows, outputs): the number, or the class probabilities.

    @property
    def mean_shares(self) -> list[float]:
        """Each rule's, over the rows that have an answer."""
        return (np.nansum(self.shares, axis=1) / max(1, np.isfinite(self.shares[0]).sum())).tolist()


class CombinerModel(
    BlendRuleBase, Printable, Bounded, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="combiner"
):
    """Rules that say when to trust which models. The answer is the mean of their blends, weighted by their strengths.

    A fitted combiner has one as `model_`, and `rulewright.load` opens a saved one. It cannot be changed.

    Attributes
    ----------
    schema : Schema
        The training table's columns, the target's name, and the classes.
    members : tuple of Member
        The models in use. The median, disagreement, departures and stand-ins are taken over these.
    rules : tuple of BlendRule
        Each has its gates and conditions, a blend of the members, and a certainty.
    dropped : tuple of str
        The other models of the training table.
    log_floor : float or None
        If set, blends work on log(prediction + log_floor). For classes the answer is the softmax of their mean.
    origin : float
        Where a quadratic mean measures from.
    trained_on : Fingerprint or None
        A trace by which a report recognises the training rows.
    shares_missing : bool
        If set, a missing prediction counts as the mean of the others by the first rule's positive weights, so that
        its weight is shared among them. Otherwise it counts as their plain mean.
    reach, margin : float
        If `reach` is set, a prediction counts as no further from the row's median than `reach` times the members'
        median distance from it, plus `margin`. One that is ten times further counts as the median.
    nonnegative : {"", "always", "with the median"}
        Whether the answer is kept from falling below 0: on every row, or where the members' median is not below it.
    tasks : tuple of str
        If it was learned from a long table: the columns that say what a row forecasts.
    bands : ErrorBands or None
        Quantiles of held-out errors, for `predict_interval`. A model's text does not hold them.
    summary : CombinerSummary or None
        Rounded figures of the training rows, for drift. Nor does the text hold these.
    quantile : float or None
        The quantile that every row's predictions are of. In long form, each row may state its own instead.

    See Also
    --------
    rulewright.load : Open a saved model.
    rulewright.export_model : Write a model as SQL, Python or ONNX.
    """

    @property
    def roles(self) -> dict[str, Role]:
        """Each model's role: a selector helps to choose among the rules, and a contributor is blended or stands in."""
        contributors = {name for rule in self.rules for name in models_in(rule.blend)}
        if any(isinstance(rule.blend, Linear) and rule.blend.median for rule in self.rules):
            contributors.update(self.positions)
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
        values = encode(rows, self.schema, self.member_columns)
        if (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        return arrange(values, self.member_columns, self.members, len(self.schema.classes))

    def read_context(self, rows: Any) -> Floats | None:
        """Take from rows the other columns that the rules test.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, len(context_columns)), or None if the rules test none
        """
        names = [column.name for column in self.context_columns]
        return encode(rows, self.schema, names) if names else None

    def trace(self, predictions: Floats, context: Floats | None = None) -> Trace:
        """Run the rules, and keep each step.

        Parameters
        ----------
        predictions : ndarray of shape (n_rows, n_outputs, n_members)
            What `read` returns.
        context : ndarray, optional
            What `read_context` returns.

        Returns
        -------
        Trace
            The blends' inputs, the signals, the rules' shares, the totals and the answers.
        """
        # Where nothing depends on the median, any value that a row has will do in its place.
        median = medians(predictions) if self.uses_median else np.fmax.reduce(predictions, axis=2)
        if self.reach is not None:
            predictions = within(predictions, median, self.reach * spreads(predictions, median) + self.margin)
        columns = filled(with_median(predictions, median), stand_in_weights(self))
        inputs = pooled(columns, self.log_floor)
        blends = [blend_values(rule.blend, inputs, self.positions, self.origin) for rule in self.rules]
        signals = {
            signal: answers(blends[0], self.log_floor)[:, signal.output]
            if signal.kind == "blend"
            else signal_values(signal, columns, self.positions.get(signal.model, 0))
            for signal in self.signals
        }
        if not self.context_columns:
            fits = np.ones((self.n_rules, len(columns)))
        elif context is None:
            raise InputError(f"The rules test {self.context_columns[0].name!r}, so they need the rows' context.")
        else:
            fits = rule_fits(self.packed_conditions, read_only(np.ascontiguousarray(context)))
        shares = rule_shares(self.rules, signals, fits)
        shares[:, np.isnan(median[:, 0])] = np.nan
        totals = np.zeros(median.shape, order="F")
        for share, values in zip(shares, blends, strict=True):
            totals += share[:, None] * values
        return Trace(
            inputs, signals, shares, totals, bounded(answers(totals, self.log_floor), median, self.nonnegative)
        )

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
            A row that has no prediction from any member gets NaN, or None for a label. A combiner of quantiles in
            long form needs the columns `tasks` too, and sorts the answers of the rows that are one forecast.

        Raises
        ------
        InputError
            If a column is absent, or does not hold probabilities where classes are combined.
        """
        answered = self._decide(self._answers(rows))
        if not self.sorts_quantiles:
            return answered
        from rulewright.model.inputs.long_form import tasks_of, uncrossed

        return uncrossed(answered, tasks_of(self, rows))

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
        predictions, context = self.read(rows), self.read_context(rows)
        result = np.empty(predictions.shape[:2])
        for start in range(0, len(result), _BLOCK):
            block = slice(start, start + _BLOCK)
            result[block] = self.trace(predictions[block], None if context is None else context[block]).answers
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
        ndarray of shape (n_rows, n_outputs, n_members + 1)
            The last is the weight on the members' median.
        """
        return explaining.model_weights(self, predictions, trace)

    @property
    def input_names(self) -> list[str]:
        """The members' names, and then "the median" if rules may weigh it."""
        return [*self.positions, *[MEDIAN] * self.shares_missing]

    def explain(self, rows: Any) -> "pd.DataFrame":
        """Show what each model and rule does for each row.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A line for each row (and class), where `total` = `offset` + the sum of `weight: M` times `value: M` over the
            members. The median's weight is on the members in the middle, and so is part of a wild prediction's. For
            regression the total is the prediction, before any logs are undone, a negative one is raised, and a
            forecast's quantiles are sorted. `share: N` is the part that rule N has in the row.
        """
        return explaining.explanation_frame(self, rows)

    def importances(self, rows: Any) -> "pd.Series[float]":
        """Give each member's mean weight. One that is subtracted on the whole has a negative one.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            Where to measure.

        Returns
        -------
        pandas.Series
            By `input_names`, largest first, scaled so that their sizes add up to 1.
        """
        return explaining.importances(self, rows)

    def to_frame(self) -> "pd.DataFrame":
        """List the rules.

        Returns
        -------
        pandas.DataFrame
            A line for each rule, from 1: `conditions`, `outcome`, `certainty`, and as `coverage` its mean share of
            the training rows.
        """
        return explaining.rules_frame(self)

    def forecast(self, rows: Any) -> "pd.DataFrame":
        """Combine forecasts that come in long form, as a forecast hub keeps them.

        Parameters
        ----------
        rows : data frame
            A line for each model and task: `model_id`, `value`, and the columns `tasks`. A model that the combiner
            does not know is passed over.

        Returns
        -------
        pandas.DataFrame
            A line for each task, in the same form. The quantiles of one forecast never cross.

        Raises
        ------
        InputError
            If the combiner was not learned from a long table, or a column is absent.
        """
        from rulewright.model.inputs.long_form import forecast

        return forecast(self, rows)

    def _repr_html_(self) -> str:
        if not self.shares_missing:
            return self.printout().html()
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</pre>'

    def printout(self) -> Printout:
        """Put the model into words.

        Returns
        -------
        Printout
            The heading, rules and notes, ready to be laid out as text or HTML.
        """
        return combiner_printout(self)
