"""Matching of text to a column's categories, shared by the service and the ONNX export."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from engine.model.schema import Column

# The `Column.format` of a case-insensitive category column.
CASELESS = "any case"
ASCII_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")
NUMBER = re.compile(r"[-+]?\d{1,40}(\.\d{0,40})?(e[-+]\d{1,3})?", re.ASCII)
TIME_WITH_FRACTION = re.compile(r"\d\d:\d\d:\d\d\.\d+", re.ASCII)
BOOLEANS = ("true", "false")


class CategoryMatcher:
    """Codes are floats, as in an encoded row. The code of a missing-value token is NaN."""

    def __init__(self, column: Column) -> None:
        self._is_caseless = column.format == CASELESS
        self.codes = {name: float(code) for code, name in enumerate(column.categories)}
        self.codes |= dict.fromkeys(column.missing, math.nan)
        values = {name: parse_value(name) for name in column.categories}
        counts = Counter(values.values())
        self.codes_by_value = {
            value: self.codes[name] for name, value in values.items() if counts[value] == 1
        }
        self._caseless_codes = {fold_token(name): self.codes[name] for name in values if self._is_caseless}

    def find_code(self, text: str) -> float | None:
        """Return the code of `text`, or None if it matches neither a category nor a missing-value token."""
        if text in self.codes:
            return self.codes[text]
        text = normalize_token(text)
        code = self.codes.get(text, self.codes_by_value.get(parse_value(text)))
        return self._caseless_codes.get(fold_token(text)) if code is None and self._is_caseless else code

    def list_variants(self) -> dict[str, float]:
        """Return the codes of the categories and their common variants, for a runtime with exact lookup only."""
        variants = (variant for name in self.codes for variant in self._generate_variants(name))
        return {text: code for text in variants if (code := self.find_code(text)) is not None}

    def _generate_variants(self, name: str) -> Iterator[str]:
        yield from (name, normalize_token(name), unicodedata.normalize("NFD", name))
        value = parse_value(name)
        if isinstance(value, Decimal):
            yield repr(float(value))
            if value == value.to_integral_value():
                yield str(int(value))
        elif self._is_caseless or value in BOOLEANS:
            yield from (name.lower(), name.upper(), name.title(), name.capitalize())


def parse_value(text: str) -> Decimal | str:
    """Return a canonical value, equal for "007" and "7.0", "TRUE" and "true", "09:05:00.0" and "09:05:00"."""
    if NUMBER.fullmatch(text):
        return Decimal(text)
    if TIME_WITH_FRACTION.fullmatch(text):
        return text.rstrip("0").removesuffix(".")
    return text.lower() if text.lower() in BOOLEANS else normalize_token(text)


def normalize_token(token: str) -> str:
    """Strip surrounding whitespace, replace no-break spaces, and compose accents (NFC)."""
    return unicodedata.normalize("NFC", token.strip()).replace("\xa0", " ")


def fold_token(token: str) -> str:
    """Return a key that is equal for "Plus", "PLUS" and "plus.". Curly quotes and dashes map to ASCII."""
    return unicodedata.normalize("NFKC", token).translate(ASCII_PUNCTUATION).casefold().removesuffix(".")
