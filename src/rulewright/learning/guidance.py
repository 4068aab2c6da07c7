"""What a user knows about a table, from the forms in which people give it to the `Guidance` that learners take."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from rulewright.data.targets import class_named
from rulewright.errors import InputError, option, suggestion
from rulewright.learning.objectives.rates import POWERS
from rulewright.learning.training import Guidance, Loss
from rulewright.model.inputs.cells import days_since_epoch
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Label, LossName, Schema, find_column
from rulewright.model.sets import Falling, Rising, Trapezoid
from rulewright.model.storage import load
from rulewright.model.text.words import quoted

Shape = Rising | Falling | Trapezoid
_MONOTONE = "be monotone"


def make_guidance(
    schema: Schema,
    max_conditions: Any = None,
    monotone: Any = None,
    initial_rules: Any = None,
    fuzzy_sets: Any = None,
    *,
    loss: Any = "auto",
    quantile: Any = None,
    toward: Any = None,
    derive: Any = None,
    max_rule_length: Any = None,
    missing_rules: Any = True,
) -> Guidance:
    """Of two classes, a direction is for the class `toward`, or else for the later."""
    if max_conditions is not None and (not isinstance(max_conditions, Integral) or int(max_conditions) < 0):
        raise InputError(f"The limit on conditions must be a whole number from 0, not {max_conditions!r}.")
    if max_rule_length is not None and (not isinstance(max_rule_length, Integral) or int(max_rule_length) < 1):
        raise InputError(f"{option('max_rule_length')} must be a whole number from 1, not {max_rule_length!r}.")
    if not isinstance(missing_rules, bool | np.bool_):
        raise InputError(f"{option('missing_rules')} is True or False, not {missing_rules!r}.")
    own = len(schema.derived_columns)
    schema = schema if derive is None else _with_derived(derive, schema)
    rules, schema, positive = ((), schema, None) if initial_rules is None else _rules(initial_rules, schema)
    return Guidance(
        None if max_conditions is None else int(max_conditions),
        {} if monotone is None else _directions(monotone, schema, toward),
        rules,
        {} if fuzzy_sets is None else _named_sets(fuzzy_sets, schema),
        make_loss(schema, loss, quantile),
        None if max_rule_length is None else int(max_rule_length),
        schema.derived_columns[own:],
        bool(missing_rules),
        positive,
    )


def _with_derived(definitions: Any, schema: Schema) -> Schema:
    """One definition such as "share = debt / income", a list of them, or a dict of expressions by name."""
    if isinstance(definitions, Mapping):
        definitions = [f"{quoted(str(name))} = {expression}" for name, expression in definitions.items()]
    definitions = [definitions] if isinstance(definitions, str) else definitions
    if not isinstance(definitions, list | tuple) or not all(isinstance(text, str) for text in definitions):
        raise InputError(f'{option("derive")} takes definitions such as "share = debt / income", not {definitions!r}.')
    for text in definitions:
        from rulewright.model.text.parsing import parse_derived  # The parser takes a while to import.

        schema = schema.with_derived([parse_derived(text, schema)])
    return schema


def make_loss(schema: Schema, name: Any = "auto", quantile: Any = None) -> Loss:
    """An exposure implies Poisson's loss, and a quantile its own."""
    if name not in (names := get_args(LossName)):
        raise InputError(f"There is no loss {name!r}.{suggestion(str(name), names)} Choose from {', '.join(names)}.")
    if name == "auto" and (quantile is not None or schema.exposure):
        name = "poisson" if quantile is None else "quantile"
    if name != "auto" and schema.task != "regression":
        raise InputError(f"The {name} loss is for a number, and {schema.target!r} is a target for {schema.task}.")
    if name == "quantile" and not (isinstance(quantile, Real) and 0 < float(quantile) < 1):
        raise InputError(f"The quantile loss needs a level between 0 and 1, such as {option('quantile', 0.9)}.")
    if name != "quantile" and quantile is not None:
        raise InputError(f"{option('quantile')} goes with {option('loss', 'quantile')}, and not with {name}.")
    if schema.exposure and name not in POWERS:
        raise InputError(f"An exposure goes with {option('loss', *POWERS)}, and not with {name}.")
    return Loss(name, None if quantile is None else float(quantile), False if name == "squared_error" else None)


def column_named(column: Any, schema: Schema) -> str:
    """A column is given by its name, or by its position from 0."""
    names = list(schema.by_name())
    if isinstance(column, bool | np.bool_):
        raise InputError("Give columns by name or by position, not as a mask of True and False.")
    if not isinstance(column, Integral) or str(column) in names:
        return find_column(str(column), names)
    if not 0 <= int(column) < len(names):
        raise InputError(f"There is no column at position {column}: they run from 0 to {len(names) - 1}.")
    return names[int(column)]


