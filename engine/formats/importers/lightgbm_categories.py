"""Which column each list in a LightGBM file's `pandas_categorical` belongs to.

The file has one list of category names for each pandas category column, in column order, and does not name those
columns. By default they are the categorical features. But an ordered category is a numeric feature, and
`categorical_feature` can name a plain integer column, so two different tables can give identical files.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine.errors import InvalidModelError, InvalidParameterError
from engine.model.categories import NUMBER

HINT = (
    "Set `category_columns` to the columns that had pandas' category type in training, ordered or not: "
    "list(frame.select_dtypes('category'))."
)


@dataclass(frozen=True)
class FeatureInfo:
    name: str
    is_categorical: bool
    # The smallest and largest training value. None for a constant feature.
    value_range: tuple[float, float] | None
    # Whether a split's threshold shows that some training values were not integers.
    has_fractions: bool

    def can_hold_codes(self, category_count: int) -> bool:
        low, high = self.value_range or (0.0, 0.0)
        is_integral = low.is_integer() and high.is_integer() and not self.has_fractions
        return is_integral and low >= 0 and high < category_count

    def has_full_code_range(self, category_count: int) -> bool:
        return self.value_range == (0, category_count - 1)


def parse_feature_info(name: str, text: str, is_declared: bool, has_fractions: bool) -> FeatureInfo:
    """Parse `text`: "[low:high]" for a number, the codes for a category (-1 is missing), or "none" if constant."""
    if text == "none":
        return FeatureInfo(name, is_declared, None, has_fractions)
    is_categorical = not text.startswith("[")
    values = [float(value) for value in text.strip("[]").split(":") if not (is_categorical and value == "-1")]
    return FeatureInfo(name, is_categorical, (min(values), max(values)) if values else None, has_fractions)


def assign_category_names(
    pandas_categorical: Any, features: Sequence[FeatureInfo], category_columns: Sequence[str] | None
) -> tuple[dict[int, list[str]], list[str]]:
    """Return the category names by feature index, and warnings about what was assumed."""
    name_lists = [[_format_category(value) for value in values] for values in pandas_categorical or ()]
    if category_columns is not None:
        return dict(zip(_find_columns(category_columns, features, name_lists), name_lists, strict=True)), []
    if not name_lists:
        return {}, []
    indices = [index for index, feature in enumerate(features) if feature.is_categorical]
    if not _can_assign(indices, features, name_lists):
        raise InvalidModelError(
            "This LightGBM model has pandas categories that are not exactly its categorical features, such as "
            f"ordered ones, and the file does not say which columns they belong to. {HINT}"
        )
    return dict(zip(indices, name_lists, strict=True)), _check_alternatives(indices, features, name_lists)


def _format_category(category: Any) -> str:
    """Format like a table cell: 7.0 is "7", and True is "true"."""
    if isinstance(category, str):
        return category.encode().decode()
    return json.dumps(int(category) if isinstance(category, float) and category.is_integer() else category)


def _can_assign(indices: list[int], features: Sequence[FeatureInfo], name_lists: list[list[str]]) -> bool:
    return len(indices) == len(name_lists) and all(
        features[index].can_hold_codes(len(names)) for index, names in zip(indices, name_lists, strict=True)
    )


def _find_columns(
    column_names: Sequence[str], features: Sequence[FeatureInfo], name_lists: list[list[str]]
) -> list[int]:
    index_by_name = {feature.name: index for index, feature in enumerate(features)}
    # LightGBM writes a space in a name as an underscore.
    stored_names = {name.replace(" ", "_") for name in column_names}
    if unknown := stored_names - index_by_name.keys():
        raise InvalidParameterError(
            f"`category_columns` names {min(unknown)!r:.80}, which is not a feature of the model."
        )
    indices = sorted(index_by_name[name] for name in stored_names)
    if not _can_assign(indices, features, name_lists):
        raise InvalidParameterError(
            f"`category_columns` does not match the file, which has {len(name_lists)} lists of category names, of "
            f"lengths {[len(names) for names in name_lists]!s:.200}. {HINT}"
        )
    return indices


def _check_alternatives(
    indices: list[int], features: Sequence[FeatureInfo], name_lists: list[list[str]]
) -> list[str]:
    """Reject the default assignment `indices` if a list fits a numeric feature as well as its categorical one.

    Two text categories are exempt, since any 0/1 feature fits them. If that guess is wrong, a prediction request
    is rejected for text in a number column, or warns of an unseen category. The import only warns.
    """
    starts = _match_greedily(range(len(features)), features, name_lists)
    stops = _match_greedily(range(len(features))[::-1], features, name_lists[::-1])[::-1]
    bounds, warnings = [-1, *indices, len(features)], []
    for list_index, names in enumerate(name_lists):
        owner, count = features[indices[list_index]], len(names)
        is_numeric = all(NUMBER.fullmatch(name) for name in names)
        is_identity = names == [str(code) for code in range(count)]
        for index in range(starts[list_index], stops[list_index] + 1):
            feature = features[index]
            if feature.is_categorical or not feature.can_hold_codes(count):
                continue
            # Names that equal their codes mean the same in either column, unless other lists have to move too.
            if is_identity and bounds[list_index] < index < bounds[list_index + 2]:
                continue
            ambiguity = (
                f"The file does not say whether the categories {names[:3]!s:.200} belong to {owner.name!r:.80} "
                f"or to {feature.name!r:.80}, which may be an ordered category."
            )
            if feature.has_full_code_range(count) and count == 2 and not is_numeric:
                warnings.append(
                    f"{ambiguity} Assumed {owner.name!r:.80}. If that is wrong, import it again. {HINT}"
                )
            elif feature.has_full_code_range(count) or (is_numeric and not owner.has_full_code_range(count)):
                raise InvalidModelError(f"{ambiguity} {HINT}")
    return warnings[:1]


def _match_greedily(order: range, features: Sequence[FeatureInfo], name_lists: list[list[str]]) -> list[int]:
    """Return for each list the first index in `order` that it can have in any assignment. One must exist."""
    remaining = iter(order)
    return [
        next(index for index in remaining if features[index].can_hold_codes(len(names)))
        for names in name_lists
    ]
