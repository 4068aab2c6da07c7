"""What a rule model stores, and the way from rows to its totals. Printing and explaining build on this."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.model.decisions import least_reaching
from rulewright.model.expressions import operations
from rulewright.model.fingerprint import Fingerprint
from rulewright.model.inference import class_scores, winners
from rulewright.model.inputs.encoding import encode
from rulewright.model.links import Link, link_for, usual_link
from rulewright.model.packed import INFERENCES, PackedRules, count_conditions, pack_conditions
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Label, Schema
from rulewright.model.summaries.bands import ErrorBands
from rulewright.model.summaries.records import Resampled, TrainingSummary


def count_operators(derived: Iterable[Column]) -> int:
    return sum(1 for column in derived for _ in operations(column.expression or column.name))


class RuleBase(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """The fields of a `RuleModel`, which describes them. Pickles go by position: append only, with a default."""

    schema: Schema
    rules: tuple[Rule, ...]
    base: tuple[float, ...]
    inference: Literal["add", "sum_vote", "max_vote", "first_match"]
    conjunction: Literal["product", "minimum"]
    trained_on: Fingerprint | None = None
    link: str | None = None
    threshold: float | None = None
    costs: tuple[tuple[str, float], ...] = ()
    loss: str | None = None
    quantile: float | None = None
    start: tuple[tuple[Label, float], ...] = ()
    survival: tuple[tuple[float, float], ...] = ()
    summary: TrainingSummary | None = None
    bands: ErrorBands | None = None
    resampled: Resampled | None = None
    ceiling: float | None = None

    @property
    def n_rules(self) -> int:
        """The number of rules, without the base."""
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """The number of conditions. An interval counts once, and so does each operator of a derived column in use."""
        return count_conditions(self.packed.conditions) + count_operators(self.derived_columns)

    @property
    def stretching(self) -> bool:
        """Whether rules are cut short for a row on which none fires."""
        return any(rule.prefix_certainties for rule in self.rules)

    @property
    def link_function(self) -> Link:
        """The step from totals to answers."""
        name = self.link or usual_link(self.inference, bool(self.schema.classes))
        return link_for(name, self.schema, self.start, self.ceiling)

    @property
    def n_totals(self) -> int:
        """The weights of a rule: one for each class, or one in all for a number, a grade or a hazard."""
        return 1 if self.link == "ordinal" else self.schema.n_outputs

    @cached_property
    def tested_columns(self) -> tuple[str, ...]:
        """The columns that conditions name, derived or not."""
        tested = {condition.column for rule in self.rules for condition in rule.conditions}
        return tuple(column.name for column in self.schema.columns if column.name in tested)

    @cached_property
    def used_columns(self) -> tuple[str, ...]:
        """The columns that the input must have: those tested, with its sources in place of a derived one."""
        return self.schema.sources_of(self.tested_columns)

    @cached_property
    def derived_columns(self) -> tuple[Column, ...]:
        """The derived columns that conditions name."""
        return tuple(column for column in self.schema.derived_columns if column.name in self.tested_columns)

    @cached_property
    def matrix_columns(self) -> tuple[str, ...]:
        """The columns of what `read` returns: `used_columns`, then the derived ones."""
        return (*self.used_columns, *(column.name for column in self.derived_columns))

    @cached_property
    def packed(self) -> PackedRules:
        """The rules as arrays, for a matrix of `matrix_columns`."""
        columns = self.schema.by_name()
        return PackedRules(
            pack_conditions(
                (rule.conditions for rule in self.rules),
                [columns[name] for name in self.matrix_columns],
                self.conjunction == "product",
            ),
            np.array([rule.weights for rule in self.rules], np.float64).reshape(self.n_rules, len(self.base)),
            np.array(self.base, np.float64),
            np.array([certainty for rule in self.rules for certainty in rule.prefix_certainties], np.float64),
            INFERENCES.index(self.inference),
        )

    def read(self, rows: Any) -> Floats:
        """Encode rows as the kernels take them.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, len(matrix_columns))
            Read-only. A category is its index, a date is days since 1970, and a missing value is NaN.
        """
        return read_only(encode(rows, self.schema, self.matrix_columns))

    def scores(self, rows: Any) -> Floats:
        """Compute the totals or votes, before the link.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_totals)
        """
        return class_scores(self.packed, self.read(rows))

    @cached_property
    def _labels(self) -> NDArray[Any]:
        return np.array(self.schema.classes)

    def answers(self, scores: Floats) -> NDArray[Any]:
        """Turn totals into predictions.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_totals)
            What `scores` returns.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels or numbers.
        """
        return self._labels[self.choices(scores)] if self.schema.classes else self.link_function.inverse(scores)[:, 0]

    def choices(self, scores: Floats) -> NDArray[Any]:
        """Choose each row's class: the likeliest, or the positive one from the threshold on.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_totals)
            What `scores` returns.

        Returns
        -------
        ndarray of shape (n_rows,)
            Positions in `schema.classes`.
        """
        if self.threshold is not None:
            positive = self.schema.positive_index
            flagged = self.link_function.inverse(scores)[:, positive] >= least_reaching(self.threshold)
            return np.where(flagged, positive, 1 - positive)
        return winners(self.link_function.inverse(scores) if self.link == "ordinal" else scores)
