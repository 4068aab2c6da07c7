"""A search over sites. Each is met as a new one would be: with few rows, and with rules made from the other sites."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulewright.compiled import CancelFlag
from rulewright.data.dataset import Dataset, Rows, sampled_rows
from rulewright.data.folds import Fold, FoldedTable, make_folds
from rulewright.design.families.sites import stacked, unlike
from rulewright.design.search.fitness import Trials
from rulewright.design.search.metrics import Scorer, loss_of
from rulewright.design.search.tables import Purpose, Tables
from rulewright.design.search_settings import SearchSettings
from rulewright.errors import InputError, option
from rulewright.evaluation.cross_validation import HeldOut, Trial, model_outcomes
from rulewright.learning.additive.pooling import SITE, can_teach, pooled, with_site_column
from rulewright.learning.additive.recipe import AdditiveRecipe, holding
from rulewright.learning.carried import Carried
from rulewright.learning.family import Recipe
from rulewright.learning.plan import Plan
from rulewright.model.schema import Column
from rulewright.parallel.workers import Workers

# A smaller site helps to make the rules, but no learner is measured on it.
FEWEST_ROWS = 30
# So many sites are measured at most, for each purpose. Rules are made for so many batches of them.
_MOST_SITES, _BATCHES = 12, 6
# From so many sites on, a quarter of them are kept for the verdict. With fewer, a part of each one is.
_SITES_TO_HOLD_OUT = 8
# Of a site, the most rows to test on, and to learn from when it stands for a large one.
_SITE_SAMPLE = 2_000
# The rows behind the rules that a measured site gets. The run's own learner has up to `max_rows`.
_POOL_ROWS = 10_000
# For a verdict, a site's few rows are drawn this often, and are at most this share of those to draw from.
_DRAWS, _DRAWN_SHARE = 40, 0.75
# The front has many learners, and their figures decide nothing. So they meet only the first of those draws.
_FRONT_DRAWS = 8
# Groups or dates that a site needs for folds by them.
_FEWEST_LABELS = 6
_STREAM = 7


class _Site(NamedTuple):
    name: str
    rows: Rows
    folds: list[Fold]  # Of all the family's rows.


def carries(asked: bool | None, grammar: str, searched: Tables, tested: Tables) -> bool:
    """Whether a search with this grammar's text is to carry rules."""
    if asked and "carry=" not in grammar:
        raise InputError("This grammar has no `carry=`, so its learners cannot carry rules.")
    if asked is not None or "carry=" not in grammar:
        return bool(asked)
    if any(dataset.sites is not None for dataset in searched.values()):
        return True
    usable = sum(len(dataset) >= 2 * FEWEST_ROWS for dataset in searched.values())
    return usable > 1 and not unlike(_together(searched, tested))


def _together(searched: Tables, tested: Tables) -> Tables:
    return {**searched, **{f"test {name}" if name in searched else name: each for name, each in tested.items()}}


