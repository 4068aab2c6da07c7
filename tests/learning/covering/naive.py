"""Small tables, and slow, obvious twins of the covering kernels."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from rulewright.compiled import cancel_flag
from rulewright.data.dataset import make_dataset
from rulewright.design.sentences import recipe_of
from rulewright.learning.covering.preparation import prepare
from rulewright.learning.covering.workspace import NONE, RULE, new_search, new_workspace, settings_of
from rulewright.learning.training import Guidance, Training


def training_of(columns, target, weights=None, seed=0, **guidance):
    dataset = make_dataset(pd.DataFrame(columns), np.asarray(target), "classification", sample_weight=weights)
    return Training(dataset, seed, Guidance(**guidance))


def mixed_training(seed, rows=150, weighted=False, **guidance):
    """Numbers, a category and gaps in both, with three classes that depend on them all."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=rows), rng.integers(0, 12, rows).astype(float), rng.random(rows).round(2)
    colour = rng.choice(["red", "green", "blue", "grey"], rows).astype(object)
    score = a + (b - 6) / 4 + (colour == "red") + rng.normal(0, 0.5, rows)
    b[rng.random(rows) < 0.1], colour[rng.random(rows) < 0.1] = np.nan, None
    weights = rng.uniform(1, 3, rows) if weighted else None
    columns = {"a": a, "b": b, "c": c, "colour": colour, "flag": rng.integers(0, 2, rows)}
    return training_of(columns, np.digitize(score, [-0.5, 1.0]), weights, seed, **guidance)


def make_rules(*selector_lists, target=0):
    rules = np.zeros(len(selector_lists), RULE)
    rules["target"], rules["ramp_ends"] = target, NONE
    for rule, selectors in zip(rules, selector_lists, strict=True):
        rule["length"], rule["selectors"][: len(selectors)] = len(selectors), selectors
    return rules


class Bench:
    """What the kernels take for one recipe and table, beside plain NumPy answers."""

    def __init__(self, sentence, training):
        self.recipe, self.training = recipe_of(sentence), training
        self.prepared = prepare(self.recipe, training)
        self.table, self.rows, self.settings = self.prepared.table, self.prepared.every_row, settings_of(self.recipe)
        self.workspace = new_workspace(self.table, self.prepared.term_rows, training.seed)
        self.histogram, self.cuts, self.candidates, *_ = new_search(self.table, self.settings, cancel_flag())
        self.target, self.weights = training.dataset.target, self.table.classes.weights
        self.selector_count = self.table.terms + 2 * len(self.table.bins.group)

    def fits(self, selector):
        """Each row's fit after the alpha cut. Crisp selectors are read from the values, not from the rows' bins."""
        selector_table, terms = self.prepared.selectors, self.table.terms
        if selector < terms:
            fits = self.table.memberships[:, selector]
            return np.where(fits >= self.table.alpha, fits, 0) / 255
        bin, side = divmod(selector - terms, 2)
        column, (least, greatest) = selector_table.bin_column[bin], selector_table.extremes[:, bin]
        cells = self.training.dataset.values[:, column]
        if np.isnan(least):
            return 1.0 * (np.isnan(cells) != side)
        if selector_table.categories[column] < 0:
            return 1.0 * (cells >= least if side else cells <= greatest)
        return 1.0 * (((cells == least) != side) & ~np.isnan(cells))

    def rule_fits(self, selectors):
        return np.min([np.ones(len(self.target)), *map(self.fits, selectors)], axis=0)

    def counts(self, selectors, target, within=1.0):
        amounts = self.rule_fits(selectors) * self.weights * within
        return amounts[self.target == target].sum(), amounts[self.target != target].sum()

    @cached_property
    def broad_selectors(self):
        return [each for each in range(self.selector_count) if 0.5 < (self.fits(each) > 0).mean() < 0.9]

    def broad_rule(self, rng, length):
        """Random selectors that each keep over half of the rows."""
        return rng.choice(self.broad_selectors, length, replace=False).tolist()


def subset_bits(size, chosen, chance):
    return -sum(count * math.log2(share) for count, share in ((chosen, chance), (size - chosen, 1 - chance)) if count)


def description_bits(lengths, covered, positive, prior, selectors):
    """Of rules with these lengths that together cover these rows of unit weight."""
    bits = math.log2(len(covered) + 1)
    for length in lengths:
        size_bits = math.log2(length) + (2 * math.log2(math.log2(length)) if length > 1 else 0)
        bits += (size_bits + subset_bits(selectors, length, length / selectors)) / 2
    inside, outside = covered.sum(), (~covered).sum()
    wrong, missed = (covered & ~positive).sum(), (~covered & positive).sum()
    if inside > outside:
        chances = prior * (wrong + missed) / inside, missed / max(outside, 1)
    else:
        chances = wrong / max(inside, 1), (1 - prior) * (wrong + missed) / outside
    return bits + subset_bits(inside, wrong, chances[0]) + subset_bits(outside, missed, chances[1])