def _ordered_column(column: Any, schema: Schema, purpose: str) -> str:
    name = column_named(column, schema)
    if (found := schema.by_name()[name]).kind == "category" and not (found.ordered and purpose == _MONOTONE):
        advice = " To give them one, use an ordered type, or --order in a command." * (purpose == _MONOTONE)
        kind = "ordered categories" if found.ordered else "categories, which have no order"
        raise InputError(f"The column {name!r} holds {kind}, so it cannot {purpose}.{advice}")
    return name


def _directions(monotone: Any, schema: Schema, toward: Any) -> dict[str, int]:
    if not hasattr(monotone, "items"):  # A series goes by its labels, like a dict.
        if not hasattr(monotone, "__len__") or len(monotone) != len(schema.source_positions):
            raise InputError(
                f"monotonic_cst is a dict by column, or a list of {len(schema.source_positions)} directions."
            )
        monotone = dict(zip(schema.source_positions, monotone, strict=True))
    for column, direction in monotone.items():
        if direction not in (-1, 0, 1):
            raise InputError(f"The direction of {column!r} must be 1, -1 or 0, not {direction!r}.")
    directions = {_ordered_column(column, schema, _MONOTONE): int(sign) for column, sign in monotone.items() if sign}
    if directions and len(schema.classes) > 2 and not schema.grades:
        raise InputError(
            f"A monotone column needs a number, grades or two classes to predict, not {len(schema.classes)} classes."
        )
    if toward is not None and len(schema.classes) == 2 and class_named(toward, schema) == schema.classes[0]:
        return {name: -sign for name, sign in directions.items()}
    return directions


def _rules(source: Any, schema: Schema) -> tuple[tuple[Rule, ...], Schema, Label | None]:
    """The rules, the schema with the columns that they derive, and the class whose risk they state.

    Everything goes by way of text, whose parser checks it against this table's columns and classes.
    """
    # The parser takes a while to import, and most fits do without it.
    from rulewright.model.text.parsing import parse_model
    from rulewright.model.text.rule_models import parse_definitions, parse_rules

    def parsed(text: str, origin: str = "initial_rules") -> tuple[tuple[Rule, ...], Schema, Label | None]:
        widened, positive = parse_definitions(text, schema, origin), None
        with suppress(InputError):  # Bare rules are no whole model, and name no such class.
            positive = parse_model(text).schema.positive
        return parse_rules(text, widened, origin), widened, positive

    if isinstance(source, str) and re.search(r"(?i)\bif\s|\n", source) and not os.path.exists(source):  # noqa: PTH110
        return parsed(source)
    origin = "initial_rules"
    if isinstance(source, str | os.PathLike):
        origin, raw = os.fspath(source), Path(source).read_bytes()
        if not raw.lstrip().startswith(b"{"):
            return parsed(raw.decode("utf-8-sig", errors="replace"), origin)
        source = load(source)
    if not isinstance(source, RuleModel):
        raise InputError(f"{origin} must be a rule model, a file of rules, or rules as text.")
    return parsed(str(source), origin) if source.rules else ((), schema, source.schema.positive)


def _named_sets(source: Any, schema: Schema) -> dict[str, dict[str, Shape]]:
    if isinstance(source, str | os.PathLike):
        try:
            source = msgspec.json.decode(Path(source).read_text(encoding="utf-8-sig"))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{source} is not a JSON file of fuzzy sets: {error}") from error
    if not isinstance(source, Mapping) or not all(isinstance(sets, Mapping) and sets for sets in source.values()):
        raise InputError('Fuzzy sets are given by column and name, as in {"age": {"old": [50, 70, null, null]}}.')
    columns = schema.by_name()
    given = {columns[_ordered_column(column, schema, "have fuzzy sets")]: sets for column, sets in source.items()}
    return {
        column.name: {
            str(name): _shape(corners, column.kind == "date", f"The fuzzy set {name!r} of {column.name!r}")
            for name, corners in sets.items()
        }
        for column, sets in given.items()
    }


def _shape(corners: Any, dated: bool, subject: str) -> Shape:
    """Three corners make a triangle and four a trapezoid. Two Nones at one end leave that side open."""
    try:
        points = [days_since_epoch(corner) if dated and corner is not None else corner for corner in corners]
    except (TypeError, ValueError):
        points = []
    known = [float(point) for point in points if isinstance(point, Real) and math.isfinite(point)]
    if any(later < earlier for earlier, later in pairwise(known)):
        raise InputError(f"{subject} must list its corners from lowest to highest.")
    match points, known:
        case [None, None, _, _], [start, end]:
            return Falling(start, end)
        case [_, _, None, None], [start, end]:
            return Rising(start, end)
        case [_, _, _], [start, top, end]:
            return Trapezoid(start, top, top, end)
        case [_, _, _, _], [start, top_start, top_end, end]:
            return Trapezoid(start, top_start, top_end, end)
    raise InputError(
        f"{subject} needs three corners for a triangle or four for a trapezoid, where the first two or the last two "
        f"may be null for an open end. Its corners are {'dates such as 2024-12-31' if dated else 'numbers'}, "
        f"but it has {corners!r}."
    )
