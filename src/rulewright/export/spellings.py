"""The texts that an export recognises in a column of categories."""

from rulewright.model.cells import GAP_WORDS, category_codes
from rulewright.model.schema import UNSEEN, Column

# Databases and Python turn truth values into text in their own ways.
_TRUTH_TEXTS = ("True", "true", "1", "1.0", "False", "false", "0", "0.0")


def known_spellings(column: Column) -> dict[str, float]:
    """Each text's code as `predict` reads it, NaN for a gap. An export takes any other text for an unseen category."""
    if column.kind != "category":
        return {}
    whole_numbers = (f"{category}.0" for category in column.categories if category.lstrip("-").isdecimal())
    texts = [*column.codes, *whole_numbers, *_TRUTH_TEXTS, *sorted(GAP_WORDS)]
    codes = category_codes(texts, column)
    return {text: code for text, code in zip(texts, codes, strict=True) if code != UNSEEN}
