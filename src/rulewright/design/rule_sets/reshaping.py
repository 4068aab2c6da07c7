"""Changing the formula under a rule set's ramps, a part at a time, while the ramps keep their places among the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.design.formulas.forms import leaves, shortenings, simplified
from rulewright.design.rule_sets.bench import Bench, Specimen
from rulewright.design.rule_sets.quantities import weight_of
from rulewright.learning.additive.binning import EXTREME, Table, table_rows
from rulewright.learning.additive.drafting import keep_edges_apart, place_of, ramp, with_extras
from rulewright.learning.additive.invention import Columns
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.rules import RAMP, UNUSED, memberships_of, ramp_ends, ramp_inputs
from rulewright.learning.additive.search import Search
from rulewright.model.expressions import Expression, Operation, evaluate, operations, sources

_MOST_CHANGES = 6
# Of the columns that could join a formula: those that the gradient favours, of which the first may get a weight, and
# those that are drawn by lot.
_FAVOURED, _WEIGHTED, _DRAWN = 5, 3, 4
# Of so many columns, so many pairs may join a formula together.
_PAIRED, _PAIRS = 16, 4
# So many variants go on from the few rows to all.
_FINALISTS = 2
_SCREENING = TunerSettings(2, 0.01, ramps=True, newest_only=False)
# A step along a ramp's input, in spreads, from which the scores' derivative is taken.
_STEP = 0.03
# A Gauss-Newton step falls short, since the ramps then move too.
_OVERSHOOT = 1.3
_LEAST_DEFINED = 0.97
# Nanoseconds to work out and sort one cell of a variant, and for the Python around one variant.
_WORK_PER_CELL, _WORK_PER_VARIANT = 25, 250_000

# Of each ramp: its sign, and where it starts and ends on sign × the formula's value.
Ramps = list[tuple[float, float, float]]


class _Hints(NamedTuple):
    """What a formula lacks, the most gainful first."""

    slopes: dict[str, float]  # How much of each column it would be best to add.
    # A column to add and one to take away. Where columns move together, either alone would only add noise.
    pairs: list[tuple[str, str]]


def formula_at(bench: Bench, columns: Columns, place: int) -> Expression | None:
    """What a column of the search's table holds, if that can be part of a formula."""
    own = columns.dataset.schema.columns
    held = (
        (own[place].expression or own[place].name) if place < len(own) else columns.extras[place - columns.first_extra]
    )
    names = sources(held) if isinstance(held, Operation) else [held]
    return held if isinstance(held, str | Operation) and all(name in bench.quantities.cells for name in names) else None


def parts_of(formula: Expression) -> Iterator[tuple[Expression, Callable[[Expression], Expression]]]:
    """Each part but the weights, the whole first, with a function that gives the formula with another in its place."""
    yield formula, lambda other: other
    if isinstance(formula, Operation):
        for at, operand in enumerate(formula.operands):
            before, after = formula.operands[:at], formula.operands[at + 1 :]
            for part, put in () if isinstance(operand, float) else parts_of(operand):
                yield part, lambda other, b=before, a=after, put=put: Operation(formula.operator, (*b, put(other), *a))  # type: ignore[misc]


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")


