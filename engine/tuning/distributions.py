"""The values that one parameter may take."""

import json
import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class NumericDistribution:
    low: float
    high: float
    log: bool = False
    is_integer: bool = False

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high

    def find_nearest(self, value: Any) -> float:
        """Round and clip `value`. None means no limit and maps to `high`; another non-number maps to the midpoint."""
        if value is None:
            return self.high
        if not isinstance(value, int | float):
            value = math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2
        # Three significant digits are readable, and no score depends on a fourth.
        digits = 3 + max(0, int(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))))
        rounded = round(value) if self.is_integer else float(f"{value:.{digits}g}")
        return min(max(rounded, self.low), self.high)


@dataclass(frozen=True)
class ChoiceDistribution:
    values: tuple[Any, ...]

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.values

    def find_nearest(self, value: Any) -> Any:
        return self.values[self.find_index(value)]

    def find_index(self, value: Any) -> int:
        keys = [to_json_key(choice) for choice in self.values]
        if to_json_key(value) in keys:
            return keys.index(to_json_key(value))
        numbers = [
            (index, choice) for index, choice in enumerate(self.values) if isinstance(choice, int | float)
        ]
        if not numbers or not isinstance(value, int | float | None):
            return 0
        return min(numbers, key=lambda pair: -pair[1] if value is None else abs(pair[1] - value))[0]


Dimension = NumericDistribution | ChoiceDistribution


def to_json_key(value: Any) -> str:
    """Return `value` as canonical JSON, which distinguishes the count 1 from the fraction 1.0."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
