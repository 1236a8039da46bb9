"""Whether a reply that the manual shows is the real one, cut short."""

import json
import re
from decimal import Decimal

ELLIPSIS = "..."


def parse_documented_json(text):
    """JSON in which `...` may end an object or a list."""
    text = text.replace(f", {ELLIPSIS}}}", f', "{ELLIPSIS}": null}}').replace(
        f", {ELLIPSIS}]", f', "{ELLIPSIS}"]'
    )
    return json.loads(text, parse_float=Decimal)


def matches_documented(shown, real):
    """A decimal is rounded to the digits shown, and `...` in a text stands for any characters."""
    match shown, real:
        case dict(), dict():
            names = shown.keys() - {ELLIPSIS}
            is_whole = names <= real.keys() if ELLIPSIS in shown else names == real.keys()
            return is_whole and all(matches_documented(shown[name], real[name]) for name in names)
        case [*first, last], list() if last == ELLIPSIS:
            return matches_documented(first, real[: len(first)])
        case list(), list():
            return len(shown) == len(real) and all(map(matches_documented, shown, real, strict=True))
        case Decimal(), int() | float():
            return Decimal(real).quantize(shown) == shown
        case str(), str():
            return bool(re.fullmatch(".+".join(map(re.escape, shown.split(ELLIPSIS))), real))
    return shown == real