@dataclass
class Reshaping:
    bench: Bench
    search: Search
    random: Random
    worth: float  # Of a condition: what the loss would gain from one more.

    def reshaped(self, specimen: Specimen) -> Specimen | None:
        """With one formula changed for as long as that gains. The first change may lose a little, as a way out."""
        columns, rules = specimen.columns, specimen.draft.rules
        ramps = [tuple(at) for at in np.argwhere(rules["kind"] == RAMP).tolist()]
        ramps = [at for at in ramps if formula_at(self.bench, columns, rules[at]["column"])]
        if not ramps:
            return None
        rule, position = self.random.choice(ramps)
        moved = (rules["kind"] == RAMP) & (rules["column"] == rules[rule, position]["column"])
        if rules[rule, position]["column"] < columns.first_extra and self.random.random() < 0.4:
            moved[np.arange(len(rules)) != rule] = False
        result = None
        for _ in range(_MOST_CHANGES):
            gain, changed = self._best_change(result or specimen, moved)
            if changed is None or gain <= (0 if result else -self.worth) or self.search.cancel[0]:
                break
            result = changed
        return result

    def _price(self, formula: Expression, conditions: int) -> float:
        """As in `Bench.cost`, but for a constant, and with what a condition is worth under the limit."""
        return self.worth * conditions + self.search.price() * leaves(formula)

    def _best_change(self, specimen: Specimen, moved: NDArray[np.bool_]) -> tuple[float, Specimen | None]:
        columns, draft = specimen
        place = int(draft.rules["column"][moved][0])
        formula = formula_at(self.bench, columns, place) or ""
        finalists = self._screened(specimen, moved, place, formula)
        formulas = [each for each, _ in finalists if isinstance(each, Operation)]
        columns, results = with_extras(columns, formulas, self.bench.recipe.cuts), []
        search = self.bench.on(self.search, columns)
        search.work += _WORK_PER_CELL * len(formulas) * len(columns.dataset) + 2 * columns.table.scaled.size
        for variant, ends in finalists:
            new, rules = place_of(columns, variant), draft.rules.copy()  # type: ignore[arg-type]
            if ((rules["column"] == new) & (rules["kind"] != UNUSED))[moved.any(axis=1)].any():
                continue
            for at, edges in zip(np.argwhere(moved).tolist(), ends, strict=True):
                old = draft.rules[tuple(at)]
                rules[tuple(at)] = ramp(new, columns.table.columns[new], *edges, search.recipe)
                rules[tuple(at)]["or_missing"], rules[tuple(at)]["fixed"] = old["or_missing"], False
            for rule in np.flatnonzero(moved.sum(axis=1) > 1):
                keep_edges_apart(rules[rule])
            trial = search.polished(draft._replace(rules=rules, conditions=search.count(rules)))
            gain = (
                draft.loss
                + self._price(formula, draft.conditions)
                - trial.loss
                - self._price(variant, trial.conditions)
            )
            results.append((gain, trial))
        if not results:
            return 0.0, None
        gain, trial = max(results, key=lambda each: each[0])
        return gain, Specimen(*columns.without_unused(trial))

    def _screened(
        self, specimen: Specimen, moved: NDArray[np.bool_], place: int, formula: Expression
    ) -> list[tuple[Expression, Ramps]]:
        """The variants that do best on a few rows, each with the ends of its ramps."""
        bench, draft, table = self.bench, specimen.draft, table_rows(specimen.columns.table, 0, self.bench.few)
        inputs, conditions = ramp_inputs(draft.rules, table.scaled, table.bins), draft.rules[moved]
        rows, share = np.flatnonzero(moved[draft.rules["kind"] != UNUSED]), bench.few / bench.rows
        penalties = self.search.penalties(0.0)
        penalties = penalties._replace(ridge=penalties.ridge * share, width=penalties.width * share)
        old_ends, known = [ramp_ends(each) for each in conditions], _sorted_known(table.scaled[place, : bench.few])
        ranks = [_ranks(known, each["sign"], *ends) for each, ends in zip(conditions, old_ends, strict=True)]
        results, sides = [], np.sign(table.scaled[place, : bench.few] - np.median(known if len(known) else 0))
        for variant in self._variants(formula, self._hints(specimen, table, moved, place)):
            values = evaluate(variant, bench.quantities.cells)
            ordered = _sorted_known(values)
            self.search.work += _WORK_PER_VARIANT + _WORK_PER_CELL * bench.few
            if len(ordered) <= _LEAST_DEFINED * len(known) or ordered[0] == ordered[-1]:
                continue
            turned = np.nansum(sides * np.sign(values - ordered[len(ordered) // 2])) < 0  # As a ratio upside down is.
            ends = [
                _ramp_at(ordered, -sign, 1 - up_to, 1 - before) if turned else _ramp_at(ordered, sign, before, up_to)
                for sign, (before, up_to) in zip(conditions["sign"].tolist(), ranks, strict=True)
            ]
            for row, condition, (start, end), (sign, low, high) in zip(rows, conditions, old_ends, ends, strict=True):
                mapped = (start + (sign * values - low) * ((end - start) / (high - low))).clip(-EXTREME, EXTREME)
                inputs[row, : bench.few] = np.where(
                    np.isnan(mapped), EXTREME * (4 * condition["or_missing"] - 2), mapped
                )
            _, loss, work = tune(
                bench.few_targets, penalties, draft.rules.copy(), draft.weights.copy(), inputs, _SCREENING
            )
            self.search.work += work
            results.append((loss / share + self._price(variant, len([*operations(variant)])), variant, ends))
        results = sorted((each for each in results if np.isfinite(each[0])), key=lambda each: each[0])
        return [(variant, ends) for _, variant, ends in results[:_FINALISTS]]

    def _hints(self, specimen: Specimen, table: Table, moved: NDArray[np.bool_], place: int) -> _Hints:
        """By Gauss-Newton."""
        draft, few, quantities = specimen.draft, self.bench.few, self.bench.quantities
        shifted = draft.rules.copy()
        for field in ("centre", "lowest", "highest"):
            shifted[field][moved] -= _STEP * shifted["sign"][moved]
        change = memberships_of(shifted, table.scaled, table.bins) - memberships_of(
            draft.rules, table.scaled, table.bins
        )
        # Sums go by einsum, since BLAS may round otherwise with another number of threads.
        by_input = np.einsum("ro,rn->on", draft.weights / _STEP, change[:, :few])
        gradient = (by_input * draft.derivatives.gradient[:, :few]).sum(axis=0)
        hessian = (by_input**2 * draft.derivatives.hessian[:, :few]).sum(axis=0) + 1e-12
        own = np.nan_to_num(table.scaled[place, :few]).clip(-5, 5).astype(np.float64)
        own -= np.average(own, weights=hessian)
        # The ramps can shift and stretch for nothing, so only the rest of each column counts.
        rest = quantities.tame
        for basis in (np.ones(few), own):
            along = np.einsum("cn,n->c", rest, hessian * basis) / ((hessian * basis**2).sum() + 1e-300)
            rest = rest - along[:, None] * basis
        first, second = np.einsum("cn,n->c", rest, gradient), np.einsum("cn,cn,n->c", rest, rest, hessian) + 1e-300
        self.search.work += 8 * rest.size + _PAIRED**2 * few
        slopes, order = (
            -first / second * float(table.columns[place]["spread"]),
            np.argsort(-(first**2) / second, kind="stable").tolist(),
        )
        others = order[_PAIRED // 2 :]
        paired = order[: _PAIRED // 2] + self.random.sample(others, min(len(others), _PAIRED // 2))
        products = np.einsum("cn,dn->cd", rest[paired] * hessian, rest[paired])
        # For adding the row's column and taking away the column's.
        falls, curvatures = first[paired] - first[paired, None], second[paired] + second[paired, None] - 2 * products
        pairs = np.argsort(-falls * np.abs(falls) / (curvatures + 1e-300), axis=None, kind="stable")[:_PAIRS]
        names = quantities.names
        return _Hints(
            {names[at]: float(slopes[at]) for at in order},
            [(names[paired[at // len(paired)]], names[paired[at % len(paired)]]) for at in pairs.tolist()],
        )

    def _variants(self, formula: Expression, hints: _Hints) -> list[Expression]:
        """Sound formulas that differ from this one in a single part."""
        random, parts, slopes = self.random, list(parts_of(formula)), hints.slopes
        used = {part for part, _ in parts}
        unused = [name for name in slopes if name not in used]
        drawn = random.sample(unused[_FAVOURED:], min(_DRAWN, len(unused[_FAVOURED:])))
        variants: list[Expression] = [*shortenings(formula), Operation("log", (formula,))]
        if isinstance(formula, Operation) and formula.operator == "ratio":
            variants.append(Operation("ratio", formula.operands[::-1]))
        for rank, name in enumerate([*unused[:_FAVOURED], *drawn]):
            adding, multiplying = ("sum", "product") if slopes[name] > 0 else ("difference", "ratio")
            variants += [Operation(operator, (formula, name)) for operator in (adding, multiplying, "min", "max")]
            if rank < _WEIGHTED and 1e-100 < abs(slopes[name]) < 1e100:
                term = Operation("product", (_two_digits(_OVERSHOOT * abs(slopes[name])), name))
                variants.append(Operation(adding, (formula, term)))
            for part, put in random.sample(parts[1:], min(2, len(parts) - 1)):
                operator = random.choice(("", "", "sum", "sum", "min", "max", "product"))
                variants.append(put(Operation(operator, (part, name)) if operator else name))
        for added, taken in hints.pairs:
            variants.append(Operation("difference", (Operation("sum", (formula, added)), taken)))
        for part, put in parts:
            if isinstance(part, Operation) and (weight := weight_of(part)):
                variants += [
                    put(Operation("product", (_two_digits(weight * by), part.operands[1]))) for by in (0.7, 1.4)
                ]
        distinct = dict.fromkeys(map(simplified, variants))
        return [each for each in distinct if each and each != formula and self.bench.quantities.sound(each)]


def _sorted_known(values: NDArray[np.floating]) -> Floats:
    return np.sort(values[~np.isnan(values)]).astype(np.float64)


def _ranks(ordered: Floats, sign: float, start: float, end: float) -> tuple[float, float]:
    """The shares of the values that lie before a ramp, and before its far end."""
    low, high = sorted((sign * start, sign * end))
    count = max(len(ordered), 1)
    return ordered.searchsorted(low + 1e-6, "right") / count, ordered.searchsorted(high - 1e-6) / count


def _ramp_at(ordered: Floats, sign: float, before: float, up_to: float) -> tuple[float, float, float]:
    """The reverse of `_ranks`."""
    low, high = (
        ordered[max(int(before * len(ordered)) - 1, 0)],
        ordered[min(int(up_to * len(ordered)), len(ordered) - 1)],
    )
    high = high if high > low else low + 1e-3 * (ordered[-1] - ordered[0])
    return (sign, low, high) if sign > 0 else (sign, -high, -low)
