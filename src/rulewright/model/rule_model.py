"""A rule model: what a learner makes of one table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.explaining.coverage import measured_rules
from rulewright.model.inputs.encoding import encode_target
from rulewright.model.rule_base import RuleBase
from rulewright.model.summaries.bands import Bounded
from rulewright.model.text.printing import rules_printout
from rulewright.model.text.printout import Printable, Printout

# pandas, and `explaining` with it, is imported where it is used: predicting and exporting start faster without it.
if TYPE_CHECKING:
    import pandas as pd


class RuleModel(
    RuleBase, Printable, Bounded, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="rules"
):
    """Fuzzy rules that predict a class, a number or a hazard. Printing the model shows all of it.

    A fitted estimator has one as `model_`, and `rulewright.load` opens a saved one. It cannot be changed.

    Attributes
    ----------
    schema : Schema
        The columns, derived ones included, the target's name, and the classes.
    rules : tuple of Rule
        Each has its conditions, and a weight for each class, or one for regression.
    base : tuple of float
        What is always added; for votes and lists, the class shares when no rule fires.
    inference : {"add", "sum_vote", "max_vote", "first_match"}
        How the rules' weights become totals.
    conjunction : {"product", "minimum"}
        How AND joins memberships.
    trained_on : Fingerprint or None
        A trace by which a report recognises the training rows.
    link : {"identity", "floored", "log", "softmax", "shares", "odds", "ordinal", "hazard"} or None
        How totals become answers. "floored" is the total but never below 0, and "log" and "hazard" are exp(total).
        "odds" is the softmax of two classes, printed as odds of `schema.positive`. None means the identity for a
        number, the softmax for classes whose rules add, and shares for votes.
    threshold : float or None
        The probability of `schema.positive` from which it is predicted. None predicts the likeliest class.
    costs : tuple of (str, float)
        The costs of the mistakes "missed" and "false_alarm", if the threshold came from them.
    loss : str or None
        What the weights of a number minimise. None is squared error.
    quantile : float or None
        The share of rows that the prediction is meant to lie above.
    start : tuple of (label, float)
        For grades, from the lowest: each one's share when no rule fits.
    survival : tuple of (float, float)
        For a time to an event: times, each with the share that lasts beyond it when no rule fits.
    summary : TrainingSummary or None
        Rounded figures of the training rows, for reasons, importances and drift. A model's text does not hold them.
    bands : ErrorBands or None
        Quantiles of held-out errors, for `predict_interval`. A model's text does not hold them.
    resampled : Resampled or None
        If it was learned with resamples: each rule's interval and how often it was found. Nor does the text hold these.
    ceiling : float or None
        With the "log" link: the most that is predicted, whatever the rules multiply to.

    See Also
    --------
    rulewright.load : Open a saved model.
    rulewright.export_model : Write a model as SQL, Python, ONNX or FLL.
    """

    def predict(self, rows: Any) -> NDArray[Any]:
        """Predict a label or a number for each row: with an exposure the rate, and for survival the hazard ratio.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            Named columns are matched by name, and only `used_columns` are needed. An array has all the training
            table's columns, in order. Derived columns are never passed: the model works them out.

        Returns
        -------
        ndarray of shape (n_rows,)

        Raises
        ------
        InputError
            If a column is absent, or a cell cannot be read as its column's kind.
        """
        return self.answers(self.scores(rows))

    def predict_proba(self, rows: Any) -> Floats:
        """Predict each class's probability.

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
        return self.link_function.inverse(self.scores(rows))

    def predict_survival(self, rows: Any, times: Any) -> Floats:
        """Predict the probability that the event has not come by each time.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.
        times : float or array-like of shape (n_times,)
            In the target's unit, up to the longest that a training row was followed.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
        """
        return np.exp(-self.predict(rows)[:, None] * self.baseline_hazards(times))

    def baseline_hazards(self, times: Any) -> Floats:
        """The cumulative hazard of a row that no rule fits. It is linear between the times in `survival`.

        Parameters
        ----------
        times : float or array-like of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_times,)
        """
        if not self.survival:
            raise InputError("This model does not predict a time to an event, so it has no survival at a time.")
        knots, shares = np.array([(0.0, 1.0)] * (self.survival[0][0] > 0) + list(self.survival)).T
        asked = np.ravel(np.asarray(times, np.float64))
        for time in asked[~((asked >= 0) & (asked <= knots[-1]))][:1]:
            raise InputError(f"The training rows tell of survival from time 0 to {knots[-1]:g}, and not at {time:g}.")
        return np.interp(asked, knots, -np.log(shares))

    def explain(self, rows: Any) -> "pd.DataFrame":
        """Show what each rule does for each row.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A line for each row: its `value: COLUMN`, its `fit: N` to each rule, and each rule's `part: N for CLASS`.
            A class's parts, `part: base for CLASS` among them, add up to its `total: CLASS`. For regression they are
            named `part: N` and add up to the `prediction`, or to the `total` if there is a link between the two.
        """
        from rulewright.model.explaining.rule_models import explanation_frame

        return explanation_frame(self, rows)

    def reasons(self, rows: Any, n: int = 4, *, toward: Any = None, typical: Any = None) -> "pd.DataFrame":
        """Give each column's share of the difference from a typical row, and name the largest.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.
        n : int, default=4
            How many reasons to name.
        toward : label, optional
            The class that shares count toward. By default the positive one of two, or else each row's own.
        typical : data frame, mapping or array-like, optional
            Rows to stand for the training rows, as the typical row's source. A model without a `summary` needs them.

        Returns
        -------
        pandas.DataFrame
            A line for each row. `reason_1` and on name the columns that speak most for the class `toward`, or that
            move a number most, and are missing once there are no more. `typical` and each tested column's
            `share: COLUMN`, its Shapley value, add up to `total`.
        """
        from rulewright.model.explaining.reasons import reasons_frame

        return reasons_frame(self, rows, n, toward, typical)

    def reach(self, rows: Any, label: Any, change: str | Sequence[str] | None = None) -> "pd.DataFrame":
        """Find the smallest change that gives each row a class: the fewest columns, moved the least.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.
        label : label
            The class to reach.
        change : str or sequence of str, optional
            The columns that may change, within the range of the training rows. By default, all.

        Returns
        -------
        pandas.DataFrame
            A line for each row. `reach` is "already", "reached", "impossible" or, if not every change could be tried,
            "not found". `changes` counts the columns that change, and `new: COLUMN` is missing where one does not.
        """
        from rulewright.model.explaining.rule_models import reach_frame

        return reach_frame(self, rows, label, [change] if isinstance(change, str) else change)

    def measured(self, rows: Any, target: Any = None) -> "RuleModel":
        """Take each rule's coverage and precision on other rows.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.
        target : array-like of shape (n_rows,), optional
            The true labels, which precision needs.

        Returns
        -------
        RuleModel
            A copy that predicts the same.
        """
        truth = encode_target(target, self.schema) if target is not None and self.n_totals > 1 else None
        return replace(self, rules=measured_rules(self, self.read(rows), truth))

    def to_frame(self, rows: Any = None, target: Any = None) -> "pd.DataFrame":
        """List the rules.

        Parameters
        ----------
        rows : data frame, mapping or array-like, optional
            Where to measure coverage and precision. By default they are those of the training rows.
        target : array-like of shape (n_rows,), optional
            The true labels of `rows`.

        Returns
        -------
        pandas.DataFrame
            A line for each rule, from 1: `conditions`, `outcome`, `weight` and `coverage`, and for classes also
            `class` and `precision`.
        """
        from rulewright.model.explaining.rule_models import rules_frame

        return rules_frame(self if rows is None else self.measured(rows, target))

    def importances(self, rows: Any = None) -> "pd.Series[float]":
        """Give each column's part in moving the answers: the mean square of its share, as `reasons` gives it.

        Parameters
        ----------
        rows : data frame, mapping or array-like, optional
            Where to measure. By default, on the training rows; for votes, and without a `summary`, that is
            estimated from the rules' weights and coverage.

        Returns
        -------
        pandas.Series
            By the table's own columns, in their order. A derived column's share goes to its sources.
        """
        from rulewright.model.explaining.rule_models import column_importances

        return column_importances(self, rows)

    def printout(self) -> Printout:
        """Put the model into words.

        Returns
        -------
        Printout
            The heading, rules and notes, ready to be laid out as text or HTML.
        """
        return rules_printout(self)
