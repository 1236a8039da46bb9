"""Lookup of a category's code, whatever the type or format of the input value."""

import math
from decimal import Decimal

from engine.model.categories import CategoryMatcher, normalize_token
from engine.model.schema import Column
from service.tables.cells.text import MISSING_CODES, MISSING_TOKENS

UNSEEN = -1.0


class CategoryEncoder:
    def __init__(self, column: Column) -> None:
        self._had_missing = column.had_missing
        self._matcher = CategoryMatcher(column)
        # Integer categories are common, so they are in the fast lookup table too.
        self.exact_codes: dict[object, float] = {
            int(value): self.encode_value(str(int(value)))
            for value in self._matcher.codes_by_value
            if isinstance(value, Decimal) and value == value.to_integral_value()
        }
        self.exact_codes.update([*self._matcher.codes.items(), (None, math.nan)])

    def encode_value(self, text: str) -> float:
        """Return the code of `text`: NaN for a missing value, and UNSEEN for a category not seen in training."""
        if (code := self._matcher.find_code(text)) is not None:
            return code
        text = normalize_token(text)
        is_missing = (
            not text or text in MISSING_CODES or (self._had_missing and text.lower() in MISSING_TOKENS)
        )
        return math.nan if is_missing else UNSEEN
