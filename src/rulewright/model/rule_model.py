"""A rule model: what a learner makes of one table."""

from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError
from rulewright.files import PathLike, write_document
from rulewright.model.encoding import encode
from rulewright.model.fingerprint import Fingerprint
from rulewright.model.inference import class_scores, probabilities, winners
from rulewright.model.packed import INFERENCES, PackedRules, count_conditions, pack_conditions
from rulewright.model.rules import Rule
from rulewright.model.schema import Schema
from rulewright.model.text.printing import model_text


class RuleModel(msgspec.Struct, frozen=True, dict=True, omit_defaults=True, tag_field="kind", tag="rules"):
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

    def scores(self, rows: Any) -> Floats:
        """Each class's total or vote, as (rows, outputs)."""
        return class_scores(self.packed, read_only(encode(rows, self.schema, self.used_columns)))

    def predict(self, rows: Any) -> NDArray[Any]:
        scores = self.scores(rows)
        return np.array(self.schema.classes)[winners(scores)] if self.schema.classes else scores[:, 0]

    def predict_proba(self, rows: Any) -> Floats:
        if not self.schema.classes:
            raise InputError("This model predicts a number, so it has no class probabilities.")
        return probabilities(self.scores(rows), self.packed.inference)

    def __str__(self) -> str:
        return model_text(self)

    def save(self, path: PathLike) -> None:
        write_document(path, "model", self)
