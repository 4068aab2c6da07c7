"""The ways in which a rule set gives another. Each upsets it, and then the learner's own search repairs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from random import Random

import numpy as np

from rulewright.design.formulas.forms import simplified
from rulewright.design.rule_sets.bench import Bench, RuleSet, Specimen
from rulewright.design.rule_sets.reshaping import Reshaping, formula_at
from rulewright.learning.additive.binning import withhold
from rulewright.learning.additive.derived import Extra, Values
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.invention import Columns, Inventor
from rulewright.learning.additive.optimiser import TunerSettings
from rulewright.learning.additive.rules import RAMP, UNUSED, ramp_ends
from rulewright.learning.additive.search import Search
from rulewright.model.expressions import Expression, Operation, sources

# The share of the price that a condition must gain while the rules grow past their limit.
_BARGAIN = 0.6
# Of the worth of the weakest condition. Pruning overstates it, since the others have not yet made up for its loss.
_WORTH_SHARE, _EARLY_WORTH_SHARE = 0.7, 0.3
_RESHAPING_TRIES = 4
# Rebuilding first adds one of these numbers of conditions, then so many more at each stage, up to a share of the limit.
_FIRST_STAGES, _STAGE_GROWTH, _NEARLY = (1, 2, 5), 1, 0.85
# The chance that it keeps nothing. The first few formulas decide where a line of descent can end, and are mostly luck.
_AFRESH = 0.6
# Of the formulas that are screened for new rules: the learner's own pairs, the population's, and those drawn by lot.
_PAIRS, _BORROWED, _DRAWN = 15, 10, 80
_OPERATORS = ("sum", "sum", "difference", "difference", "ratio", "ratio", "product", "min", "max", "distance")
_NUDGED, _NUDGES = 12, ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1))
_NUDGING = TunerSettings(4, 0.05, ramps=True, newest_only=False)


@dataclass
class _Suggester(Inventor):
    """Offers a few of the learner's own pairs, and some formulas that it would never make."""

    random: Random
    formulas: list[Operation]

    def pool(self, columns: Columns, draft: Draft) -> list[Extra]:
        own = super().pool(columns, draft)
        pairs = [each for each in own if not isinstance(each, Values)]
        lists = [each for each in own if isinstance(each, Values)]
        return list(dict.fromkeys([*lists, *self.random.sample(pairs, min(len(pairs), _PAIRS)), *self.formulas]))


