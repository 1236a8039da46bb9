"""Detection of row number columns. In a sorted table they leak the target, and new rows lack them."""

import re
from collections.abc import Sequence

from service.tables.names import get_default_name
from service.tables.schemas import Profile

# What pandas, readr and Spark call an index that was saved without a name.
INDEX_NAME = re.compile(r"Unnamed: ?0([._]\d+)*|__index_level_\d+__|\.\.\.1|_c0")
# These may also name a feature, so their values must be exactly 0 to n - 1 or 1 to n.
COUNTER_NAME = re.compile(
    r"(?i:index|idx|level_0|#|no\.?|nr\.?|(sr|sl|s)\.? ?no\.?|row[ _.]?(names?|num|number|no|nr|index|id)?)"
    r"|(?i:(.*[ _.-])?id)|.*[a-z]I[dD]"
)
# An index repeats where frames were concatenated.
MAX_INDEX_REPEATS = 4
MIN_ROW_COUNT = 3


def find_row_number_columns(profiles: Sequence[Profile], row_count: int) -> set[str]:
    # Without a header every column is unnamed, so an unnamed first column is not an index.
    has_header = all(profile.name != get_default_name(1) for profile in profiles)
    names = set()
    for profile in profiles:
        minimum, maximum = profile.min, profile.max
        if not isinstance(minimum, float) or not isinstance(maximum, float) or profile.missing:
            continue
        if not (
            minimum >= 0 and minimum.is_integer() and maximum.is_integer() and row_count >= MIN_ROW_COUNT
        ):
            continue
        width = maximum - minimum + 1
        if INDEX_NAME.fullmatch(profile.name) or (profile.name == get_default_name(0) and has_header):
            is_row_number = row_count / MAX_INDEX_REPEATS <= profile.distinct <= width
        else:
            is_row_number = (
                minimum <= 1
                and profile.distinct == width == row_count
                and bool(COUNTER_NAME.fullmatch(profile.name))
            )
        if is_row_number:
            names.add(profile.name)
    return names
