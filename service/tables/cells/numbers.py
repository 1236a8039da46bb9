"""Parsing of locale-formatted numbers, such as 1,234.5, 1.234,5, ($12) and 7 %."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from service.tables.cells.text import PROBE_ROWS, cast_or_none, is_all_true, is_any_true, set_null

# Suffix of a model column's `format`, after any decimal comma, if the training data had percent signs.
PERCENT = "%"
SIGN = r"(?:(?:US|CA|AU|NZ|HK|MX|[ACRS])\$|[$€£¥₹₩₽₺₪%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|zł|Kč)"


def _build_pattern(point: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{3}})+|(,\d\d)+{group}\d{{3}}|([ '’]\d{{3}})+)"
    return rf"(?i)^[-+]?(((\d+|{grouped})({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity)$"


PATTERNS = {".": _build_pattern(r"\.", ","), ",": _build_pattern(",", r"\.")}


@dataclass(frozen=True)
class ParsedNumbers:
    values: pa.Array  # int64 or float64; null where the text is not a number
    decimal: str = "."
    # An example such as 1,234, if no value in the column determines the decimal separator.
    unresolved: str | None = None
    signs: tuple[str, ...] = ()


def cast_numbers(text: pa.Array) -> pa.Array | None:
    """Cast unformatted numbers to int64 or float64 (the fast path). Return None if any cell fails."""
    floats = cast_or_none(text, pa.float64())
    if floats is None:
        return None
    integers = None if _has_early_fraction(floats) else cast_or_none(text, pa.int64())
    return set_null(floats, pc.is_nan(floats)) if integers is None else integers


def parse_numbers(text: pa.Array, default: str = ".", *, strict: bool = False) -> ParsedNumbers:
    """Parse formatted numbers, inferring the decimal separator from the values.

    The separator is `default` if the values do not determine it, or if `strict`.
    """
    stripped, signs = _strip_signs(text)
    matches = _match_separators(stripped)
    inferred = _infer_separator(matches)
    decimal = default if strict else inferred or default
    digits = set_null(stripped, pc.invert(matches[decimal]))
    unresolved = None
    if not strict and not inferred:
        separated = digits.filter(pc.match_substring_regex(digits, "[.,]"))
        unresolved = separated[0].as_py() if len(separated) else None
    for separator in ("," if decimal == "." else ".", " ", "'", "’"):
        digits = pc.replace_substring(digits, separator, "")
    values = cast_numbers(pc.replace_substring(digits, ",", "."))
    return ParsedNumbers(values, decimal, unresolved, signs)


def detect_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal separator of `cells`, or None if they do not determine it."""
    separated = [cell for cell in cells if "," in cell or "." in cell]
    return _infer_separator(_match_separators(_strip_signs(pa.array(separated))[0])) if separated else None


def match_numbers(text: pa.Array) -> pa.Array:
    """Return a mask of the cells that are numbers with either decimal separator."""
    return pc.or_(*_match_separators(_strip_signs(text)[0]).values())


def is_code_column(text: pa.Array, values: pa.Array) -> bool:
    """Return whether parsing `text` as the integers `values` loses a leading zero or trailing digits."""
    if _has_early_fraction(values):
        return False
    suspects = text.filter(pc.or_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 18)))
    suspects = suspects.filter(pc.greater(pc.binary_length(suspects), 1))
    pattern = r"^0\d+$" if pa.types.is_integer(values.type) else r"^(0\d+|\d{19,})$"
    return is_any_true(pc.match_substring_regex(suspects, pattern)) and is_all_true(_is_integral(values))


def find_exponent_code(text: pa.Array, values: pa.Array) -> str | None:
    """Return a code such as 12E3 among integers, or None. Real scientific notation has a point or a sign."""
    if pa.types.is_integer(values.type) or _has_early_fraction(values):
        return None
    for cells in (text[:PROBE_ROWS], text):
        if not is_all_true(pc.match_substring_regex(cells, r"^\d+([eE]\d+)?$")):
            return None
    codes = text.filter(pc.match_substring_regex(text, r"E|\d\de"))
    return codes[0].as_py() if len(codes) else None


def find_merged_variant(text: pa.Array, values: pa.Array) -> str | None:
    """Return a cell such as 1.10 in a low-cardinality column that also has 1.1: they may be versions."""
    probe = values[:PROBE_ROWS]
    if pa.types.is_integer(values.type) or (
        len(probe) == PROBE_ROWS and 4 * len(pc.unique(probe)) > 3 * PROBE_ROWS
    ):
        return None
    if not is_any_true(pc.and_not(pc.ends_with(text, "0"), pc.ends_with(text, ".0"))):
        return None
    variants = pc.unique(text)
    padded = variants.filter(pc.match_substring_regex(variants, r"\.\d*[1-9]0+$"))
    merged = padded.filter(pc.is_in(pc.ascii_rtrim(padded, "0"), value_set=variants))
    return merged[0].as_py() if len(merged) else None


def _has_early_fraction(values: pa.Array) -> bool:
    """Return whether one of the first 16 values is fractional, which saves most columns a full pass."""
    return pa.types.is_floating(values.type) and any(x and x % 1 > 0 for x in values[:16].to_pylist())


def _is_integral(values: pa.Array) -> pa.Array:
    return pc.equal(pc.floor(values), values) if pa.types.is_floating(values.type) else pa.array([True])


def _match_separators(stripped: pa.Array) -> dict[str, pa.Array]:
    """Return, for each decimal separator, a mask of the cells that are valid numbers with it."""
    return {separator: pc.match_substring_regex(stripped, pattern) for separator, pattern in PATTERNS.items()}


def _infer_separator(matches: dict[str, pa.Array]) -> str | None:
    """Return the separator that more cells match, or None if both match the same cells."""
    with_point, with_comma = (pc.sum(matches[separator], min_count=0).as_py() for separator in ".,")
    if with_point == with_comma:
        return "." if is_any_true(pc.not_equal(matches["."], matches[","])) else None
    return "." if with_point > with_comma else ","


def _strip_signs(text: pa.Array) -> tuple[pa.Array, tuple[str, ...]]:
    """Remove currency and percent signs and normalize negatives to a leading minus. Also return the signs."""
    if not is_any_true(pc.match_substring_regex(text, r"[^-+.,\deE]|-$")):
        return text, ()
    if not is_all_true(pc.string_is_ascii(text)):
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    signs = pc.unique(pc.struct_field(pc.extract_regex(text, f"(?P<sign>{SIGN})"), "sign")).drop_null()
    if len(signs):
        # Excel's accounting format writes zero as a dash next to the currency sign.
        text = pc.replace_substring_regex(text, rf"^({SIGN}) *-$|^- +({SIGN})$", r"0\1\2")
        text = pc.replace_substring_regex(text, rf"^([-+(]?) ?{SIGN} *(.*)$", r"\1\2")
        text = pc.replace_substring_regex(text, rf" ?{SIGN}([-)]?)$", r"\1")
    text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    return text, tuple(sorted(signs.to_pylist()))
