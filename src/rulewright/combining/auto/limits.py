"""How large a combiner may grow and still be read."""

MAX_RULES = 8
# Before and after THEN together.
MAX_MODELS_PER_RULE = 7
# The share of the validation loss that each further rule must save.
WORTH_A_RULE = 0.002
