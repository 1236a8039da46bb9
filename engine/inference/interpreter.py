"""Executes a program's instructions on a value buffer."""

from engine.arrays import Array, Floats
from engine.inference import combining
from engine.inference.derived import compute_date_part, look_up_table, mask_zero
from engine.inference.linear import predict_linear
from engine.inference.links import transform_row
from engine.inference.neighbors import predict_neighbors
from engine.inference.program import (
    ADD,
    DATE_PART,
    LINEAR,
    MEDIAN,
    MIX,
    NEIGHBORS,
    NON_ZERO,
    SORT,
    START,
    TABLE,
    TREES,
    InferenceProgram,
)
from engine.inference.walk import walk_forest
from engine.inference.walk_layout import WalkLayout
from engine.kernels.jit import kernel
from engine.kernels.primitives import slice_from


@kernel
def run_program(
    program: InferenceProgram, walk: WalkLayout, first: int, stop: int, buffer: Floats, codes: Array
) -> None:
    """Run instructions `first` to `stop`. `buffer` has 1 to MAX_ROWS rows; `codes` fits the widest forest's."""
    for index in range(first, stop):
        op = program.ops[index]
        opcode = op.opcode
        ints = slice_from(program.ints, op.ints)
        floats = slice_from(program.floats, op.floats)
        if opcode == TREES:
            walk_forest(walk, op.source, buffer, codes, buffer, None)
            continue
        if opcode == NEIGHBORS:
            predict_neighbors(op, ints, floats, slice_from(program.points, op.points), buffer)
            continue
        for i in range(len(buffer)):
            row = buffer[i]
            if opcode == START:
                combining.init_scores(op, floats, row)
            elif opcode == ADD:
                combining.add_weighted(op, row)
            elif opcode == TABLE:
                look_up_table(op, ints, floats, row)
            elif opcode == DATE_PART:
                compute_date_part(op, ints, row)
            elif opcode == NON_ZERO:
                mask_zero(op, row)
            elif opcode == LINEAR:
                predict_linear(op, ints, floats, row)
            elif opcode == MIX:
                combining.apply_mixing(op, floats, row)
            elif opcode == MEDIAN:
                combining.compute_weighted_median(op, floats, row)
            elif opcode == SORT:
                combining.sort_scores(op, row)
            else:
                transform_row(
                    opcode, op.scalar, slice_from(row, op.source), op.count, slice_from(row, op.target)
                )