class FamilyTrials(Trials):
    """Its tables are the sites. Each has a pool: the rows of other sites, from which its rules are made."""

    learns_from_all = False

    def __init__(self, searched: Tables, tested: Tables, settings: SearchSettings, scorer: Scorer | None) -> None:
        everything = _together(searched, tested)
        if cause := unlike(everything):
            raise InputError(f"Rules can be carried only between tables that are alike, but {cause}.")
        self.settings, (self.rows, self.names) = settings, stacked(everything)
        kept = {column.name for column in self.rows.schema.columns}
        for name in sorted(set(next(iter(searched.values())).schema.positions) - kept):
            logging.getLogger(__name__).warning("Left out %r, which is not of one kind in all the tables.", name)
        self.site_of, self._originals = np.asarray(self.rows.sites), self.rows.originals()
        known = np.arange(sum(map(len, searched.values())))
        self.pools = [self._even_sample(known, settings.max_rows)]  # The run's learner has the first.
        self.pool_of: dict[Purpose, list[int]] = {}
        self._sites: dict[Purpose, list[_Site]] = {}
        self._carried: dict[int, Carried] = {}
        self._lay_out(known)
        tables = {purpose: [*map(self._table, sites)] for purpose, sites in self._sites.items()}
        super().__init__(tables, settings.max_conditions, settings.metric, loss_of(settings), scorer)

    def recipe_for(self, recipe: Recipe, purpose: Purpose, table: int, cancel: CancelFlag) -> Recipe:
        if not (isinstance(recipe, AdditiveRecipe) and recipe.carry):
            return recipe
        return holding(recipe, self.carried(self.pool_of[purpose][table], cancel))

    def carried(self, pool: int, cancel: CancelFlag) -> Carried:
        """Each worker makes a pool's rules when it first needs them."""
        if pool in self._carried:
            return self._carried[pool]
        rows = self.pools[pool]
        carried = pooled(self.rows.take(rows), self.site_of[rows], self.guidance, self.settings.seed, cancel)
        return carried if cancel[0] else self._carried.setdefault(pool, carried)

    def _lay_out(self, known: Rows) -> None:
        members = np.split(np.argsort(self.site_of, kind="stable"), np.bincount(self.site_of).cumsum()[:-1])
        self.n_sites = first_test = int(self.site_of[known].max()) + 1
        usable = [site for site, rows in enumerate(members) if self._measurable(rows)]
        own, tests = [site for site in usable if site < first_test], [site for site in usable if site >= first_test]
        own = np.random.default_rng((self.settings.seed, _STREAM)).permutation(own).tolist()
        if self.rows.time is not None:  # The latest are held out. The earliest have no past to learn from.
            own.sort(key=lambda site: -np.min(np.asarray(self.rows.time)[members[site]]))
        self.holds_out_sites = len(own) >= _SITES_TO_HOLD_OUT
        count = min(len(own) // 4, _MOST_SITES) if self.holds_out_sites else 0
        apart, own = sorted(own[:count]), sorted(own[count : count + _MOST_SITES])
        splits = {site: self._split(members[site]) for site in apart or own}
        hidden = [members[site] if site in apart else unseen for site, (_, unseen) in splits.items()]
        seen = np.setdiff1d(known, np.concatenate([known[:0], *hidden]))
        searched = {site: np.intersect1d(members[site], seen) for site in own}
        self._add("search", [self._folded(site, rows) for site, rows in searched.items()], seen, _BATCHES)
        judged = [self._drawn(site, members[site], *split) for site, split in splits.items()]
        # The search is over by then, so a site's rules may come from all the rows of the others.
        self._add("verdict", judged, seen if apart else known, 1 if apart else _BATCHES)
        if first_test < 2 or not (self._sites["search"] and self._sites["verdict"]):
            grouped = self.rows.groups is not None
            raise InputError(
                f"Carrying rules takes two sites or more, with {FEWEST_ROWS} rows or more and an outcome that varies"
                f"{', one before another in time' * (self.rows.time is not None)}"
                f"{', and with groups that the other sites lack' * grouped}. There are {first_test:,}, of up to "
                f"{max(map(len, members)):,} rows. Check {option('table_by')}{' and the groups' * grouped}."
            )
        self._sites["fresh"] = [site._replace(folds=site.folds[:_FRONT_DRAWS]) for site in self._sites["verdict"]]
        self.pool_of["fresh"] = self.pool_of["verdict"]
        drawn = [self._drawn(site, members[site], *self._split(members[site])) for site in tests]
        self._add("test", drawn, known, 1)

    def _add(self, purpose: Purpose, sites: list[_Site], known: Rows, batches: int) -> None:
        """A site whose pool would be too small is not measured."""
        pools = {}
        for batch in range(min(batches, len(sites))):
            rows = self._independent(known, sites[batch::batches])
            if len(rows) >= FEWEST_ROWS and can_teach(self.rows.without_columns().take(rows)):
                pools[batch] = len(self.pools)
                self.pools.append(self._even_sample(rows, min(_POOL_ROWS, self.settings.max_rows)))
        places = [place for place in range(len(sites)) if place % batches in pools]
        self._sites[purpose] = [sites[place] for place in places]
        self.pool_of[purpose] = [pools[place % batches] for place in places]

    def _independent(self, known: Rows, sites: list[_Site]) -> Rows:
        """Those rows that are of none of these sites or their groups, no copies of theirs, and no later than a test."""
        theirs = np.flatnonzero(np.isin(self.site_of, [self.site_of[site.rows[0]] for site in sites]))
        for labels in (self.site_of, self.rows.groups, self._originals):
            known = known if labels is None else known[~np.isin(labels[known], labels[theirs])]
        if self.rows.time is None:
            return known
        time = np.asarray(self.rows.time)
        return known[time[known] < min(time[test].min() for site in sites for _, test in site.folds)]

    def _even_sample(self, rows: Rows, count: int) -> Rows:
        """Each site gets as many places as any other, if it has the rows."""
        rows = np.random.default_rng((self.settings.seed, _STREAM, 1)).permutation(rows)
        turn = pd.Series(rows).groupby(self.site_of[rows]).cumcount().to_numpy()
        return np.sort(rows[np.argsort(turn, kind="stable")[:count]])

    def _measurable(self, rows: Rows) -> bool:
        return len(rows) >= FEWEST_ROWS and can_teach(self.rows.without_columns().take(rows))

    def _site_rows(self, rows: Rows) -> Dataset:
        """A site may well be a single group or a single date. Its rows then count singly."""
        site = self.rows.take(rows)
        groups, time = (
            None if each is None or len(set(each)) < _FEWEST_LABELS else each for each in (site.groups, site.time)
        )
        return replace(site, groups=groups, time=time)

    def _folds(self, rows: Rows, count: int, stream: int) -> list[Fold]:
        folds = make_folds(self._site_rows(rows), count, (self.settings.seed, _STREAM, stream))
        return [(rows[train], rows[test]) for train, test in folds]

    def _split(self, rows: Rows) -> Fold:
        """Rows to learn from and rows to test. A verdict needs more rows than a choice among a few blocks does."""
        return self._folds(rows, 2 if _DRAWN_SHARE * len(rows) >= 2 * self.settings.site_rows else 3, 2)[-1]

    def _sample(self, rows: Rows, count: int, *stream: int) -> Rows:
        """Plain, as a new site's rows would be."""
        return rows[sampled_rows(len(rows), count, (self.settings.seed, _STREAM, *stream))]

    def _folded(self, site: int, rows: Rows) -> _Site:
        """Each fold has few rows to learn from. If the site allows, one more has many."""
        few, folds = self.settings.site_rows, self._folds(rows, self.settings.folds, 3)
        tests = [self._sample(test, _SITE_SAMPLE // len(folds), 4) for _, test in folds]
        drawn = [(self._sample(train, few, 5, n), tests[n]) for n, (train, _) in enumerate(folds)]
        if len(folds[-1][0]) >= 2 * few:
            drawn.append((self._sample(folds[-1][0], max(_SITE_SAMPLE, 2 * few), 6), tests[-1]))
        return _Site(self.names[site], rows, drawn)

    def _drawn(self, site: int, rows: Rows, seen: Rows, unseen: Rows) -> _Site:
        count = max(1, min(self.settings.site_rows, int(_DRAWN_SHARE * len(seen))))
        test = self._sample(unseen, _SITE_SAMPLE, 7)
        return _Site(self.names[site], rows, [(self._sample(seen, count, 8, n), test) for n in range(_DRAWS)])

    def _table(self, site: _Site) -> FoldedTable:
        rows = np.unique(np.concatenate([part for fold in site.folds for part in fold]))
        folds = [(rows.searchsorted(train), rows.searchsorted(test)) for train, test in site.folds]
        return FoldedTable(site.name, self._site_rows(rows), folds)

    def stacked_trials(self, task: tuple[Recipe, Purpose, int], cancel: CancelFlag) -> dict[int, Trial]:
        """One model of a pool and of its sites' first few rows, with the site as a column."""
        recipe, purpose, pool = task
        sites = {at: self._sites[purpose][at] for at, own in enumerate(self.pool_of[purpose]) if own == pool}
        column = Column(SITE, "category", tuple(map(str, range(len(self.names)))))

        def labelled(rows: Rows) -> Dataset:
            return with_site_column(self.rows.take(rows), column, self.site_of[rows])

        rows = np.concatenate([self.pools[pool], *(site.folds[0][0] for site in sites.values())])
        model = Plan(recipe, self.settings.seed, self.guidance).learn(labelled(rows), cancel)
        return {at: Trial(model_outcomes(model, labelled(site.folds[0][1])), 0.0) for at, site in sites.items()}


def _carried(trials: FamilyTrials, pool: int, cancel: CancelFlag) -> Carried:
    return trials.carried(pool, cancel)


def family_rules(workers: Workers, trials: FamilyTrials, known: Carried | None) -> Carried:
    """The rules of all the sites, unless they are `known`. Those of the search's pools are made meanwhile."""
    pools = sorted({*([] if known else [0]), *trials.pool_of["search"]})
    logging.getLogger(__name__).info("Learning what the %s sites have in common.", f"{trials.n_sites:,}")
    made = list(workers.map(_carried, pools))
    return known or made[0]


def prepare_rules(workers: Workers, trials: FamilyTrials, purpose: Purpose) -> None:
    """Threads that met a site together would each make its rules."""
    list(workers.map(_carried, sorted(set(trials.pool_of[purpose]))))


def on_sites_stacked(workers: Workers, trials: FamilyTrials, recipe: Recipe, purpose: Purpose) -> list[HeldOut]:
    tasks = [(recipe, purpose, pool) for pool in sorted(set(trials.pool_of[purpose]))]
    found = {at: own for each in workers.map(FamilyTrials.stacked_trials, tasks) for at, own in each.items()}
    return [HeldOut(table, [found[at]] * _DRAWS) for at, table in enumerate(trials.tables[purpose])]
