"""A combiner's inference as a program."""

from collections.abc import Iterator, Sequence

from rulewright.export.formula import (
    Expression,
    IsMissing,
    Operator,
    Program,
    apply,
    fold,
    mean,
    relative_exp,
    times,
    where,
)
from rulewright.export.rule_formula import condition_memberships, gaussian_exponent, membership
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import LEAST_PROBABILITY, RANGE_TOLERANCE, SUM_TOLERANCE, WILD, weight_vector
from rulewright.model.combiner_rules import LEVEL, Blend, Linear, Member, Signal
from rulewright.model.links import LARGEST_EXPONENT
from rulewright.model.sets import Gaussian

_HUGE = 1e300
# Some classifiers give probabilities so small that PostgreSQL refuses to square them.
_TINY = 1e-100


def _square(value: Expression) -> Expression:
    return times(value, value)


def _majority_bounds(
    parts: Sequence[Expression], present: Sequence[Expression], half: Expression, compare: Operator, filler: float
) -> Iterator[Expression]:
    for part, known in zip(parts, present, strict=True):
        count = fold(
            "+", [where(apply(compare, other, part), its, 0.0) for other, its in zip(parts, present, strict=True)]
        )
        yield where(apply(">", times(known, count), half), part, filler)


def _median(parts: Sequence[Expression], present: Sequence[Expression], count: Expression) -> Expression:
    """The least part that most parts do not exceed, averaged with its mirror image. With no part present it is 0."""
    half = apply("/", count, 2.0)
    upper = fold("min", _majority_bounds(parts, present, half, "<=", _HUGE))
    if isinstance(count, float) and count % 2:
        return upper
    return mean([upper, fold("max", _majority_bounds(parts, present, half, ">=", -_HUGE))])


