"""The inference entry point: predicts rows with an ensemble."""

from functools import partial

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidDataError
from engine.inference.compiler import ProgramCompiler
from engine.inference.runner import ProgramRunner
from engine.inference.sweep_layout import TILE
from engine.inference.votes import VoteArrays, read_votes
from engine.inference.walk import MAX_ROWS
from engine.kernels.threads import map_parallel
from engine.model.ensemble import Ensemble

BUFFER_BYTES = 16 << 20

# The slots that hold a result, and the number of instructions that compute them.
Selection = tuple[slice | Array, int]


class Predictor:
    """Thread-safe. The ensemble must be valid: check an untrusted one with `engine.model.validation`.

    `values` is [rows, n_features], of any float dtype and order. `offset` is [rows], the log of the exposure.
    A row's prediction is bit-identical in any batch.
    """

    def __init__(self, ensemble: Ensemble, n_features: int) -> None:
        self.ensemble, self.n_features = ensemble, n_features
        compiler = ProgramCompiler(n_features)
        self._layout = layout = compiler.compile_ensemble(ensemble, np.arange(n_features))
        self._runner = ProgramRunner(compiler.builder.build(), compiler.forests)
        self._n_ops = len(compiler.builder.ops)
        self._scores: Selection = (slice(layout.score, layout.score + len(ensemble.base)), layout.score_ready)
        self._outputs: Selection = (slice(layout.outputs, layout.outputs + ensemble.n_outputs), self._n_ops)
        # An odd width spreads a column of the buffer over all cache sets.
        self._n_slots = compiler.builder.n_slots | 1
        max_rows = BUFFER_BYTES // (8 * self._n_slots)
        self._block_rows = min(max_rows // TILE * TILE or max_rows + 1, MAX_ROWS)

    @property
    def nbytes(self) -> int:
        """The size of the layouts, without the ensemble's own arrays. It is final after `prepare`."""
        return self._runner.nbytes

    def prepare(self) -> None:
        """Build the batch layouts now, instead of lazily once enough rows have been predicted."""
        self._runner.prepare()

    def predict_scores(self, values: Array, offset: Floats | None = None, threads: int = 1) -> Floats:
        """Return the raw scores [rows, scores], before the scale and the link."""
        return self._evaluate(self._scores, values, offset, threads)

    def predict(self, values: Array, offset: Floats | None = None, threads: int = 1) -> Floats:
        """Return the outputs [rows, outputs]: class probabilities, or the predicted values."""
        return self._evaluate(self._outputs, values, offset, threads)

    def compute_features(self, values: Array, offset: Floats | None = None, threads: int = 1) -> Floats:
        """Return `values` with the derived features appended, as [rows, features]."""
        selection = self._layout.features, self._layout.features_ready
        return self._evaluate(selection, values, offset, threads)

    def predict_votes(self, values: Array, offset: Floats | None = None) -> VoteArrays:
        """Return the outputs together with every estimator's value."""
        buffer = self._create_buffer(values, offset, None)
        for block in self._list_blocks(len(buffer)):
            self._runner.run(self._n_ops, buffer[block])
        return read_votes(self._layout, self._runner, buffer, buffer[:, self.n_features])

    def predict_leaves(self, values: Array, offset: Floats | None = None) -> Array:
        """Return int32 [rows, trees]: the leaf index in each top-level tree of the ensemble."""
        leaves = np.empty((len(values), self._layout.tree_starts[-1]), np.int32)
        if self._layout.forest is not None:
            for block in self._list_blocks(len(leaves)):
                buffer = self._create_buffer(values, offset, block)
                self._runner.run(self._layout.features_ready, buffer)
                self._runner.read_trees(self._layout.forest, buffer, leaves[block], np.empty((0, 0)))
        return leaves

    def _evaluate(self, selection: Selection, values: Array, offset: Floats | None, threads: int) -> Floats:
        if len(values) <= self._block_rows:
            return self._evaluate_block(selection, values, offset, None)
        evaluate_block = partial(self._evaluate_block, selection, values, offset)
        return np.concatenate(map_parallel(evaluate_block, self._list_blocks(len(values)), threads))

    def _evaluate_block(
        self, selection: Selection, values: Array, offset: Floats | None, rows: slice | None
    ) -> Floats:
        buffer = self._create_buffer(values, offset, rows)
        if len(buffer):
            self._runner.run(selection[1], buffer)
        return buffer[:, selection[0]].copy()

    def _list_blocks(self, n_rows: int) -> list[slice]:
        return [slice(start, start + self._block_rows) for start in range(0, n_rows, self._block_rows)]

    def _create_buffer(self, values: Array, offset: Floats | None, rows: slice | None) -> Floats:
        if values.shape[1:] != (self.n_features,):
            raise InvalidDataError(
                f"The model takes rows of {self.n_features} values; got an array of shape {values.shape}."
            )
        if rows is not None:
            values, offset = values[rows], None if offset is None else offset[rows]
        buffer = np.empty((len(values), self._n_slots))
        buffer[:, : self.n_features] = values
        buffer[:, self.n_features] = 0.0 if offset is None else offset
        return buffer
