"""Which of a column's spellings mean the same category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rulewright.model.inputs.notation import GAP_WORDS
from rulewright.model.schema import folded

_SHORT_WORDS = frozenset({"yes", "no", "ok", "on", "up", "ja", "si", "sí", "da"})
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_REGION_CODE = re.compile("[A-Z]{2}|[A-Z]{4}")
_REGIONS = frozenset({"emea", "apac", "apj", "latam", "eu", "eur", "europe", "asia"})


class Merged(NamedTuple):
    # Spelling -> category, for all but gaps.
    category_of: dict[str, str]
    # Groups of short codes that differ only by case and were kept apart.
    doubtful: list[list[str]]

    def others(self) -> tuple[tuple[str, str], ...]:
        return tuple(sorted(pair for pair in self.category_of.items() if pair[0] != pair[1]))

    def notes(self, name: str) -> list[str]:
        """A line for each category that was spelled in several ways."""
        n_forms = Counter(self.category_of.values())
        return [
            f"In {name!r}, read {', '.join(repr(form) for form, _ in pairs)} as {category!r}."
            for category, pairs in groupby(sorted(self.others(), key=itemgetter(1)), itemgetter(1))
            if n_forms[category] > 1
        ]


def merge_spellings(
    counts: Mapping[str, int], *, merge_short_codes: bool = False, values: Collection[str] = ()
) -> Merged:
    """Merge what differs only by case or surrounding spaces, under its commonest form. `values` are never gaps."""
    if len(set(map(folded, counts))) == len(counts) and list(map(str.strip, counts)) == list(counts):
        gaps = gap_words(counts).difference(values)
        return Merged({spelling: spelling for spelling in counts if spelling not in gaps}, [])
    totals: dict[str, int] = defaultdict(int)
    for spelling, count in counts.items():
        totals[spelling.strip()] += count
    groups: dict[str, list[str]] = defaultdict(list)
    for text in sorted(totals.keys() - gap_words(totals).difference(values)):
        groups[folded(text)].append(text)
    canonical: dict[str, str] = {}
    doubtful = []
    for key, forms in groups.items():
        if len(forms) > 1 and not merge_short_codes and _case_may_matter(key, forms, groups):
            doubtful.append(forms)
            canonical.update(zip(forms, forms, strict=True))
        else:
            # On a tie, lower case wins.
            canonical.update(dict.fromkeys(forms, max(reversed(forms), key=totals.__getitem__)))
    category_of = {spelling: canonical[text] for spelling in counts if (text := spelling.strip()) in canonical}
    return Merged(category_of, doubtful)


def gap_words(texts: Collection[str]) -> frozenset[str]:
    """Among codes such as EU and APAC, or ZA and KE, NA is North America or Namibia."""
    if "NA" in texts:
        others = {text for text in texts if text not in GAP_WORDS}
        codes = others and all(map(_REGION_CODE.fullmatch, others)) and not others <= {"NO", "TRUE"}
        if codes or not _REGIONS.isdisjoint(map(folded, others)):
            return GAP_WORDS - {"NA"}
    return GAP_WORDS


def _case_may_matter(key: str, forms: list[str], keys: Collection[str]) -> bool:
    cased = {unicodedata.normalize("NFKC", form) for form in forms}
    if len(cased) == 1 or key in _SHORT_WORDS or set(keys) in _INITIALS:
        return False
    letters = key.rstrip("+-0123456789")
    if len(key) <= 2 or (len(key) <= 4 and len(set(letters)) == 1):  # Aa, or a rating such as Aaa.
        return True
    # AaBb is no way to write a word.
    return len(key) <= 6 and " " not in key and not cased <= {key, key.upper(), key.title(), key.capitalize()}
