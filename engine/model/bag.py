"""The sample of training rows (the bag) of each estimator in a bagged ensemble."""

from dataclasses import dataclass

import numpy as np

from engine.arrays import Ints
from engine.kernels.jit import kernel
from engine.kernels.random import derive_seed, sample_integer


@dataclass(frozen=True)
class Bagging:
    """Sampling parameters. Bags are regenerated from `seed` on demand instead of being stored."""

    n_rows: int
    n_drawn: int
    bootstrap: bool
    seed: int
    # If true, groups are sampled, and `n_rows` and `n_drawn` count groups, in ascending order of their ids.
    by_group: bool = False

    def compute_counts(self, estimator: int) -> Ints:
        """Return how many times each training row or group was sampled for the estimator at index `estimator`."""
        counts = np.zeros(self.n_rows, np.int64)
        _sample_bag(self.seed, estimator, self.n_drawn, self.bootstrap, counts)
        return counts

    @property
    def has_out_of_bag_rows(self) -> bool:
        return self.bootstrap or self.n_drawn < self.n_rows


@kernel
def _sample_bag(bag_seed: int, estimator: int, n_drawn: int, bootstrap: bool, counts: Ints) -> None:
    """Fill `counts`. Stored models depend on this exact random sequence, which NumPy does not guarantee."""
    seed, n_rows = derive_seed(bag_seed, estimator), len(counts)
    if bootstrap:
        for index in range(n_drawn):
            counts[sample_integer(seed, index, n_rows)] += 1
        return
    for row in range(n_rows):
        counts[row] = n_drawn == n_rows - row or sample_integer(seed, row, n_rows - row) < n_drawn
        n_drawn -= counts[row]