class _Writer:
    """Lists of predictions are indexed by output, then by member."""

    def __init__(self, model: CombinerModel) -> None:
        self.model, self.program = model, Program(model.schema, model.used_columns)
        self.outputs = range(model.schema.n_outputs)
        self.present = self.program.each("present", map(self._presence, model.members))
        self.count = self.program.step("models_present", fold("+", self.present))
        self.medians: list[Expression] = []
        self.filled = [self._filled(output) for output in self.outputs]
        self.pooled = [
            self.program.each(f"log_{output + 1}", map(self._pooled, row)) for output, row in enumerate(self.filled)
        ]

    def _pooled(self, cell: Expression) -> Expression:
        floor = self.model.log_floor
        return cell if floor is None else apply("ln", fold("+", [apply("max", cell, 0.0), float(floor)]))

    def _presence(self, member: Member) -> Expression:
        """An infinite prediction is missing too."""
        cells = (self.program.inputs[name] for name in member.columns)
        return times(
            *(where(IsMissing(cell), 0.0, where(apply("<", apply("abs", cell), _HUGE), 1.0, 0.0)) for cell in cells)
        )

    def validities(self) -> Iterator[Expression]:
        """For classes: 0 for each member whose cells are no probabilities, which `predict` would refuse."""
        for member, present in zip(self.model.members if self.model.schema.classes else (), self.present, strict=False):
            cells = [self.program.inputs[name] for name in member.columns]
            excesses = [apply("-", apply("abs", apply("-", cell, 0.5)), 0.5 + RANGE_TOLERANCE) for cell in cells]
            excesses += [apply("-", apply("abs", apply("-", fold("+", cells), 1.0)), SUM_TOLERANCE)] * (len(cells) > 1)
            yield where(apply(">", present, 0.0), where(apply(">", fold("max", excesses), 0.0), 0.0, 1.0), 1.0)

    def _prediction(self, member: Member, output: int) -> Expression:
        cell: Expression = self.program.inputs[member.columns[min(output, len(member.columns) - 1)]]
        if not self.model.schema.classes:
            return cell
        if len(member.columns) == 1 and output == 0:
            return apply("-", 1.0, cell)
        return where(apply("<", apply("abs", cell), _TINY), 0.0, cell)

    def _filled(self, output: int) -> list[Expression]:
        model, program, number = self.model, self.program, output + 1
        known = [apply(">", present, 0.0) for present in self.present]
        said = (self._prediction(member, output) for member in model.members)
        cells = [where(there, cell, 0.0) for there, cell in zip(known, said, strict=True)]
        median: Expression = 0.0
        if model.uses_median:
            cells = program.each(f"said_{number}", cells)
            median = program.step(f"median_{number}", _median(cells, self.present, self.count))
        self.medians.append(median)
        if model.reach is not None:
            distances = program.each(f"distance_{number}", (apply("abs", apply("-", cell, median)) for cell in cells))
            spread = _median(distances, self.present, self.count)
            limit = program.step(f"limit_{number}", fold("+", [times(float(model.reach), spread), float(model.margin)]))
            low, high = apply("-", median, limit), apply("+", median, limit)
            pulled = (
                where(apply(">", distance, times(WILD, limit)), median, apply("min", apply("max", cell, low), high))
                for cell, distance in zip(cells, distances, strict=True)
            )
            cells = program.each(f"within_{number}", pulled)
        weights, first = [*[1.0] * len(cells), 0.0], model.rules[0].blend
        if model.shares_missing and isinstance(first, Linear):
            weights = weight_vector(first, model.positions).clip(0).tolist()
        parts = [times(weight, present) for weight, present in zip(weights, [*self.present, 1.0], strict=True)]
        total, weight = fold("+", map(times, parts, [*cells, median])), program.part(fold("+", parts))
        weighed = apply(">", weight, 0.0)
        stand_in = program.step(
            f"stand_in_{number}", where(weighed, apply("/", total, where(weighed, weight, 1.0)), median)
        )
        return program.each(
            f"model_{number}", (where(there, cell, stand_in) for there, cell in zip(known, cells, strict=True))
        )

    def blend(self, blend: Blend | str, output: int) -> Expression:
        if isinstance(blend, str):
            return self.pooled[output][self.model.positions[blend]]
        if isinstance(blend, Linear):
            weighted = zip(blend.weights, blend.models, strict=True)
            terms = [times(float(weight), self.blend(name, output)) for weight, name in weighted]
            terms.append(times(float(blend.median), self._pooled(self.medians[output])))
            return fold("+", [*terms, float(blend.offsets[output])])
        parts = [self.blend(part, output) for part in blend.parts]
        parts = [self.program.part(part) for part in parts]
        if blend.function == "mean":
            return mean(parts)
        if blend.function == "median":
            return _median(parts, [1.0] * len(parts), float(len(parts)))
        origin = float(self.model.origin)
        return fold("+", [origin, apply("sqrt", mean([_square(apply("-", part, origin)) for part in parts]))])

    def answers(self, name: str, totals: list[Expression]) -> list[Expression]:
        if not self.model.schema.classes:
            if self.model.log_floor is None:
                return totals
            exponent = apply("max", apply("min", totals[0], float(LARGEST_EXPONENT)), -float(LARGEST_EXPONENT))
            return [apply("-", apply("exp", exponent), float(self.model.log_floor))]
        if self.model.log_floor is not None:
            return self.program.softmax(name, totals)
        return self.program.shares(name, [apply("max", total, LEAST_PROBABILITY) for total in totals])

    def signal(self, signal: Signal, first_answers: list[Expression]) -> Expression:
        if signal.kind == "blend":
            return first_answers[signal.output]
        if signal.kind == "disagreement":
            centres = self.program.each("mean", map(mean, self.filled))
            variances = [
                mean([_square(apply("-", cell, centre)) for cell in row])
                for row, centre in zip(self.filled, centres, strict=True)
            ]
            return apply("sqrt", mean(variances))
        row = self.filled[signal.output]
        own = row[self.model.positions[signal.model]]
        others = apply("/", apply("-", fold("+", row), own), len(row) - 1.0)
        return own if signal.kind == "prediction" else apply("-", own, others)

    def strengths(self, signals: dict[Signal, Expression]) -> list[Expression]:
        ramps, exponents = [], []
        rules, conditions = self.model.rules, condition_memberships(self.program, self.model)
        for rule, memberships in zip(rules, conditions, strict=True):
            tests = [(signals[gate.signal], gate.set) for gate in rule.gates]
            memberships += [membership(value, shape) for value, shape in tests if not isinstance(shape, Gaussian)]
            ramps.append(self.program.part(times(*memberships)))
            bells = [gaussian_exponent(value, shape) for value, shape in tests if isinstance(shape, Gaussian)]
            exponents.append(fold("+", bells))
        fits = (
            times(ramp, 1.0 if each == 0.0 else relative_exp(each, 0.0))
            for ramp, each in zip(ramps, exponents, strict=True)
        )
        otherwise = times(*(apply("-", 1.0, fit) for fit, rule in zip(fits, rules, strict=True) if rule.is_gated))
        ramps = [
            times(float(rule.certainty), otherwise if rule.otherwise else ramp)
            for rule, ramp in zip(rules, ramps, strict=True)
        ]
        if all(exponent == 0.0 for exponent in exponents):
            return self.program.each("rule", ramps)
        # Far from every centre the memberships all round to 0, but their ratios do not.
        pairs = list(zip(self.program.each("ramps", ramps), self.program.each("exponent", exponents), strict=True))
        live = [where(apply(">", ramp, 0.0), exponent, -_HUGE) for ramp, exponent in pairs]
        top = self.program.step("exponent_top", fold("max", live))
        memberships = [where(apply(">", ramp, 0.0), times(ramp, relative_exp(each, top)), 0.0) for ramp, each in pairs]
        return self.program.each("rule", memberships)


def combiner_program(model: CombinerModel) -> Program:
    writer = _Writer(model)
    program = writer.program
    blends = [
        program.each(f"blend_{number}", (writer.blend(rule.blend, output) for output in writer.outputs), optional=True)
        for number, rule in enumerate(model.rules, 1)
    ]
    first = writer.answers("first", blends[0]) if any(signal.kind == "blend" for signal in model.signals) else []
    signals = program.each("signal", (writer.signal(signal, first) for signal in model.signals))
    strengths = writer.strengths(dict(zip(model.signals, signals, strict=True)))
    strength = program.step("strength", fold("+", strengths))
    divisor = where(apply(">", strength, 0.0), strength, 1.0)
    weighted = [fold("+", map(times, strengths, column)) for column in zip(*blends, strict=True)]
    answers = writer.answers("probability", program.each("total", (apply("/", each, divisor) for each in weighted)))
    valid = program.step("valid", fold("min", writer.validities(), 1.0))
    program.unanswered = apply("<=", fold("min", [writer.count, strength, valid]), 0.0)
    if model.schema.classes:
        program.probabilities, program.answer = answers, program.winner(answers)
    else:
        program.answer = answers[0]
        if model.nonnegative:
            lowest = 0.0 if model.nonnegative == "always" else apply("min", writer.medians[0], 0.0)
            program.answer = apply("max", program.answer, lowest)
    if model.sorts_quantiles:
        program.sorted_by = sorted(model.tasks, key=lambda name: name != LEVEL)
    return program