@dataclass
class Moves:
    """Each gives a finished specimen, or None if it found nothing to change."""

    bench: Bench
    search: Search
    random: Random
    borrowed: Sequence[Operation]  # The formulas of other rule sets.
    inventing: bool  # Or else there are only the formulas that the learner tries by itself.

    def settled(self, rules: RuleSet) -> Specimen:
        """Tuned, and no more."""
        return self._finished(self.bench.specimen(self.search, rules))

    def crossed(self, *parents: RuleSet) -> Specimen | None:
        """The best of all their rules."""
        search, budget, (columns, draft) = self.search, self.bench.budget, self.bench.specimen(self.search, *parents)
        specimen = Specimen(columns, search.pruned(search.tidied(draft), search.price(), budget))
        if parents[1:] and self.bench.rule_set(specimen).shape in [each.shape for each in parents]:
            return None
        return self._finished(Specimen(columns, search.grown(specimen.draft, search.price(), budget)))

    def regrown(self, specimen: Specimen) -> Specimen:
        """With others in the place of a few rules, some of whose columns are barred at first."""
        (columns, draft), lost = self._ruined(specimen)
        search, barred = self.search, [each for each in lost if self.random.random() < 0.5]
        search.table = search.table._replace(columns=search.table.columns.copy())
        withhold(search.table.columns, barred)
        specimen = Specimen(
            columns, search.grown(draft, search.price(), (self.bench.budget + draft.conditions + 1) // 2)
        )
        offering, overshoot = self.random.random() < 0.3, self.random.choice((1, 1.2, 1.4))
        return self._repaired(self._offered(specimen) if offering else specimen, overshoot)

    def absorbed(self, specimen: Specimen) -> Specimen | None:
        """Without a few rules, whose work the formulas of the others take over."""
        ruined, _ = self._ruined(specimen)
        shaped = self._shaped(ruined)
        return None if shaped is ruined else self._repaired(shaped)

    def enriched(self, specimen: Specimen) -> Specimen:
        """With rules on new formulas, where those are better than the weakest."""
        return self._repaired(self._offered(specimen), 1.25)

    def rebuilt(self, specimen: Specimen) -> Specimen:
        """From half its conditions or fewer, by stages, with formulas that take shape while there is still room."""
        search, budget, random = self.search, self.bench.budget, self.random
        kept = 0 if random.random() < _AFRESH else random.randint(0, budget // 2)
        smaller = search.pruned(specimen.draft, search.price(), kept)
        specimen, stage = self._shaped(specimen._replace(draft=smaller)), random.choice(_FIRST_STAGES)
        while (before := specimen.draft.conditions) < _NEARLY * budget and not search.cancel[0]:
            columns, draft = self._offered(specimen) if stage > 2 else specimen
            draft = self.bench.on(search, columns).grown(draft, search.price(), min(budget, before + stage))
            specimen, stage = (
                Specimen(*columns.without_unused(search.polished(draft))),
                stage + _STAGE_GROWTH + budget // 40,
            )
            if draft.conditions <= before:
                break
            specimen = self._shaped(specimen)
        return self._repaired(specimen, 1.2)

    def reshaped(self, specimen: Specimen) -> Specimen | None:
        """With another formula under some of its ramps."""
        reshaping = self._reshaping(specimen, _WORTH_SHARE * (specimen.draft.conditions >= self.bench.budget - 1))
        changed = next(filter(None, (reshaping.reshaped(specimen) for _ in range(_RESHAPING_TRIES))), None)
        return changed and self._repaired(changed, self.random.choice((1, 1, 1.2)))

    def nudged(self, specimen: Specimen) -> Specimen | None:
        """With the ends of ramps on whole numbers moved by one, which tuning cannot do."""
        columns, draft = specimen
        fixed = np.argwhere((draft.rules["kind"] == RAMP) & draft.rules["fixed"]).tolist()
        for rule, position in self.random.sample(fixed, min(len(fixed), _NUDGED)):
            unit = 1 / columns.table.columns[draft.rules[rule, position]["column"]]["spread"]
            for steps in self.random.sample(_NUDGES, len(_NUDGES)):
                rules = draft.rules.copy()
                condition = rules[rule, position]
                start, end = (edge + step * unit for edge, step in zip(ramp_ends(condition), steps, strict=True))
                if (
                    end - start > unit / 2
                    and condition["lowest"] - 1e-6 <= start
                    and end <= condition["highest"] + 1e-6
                ):
                    condition["centre"], condition["log_width"] = (start + end) / 2, log(end - start)
                    trial = self.search.tuned(rules, draft.weights.copy(), draft.conditions, _NUDGING)
                    if trial.loss < draft.loss - 0.5:
                        draft = trial
                        break
        return None if draft is specimen.draft else self._finished(Specimen(columns, draft))

    def _ruined(self, specimen: Specimen) -> tuple[Specimen, list[int]]:
        """Without a few rules, or all that test one column; and the columns that those tested."""
        (columns, draft), random = specimen, self.random
        if len(draft.rules) <= 2:
            return specimen, []
        used, tested = draft.rules["kind"] != UNUSED, draft.rules["column"]
        gone = random.sample(range(1, len(tested)), min(len(tested) - 2, random.randint(1, 3)))
        if random.random() < 0.5:
            gone = np.flatnonzero((used & (tested == random.choice(tested[used].tolist()))).any(axis=1)).tolist()
        rules, weights = np.delete(draft.rules, gone, 0), np.delete(draft.weights, gone, 0)
        draft = self.search.polished(draft._replace(rules=rules, weights=weights, conditions=self.search.count(rules)))
        return Specimen(columns, draft), np.unique(tested[gone][used[gone]]).tolist()

    def _shaped(self, specimen: Specimen) -> Specimen:
        """With several formulas changed, while conditions are cheap."""
        if self.inventing:
            reshaping = self._reshaping(specimen, _EARLY_WORTH_SHARE)
            for _ in range(_RESHAPING_TRIES - 1):
                specimen = reshaping.reshaped(specimen) or specimen
        return specimen

    def _reshaping(self, specimen: Specimen, share: float) -> Reshaping:
        search, draft = self.bench.on(self.search, specimen.columns), specimen.draft
        worth = search.price()
        if share and draft.conditions:
            smaller = search.pruned(draft, 0.0, draft.conditions - 1)
            worth = max(worth, share * (smaller.loss - draft.loss) / max(1, draft.conditions - smaller.conditions))
        return Reshaping(self.bench, search, self.random, worth)

    def _offered(self, specimen: Specimen) -> Specimen:
        columns, draft = specimen
        search = self.bench.on(self.search, columns)
        borrowed = self.random.sample(self.borrowed, min(len(self.borrowed), _BORROWED))
        suggester = _Suggester(search, columns.dataset, columns.guidance, self.random, borrowed + self._drawn(specimen))
        columns, draft = suggester.offered(columns, draft)
        self.bench.on(search, columns)
        return Specimen(columns, draft)

    def _drawn(self, specimen: Specimen) -> list[Operation]:
        """Formulas of two parts, mostly of those that the rules use."""
        random, rules, quantities = self.random, specimen.draft.rules, self.bench.quantities
        tested = (
            formula_at(self.bench, specimen.columns, at) for at in rules["column"][rules["kind"] == RAMP].tolist()
        )
        used: list[Expression] = [*filter(None, tested)] or [*quantities.names]
        names = [name for each in used for name in (sources(each) if isinstance(each, Operation) else [each])]

        def draw() -> Expression | None:
            first = random.choice(used if random.random() < 0.5 else names)
            second = random.choice(names if random.random() < 0.6 else quantities.names)
            return simplified(Operation(random.choice(_OPERATORS), (first, second)))

        drawn = (draw() for _ in range(_DRAWN if used and self.inventing else 0))
        return [each for each in drawn if isinstance(each, Operation) and quantities.sound(each)]

    def _repaired(self, specimen: Specimen, overshoot: float = 1) -> Specimen:
        search, draft, budget = self.bench.on(self.search, specimen.columns), specimen.draft, self.bench.budget
        if overshoot > 1:
            draft = search.grown(draft, search.price() * _BARGAIN, int(budget * overshoot))
        draft = search.grown(search.pruned(search.tidied(draft), search.price(), budget), search.price(), budget)
        return self._finished(specimen._replace(draft=draft))

    def _finished(self, specimen: Specimen) -> Specimen:
        search = self.search
        draft = search.finished(search.polished(specimen.draft))
        draft = search.without_exceptions(search.tidied(search.polished(draft)))
        return Specimen(*specimen.columns.without_unused(draft))
