"""The weights that rules are chosen with, and those that their own weights are fitted with.

Under a softmax, to weigh a class is exactly to shift its base. So the search never sees class weights, which would only
make it trust a few rows more than they deserve.
"""

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.evidence import class_shifts, is_uneven, is_weighted, tempered, untrimmed, without_class_weights
from rulewright.learning.training import Training


def for_search(training: Training) -> Training:
    dataset = training.dataset
    if dataset.schema.task != "classification" or not is_weighted(dataset):
        return training
    return training.shared("without class weights", lambda: training.on(without_class_weights(dataset)))


def for_second_search(training: Training) -> Training | None:
    """For a search that found nothing under uneven weights: they may have left too little evidence.

    It is not the first choice, since heavy rows may follow other rules than light ones, which would then drown them.
    """
    if not is_uneven(training.dataset.weights):
        return None
    return training.shared("tempered", lambda: training.on(tempered(training.dataset)))


def for_refit(training: Training) -> tuple[Training, Floats]:
    """With what to add to the fitted base: a number for each score."""
    training = for_search(training)
    if not is_weighted(training.dataset):
        return training, np.zeros(1)
    shifts = class_shifts(training.dataset)
    whole = training.shared("untrimmed", lambda: training.on(untrimmed(training.dataset)))
    return whole, np.diff(shifts) if len(shifts) == 2 else shifts
