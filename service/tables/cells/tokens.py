"""Tokens in category columns: missing values, case variants and booleans."""

import re
from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from engine.model.categories import fold_token
from service.tables.cells.text import MISSING_TOKENS, is_in, set_null, to_mask

# How R, spreadsheets, pandas and databases export null. "None" and "-" are often valid categories.
EXPORTED_NULLS = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"})
ABBREVIATION = r"^[A-Z]{2,5}$"
REGION_NAME = re.compile(r"(?i)region|country|continent|market|territory")


def infer_null_tokens(variants: pa.Array, name: str) -> set[str]:
    """Return the `variants` that mean null in column `name`, which has no empty cell.

    NA is kept among regions or abbreviations, where it may mean Namibia or North America.
    """
    is_null = is_in(variants, EXPORTED_NULLS)
    nulls = set(variants.filter(is_null).to_pylist())
    if "NA" in nulls:
        others = variants.filter(pc.invert(is_null))
        if REGION_NAME.search(name) or 2 * to_mask(
            pc.match_substring_regex(others, ABBREVIATION)
        ).sum() > len(others):
            nulls.remove("NA")
    # If the column has no other values, the tokens are its categories.
    return nulls if len(nulls) < len(variants) else set()


def find_missing_tokens(variants: Collection[object]) -> list[str]:
    """Return the `variants` that may be missing values. If "+" is among them, a dash is a minus sign."""
    has_plus = "+" in variants
    return [
        token
        for token in variants
        if isinstance(token, str) and token.lower() in MISSING_TOKENS and not (has_plus and token[0] in "-–—")
    ]


def merge_case_variants(tokens: Iterable[str]) -> list[str]:
    """Map each token to the first one that equals it ignoring case. Pass them by descending frequency."""
    first: dict[str, str] = {}
    return [first.setdefault(fold_token(token), token) for token in tokens]


TRUE_TOKENS = ("true", "t", "yes", "y", "1", "1.0")
FALSE_TOKENS = ("false", "f", "no", "n", "0", "0.0")


def parse_booleans(text: pa.Array, *, lenient: bool = False) -> pa.Array:
    """Parse "true" and "false", with null for other text.

    `lenient` also accepts tokens such as "yes" and "1", for a column that is known to be boolean.
    """
    true, false = (TRUE_TOKENS, FALSE_TOKENS) if lenient else (("true",), ("false",))
    text = pc.ascii_lower(text)
    return set_null(is_in(text, true), pc.invert(is_in(text, true + false)))
