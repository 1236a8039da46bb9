"""Times of day, such as 14:05:30 and 2:05 PM."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from service.tables.cells.arrow_types import TIME
from service.tables.cells.text import set_null

# The Excel reader prefixes a time with the date 1899-12-31.
TIME_OF_DAY = re.compile(
    r"(?i)^(?:1899-12-31 )?(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)? ?(?P<ampm>[ap]m)?$",
    re.ASCII,
)
# A value such as 25:10:00 indicates that the column holds durations or ratios.
DURATION = r"^\d+:\d"


def parse_times(text: pa.Array) -> pa.Array:
    """Parse times of day. The result is null where `text` is not one."""
    parts = pc.extract_regex(text, TIME_OF_DAY.pattern)
    hour, minute, second = (
        pc.ascii_lpad(pc.struct_field(parts, name), 1, "0").cast(pa.int64())
        for name in ("hour", "minute", "second")
    )
    fraction = pc.utf8_slice_codeunits(pc.ascii_rpad(pc.struct_field(parts, "fraction"), 6, "0"), 0, 6)
    ampm = pc.ascii_lower(pc.struct_field(parts, "ampm"))
    hour = pc.if_else(pc.and_(pc.equal(ampm, "pm"), pc.less(hour, 12)), pc.add(hour, 12), hour)
    hour = pc.if_else(pc.and_(pc.equal(ampm, "am"), pc.equal(hour, 12)), 0, hour)
    hour = set_null(hour, pc.and_(pc.equal(ampm, "am"), pc.greater(hour, 12)))
    seconds = pc.add(pc.multiply(pc.add(pc.multiply(hour, 60), minute), 60), second)
    return pc.add(pc.multiply(seconds, 10**6), fraction.cast(pa.int64())).cast(TIME)
