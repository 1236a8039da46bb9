"""Exclusive feature bundling (Ke et al., 2017).

Columns share one column if in every row at most one of them is outside its most frequent (common) bin.
No conflicts are allowed, so bundling is lossless.
"""

from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Array, Bools, Ints

CODES_PER_COLUMN = 256
MAX_CANDIDATE_BUNDLES = 100
SAMPLE_ROWS = 1000


@dataclass
class FeatureBundle:
    """Code 0 means that every member is in its common bin. Each member has a range of the later codes."""

    members: list[int] = field(default_factory=list)
    bin_offsets: list[int] = field(default_factory=list)
    common_bins: list[int] = field(default_factory=list)
    n_codes: int = 1

    def to_codes(self, by_column: Array) -> Array:
        merged = np.zeros(by_column.shape[1], np.uint8)
        for member, offset, common in zip(self.members, self.bin_offsets, self.common_bins, strict=True):
            merged += (by_column[member] != common) * (by_column[member] + np.uint8(offset))
        return merged


def find_bundles(by_column: Array, n_codes: Ints) -> list[FeatureBundle]:
    """Bundle greedily, the densest columns first. Return the bundles that have at least two members."""
    sparse = []
    for column in np.flatnonzero(n_codes < CODES_PER_COLUMN // 2):
        sample = by_column[column, :: max(1, by_column.shape[1] // SAMPLE_ROWS)]
        counts = np.bincount(sample)
        if counts.max() >= len(sample) / 2:
            sparse.append((int(counts.max()), int(column), int(counts.argmax())))

    bundles: list[tuple[FeatureBundle, Bools]] = []
    for _, member, common in sorted(sparse):
        rows = np.flatnonzero(by_column[member] != common)
        for bundle, is_used in bundles[-MAX_CANDIDATE_BUNDLES:]:
            fits = bundle.n_codes + n_codes[member] <= CODES_PER_COLUMN
            if fits and not is_used[rows[:SAMPLE_ROWS]].any() and not is_used[rows].any():
                break
        else:
            bundle, is_used = FeatureBundle(), np.zeros(by_column.shape[1], bool)
            bundles.append((bundle, is_used))
        is_used[rows] = True
        bundle.members.append(member)
        bundle.bin_offsets.append(bundle.n_codes)
        bundle.common_bins.append(common)
        bundle.n_codes += int(n_codes[member])
    return [bundle for bundle, _ in bundles if len(bundle.members) > 1]
