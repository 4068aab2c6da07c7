"""A rule model: what a learner makes of one table."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError
from rulewright.model.encoding import encode, encode_target
from rulewright.model.fingerprint import Fingerprint
from rulewright.model.frames import row_labels
from rulewright.model.inference import class_scores, probabilities, winners
from rulewright.model.packed import INFERENCES, PackedRules, count_conditions, pack_conditions
from rulewright.model.printable import Printable
from rulewright.model.rules import Rule
from rulewright.model.schema import Schema
from rulewright.model.text.printing import Printout, rules_printout

# pandas is imported where it is used, since predicting and exporting start faster without it.
if TYPE_CHECKING:
    import pandas as pd


class RuleModel(Printable, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="rules"):
    schema: Schema
    rules: tuple[Rule, ...]
    # What is always added; for votes and lists, the class shares when no rule fires.
    base: tuple[float, ...]
    inference: Literal["add", "sum_vote", "max_vote", "first_match"]
    conjunction: Literal["product", "minimum"]
    trained_on: Fingerprint | None = None

    @property
    def n_rules(self) -> int:
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """An interval on one column counts once."""
        return count_conditions(self.packed.conditions)

    @property
    def stretching(self) -> bool:
        return any(rule.prefix_certainties for rule in self.rules)

    @cached_property
    def used_columns(self) -> tuple[str, ...]:
        used = {condition.column for rule in self.rules for condition in rule.conditions}
        return tuple(column.name for column in self.schema.columns if column.name in used)

    @cached_property
    def packed(self) -> PackedRules:
        """For a matrix of `used_columns`."""
        columns = self.schema.by_name()
        return PackedRules(
            pack_conditions(
                (rule.conditions for rule in self.rules),
                [columns[name] for name in self.used_columns],
                self.conjunction == "product",
            ),
            np.array([rule.weights for rule in self.rules], np.float64).reshape(self.n_rules, len(self.base)),
            np.array(self.base, np.float64),
            np.array([certainty for rule in self.rules for certainty in rule.prefix_certainties], np.float64),
            INFERENCES.index(self.inference),
        )

    def read(self, rows: Any) -> Floats:
        """The `used_columns` of a frame or an array, as the kernels take them."""
        return read_only(encode(rows, self.schema, self.used_columns))

    def scores(self, rows: Any) -> Floats:
        """Each class's total or vote, as (rows, outputs)."""
        return class_scores(self.packed, self.read(rows))

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.schema.classes)

    def answers(self, scores: Floats) -> NDArray[Any]:
        return self._labels[winners(scores)] if self.schema.classes else scores[:, 0]

    def predict(self, rows: Any) -> NDArray[Any]:
        return self.answers(self.scores(rows))

    def predict_proba(self, rows: Any) -> Floats:
        if not self.schema.classes:
            raise InputError("This model predicts a number, so it has no class probabilities.")
        return probabilities(self.scores(rows), self.packed.inference)

    def explain(self, rows: Any) -> "pd.DataFrame":
        """A line for each row: its `value: COLUMN`, its `fit: N` to each rule, and each rule's `part: N for CLASS`.

        A class's parts, `part: base for CLASS` among them, add up to its `total: CLASS`. For regression they are
        named `part: N` and add up to the `prediction`.
        """
        from rulewright.model.explanation import explanation_frame

        return explanation_frame(self, self.read(rows), row_labels(rows))

    def measured(self, rows: Any, target: Any = None) -> "RuleModel":
        """The same model, with each rule's coverage and precision taken on these rows."""
        from rulewright.model.summary import measured_rules

        truth = encode_target(target, self.schema) if target is not None and self.schema.classes else None
        return replace(self, rules=measured_rules(self, self.read(rows), truth))

    def to_frame(self, rows: Any = None, target: Any = None) -> "pd.DataFrame":
        """A line for each rule, with its coverage and precision on these rows, or else on the training rows."""
        from rulewright.model.summary import rules_frame

        return rules_frame(self if rows is None else self.measured(rows, target))

    def importances(self, rows: Any = None) -> "pd.Series[float]":
        """Each column's share in moving the totals, in the table's order; on these rows, or else the training rows."""
        from rulewright.model.summary import column_importances

        return column_importances(self if rows is None else self.measured(rows))

    def printout(self) -> Printout:
        return rules_printout(self)
