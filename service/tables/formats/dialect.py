"""Detection of a CSV file's delimiter and escape character."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

# In tie-break order. Commas come last because they also occur in numbers and prose.
DELIMITERS = ("\t", ";", "|", ",")
SAMPLE_ROWS = 500

# `max_cell_bytes` is enforced elsewhere, with a clearer message.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    escape: str | None = None

    def parse_records(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of lines consumed so far and the cells, for each record."""
        reader = csv.reader(lines, delimiter=self.delimiter, escapechar=self.escape, skipinitialspace=True)
        return ((reader.line_num, cells) for cells in reader)


def detect_dialect(sample: str, delimiter: str | None) -> CsvDialect:
    """Return the dialect under which the most lines of `sample` have the same number of cells."""
    delimiters = [delimiter] if delimiter else [char for char in DELIMITERS if char in sample]
    candidates = [CsvDialect(char) for char in delimiters]
    candidates += [CsvDialect(char, "\\") for char in delimiters if f"\\{char}" in sample or '\\"' in sample]
    if len(candidates) == 1 and candidates[0].delimiter in (",", delimiter):
        return candidates[0]
    scores = [_score_dialect(sample, dialect) for dialect in candidates]
    if not any(scores):
        return CsvDialect(delimiter or ",")
    return candidates[scores.index(max(scores))]


def _score_dialect(sample: str, dialect: CsvDialect) -> float:
    """Return roughly the fraction of records with the most common cell count, or 0 for a single column."""
    records = [cells for _, cells in islice(dialect.parse_records(io.StringIO(sample)), SAMPLE_ROWS) if cells]
    records = [cells for cells in records if not cells[0].startswith("#")] or records
    widths = Counter(len(cells) for cells in records if len(cells) > 1)
    if not widths:
        return 0.0
    width, count = widths.most_common(1)[0]
    # A single text column may contain occasional delimiters, but then its header has none.
    if len(records[0]) == 1 and (2 * count < len(records) or count == 1):
        return 0.0
    # The wrong dialect leaves quotes inside cells, and backslashes before them.
    n_misquoted = sum(any('\\"' in cell or cell.endswith('"') for cell in cells) for cells in records)
    return (count - n_misquoted / 4) / len(records) + min(width, 10) * (dialect.delimiter != ",") * 1e-9
