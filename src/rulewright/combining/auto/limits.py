"""How large a combiner may grow and still be read."""

MAX_RULES = 8
# Of a rule that has conditions.
MAX_MODELS_PER_RULE = 7
# The share of the validation loss that each further rule must save.
WORTH_A_RULE = 0.002
# Over fewer independent spells of time, an error that all models share looks like a lasting bias, or like a rule.
LEAST_SPELLS = 8
# Over fewer than these, a rule has seen too few rises and falls of the level to test the forecasts, to scale them
# or to add an offset. It may only move weight from model to model, by context.
SPELLS_TO_RESCALE = 40
