"""Runs a program, choosing the Walk or the Sweep layout for each forest by its shape and the batch size."""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.interpreter import run_program
from engine.inference.program import TREES, InferenceProgram, ProgramBuilder
from engine.inference.sweep import sweep_forest
from engine.inference.sweep_layout import TILE, SweepLayout, build_sweep_layout
from engine.inference.walk import MAX_ROWS, walk_forest
from engine.inference.walk_layout import TreeGroup, build_walk_layout
from engine.kernels.arguments import allocate_aligned
from engine.kernels.direct import get_entry_point

MIN_SWEEP_ROWS = 8
# Building a forest's Sweep layout costs about as much as walking this many rows through it.
ROWS_BEFORE_SWEEPS = 2000
# A test on a whole tile costs about as much as this many steps of a walk.
STEPS_PER_TEST = 3


class SweepInstruction(NamedTuple):
    op_index: int
    min_rows: int
    layout: SweepLayout


@cache
def _get_interpreter() -> Callable[..., None]:
    example = ProgramBuilder(0).build(), build_walk_layout([]), 0, 0, np.empty((1, 1)), np.empty(1, np.int32)
    return get_entry_point(run_program, *example)


class ProgramRunner:
    """Every `buffer` must be C-contiguous float64, with 1 to MAX_ROWS rows."""

    def __init__(self, program: InferenceProgram, forests: list[TreeGroup]) -> None:
        self._program, self._forests, self._walk = program, forests, build_walk_layout(forests)
        self._n_columns = int(self._walk.forests["n_columns"].max(initial=0))
        self._run = _get_interpreter()
        self._sweeps: list[SweepInstruction] | None = None
        self._rows_walked = 0
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        layouts = self._program, self._walk, *(op.layout for op in self._sweeps or ())
        return sum(array.nbytes for layout in layouts for array in layout)

    def prepare(self) -> list[SweepInstruction]:
        with self._lock:
            if self._sweeps is None:
                indices = np.flatnonzero(self._program.ops["opcode"] == TREES).tolist()
                self._sweeps = [
                    SweepInstruction(index, _compute_break_even(forest, layout), layout)
                    for index, forest in zip(indices, self._forests, strict=True)
                    if (layout := build_sweep_layout(forest))
                ]
            return self._sweeps

    def run(self, n_ops: int, buffer: Floats) -> None:
        n_rows, first = len(buffer), 0
        codes = np.empty(n_rows * self._n_columns, np.int32)
        if n_rows >= MIN_SWEEP_ROWS:
            self._rows_walked += n_rows
            can_sweep = self._sweeps is not None or self._rows_walked >= ROWS_BEFORE_SWEEPS
            for index, min_rows, layout in self.prepare() if can_sweep else ():
                if index < n_ops and n_rows >= min_rows:
                    self._run(self._program, self._walk, first, index, buffer, codes)
                    sweep_forest(layout, buffer, allocate_aligned((layout.n_columns * TILE,), np.int8))
                    first = index + 1
        self._run(self._program, self._walk, first, n_ops, buffer, codes)

    def read_trees(self, forest: int, buffer: Floats, leaves: Array, votes: Floats) -> None:
        """Fill `leaves` and add to `votes`, as `walk_forest` does, for any number of rows."""
        codes = np.empty(min(len(buffer), MAX_ROWS) * self._n_columns, np.int32)
        for start in range(0, len(buffer), MAX_ROWS):
            rows = slice(start, start + MAX_ROWS)
            walk_forest(self._walk, forest, buffer[rows], codes, votes[rows], leaves[rows])


def _compute_break_even(forest: TreeGroup, layout: SweepLayout) -> int:
    """Return the minimum row count at which a sweep, which always processes a whole tile, beats a walk."""
    steps_per_row = sum(len(term.tree.leaves).bit_length() for term in forest.terms)
    return STEPS_PER_TEST * len(layout.tests) // steps_per_row
