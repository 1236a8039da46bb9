"""A model as a list of instructions (ops) on a value buffer, so one kernel call evaluates nested ensembles.

The buffer is float64 [rows, slots]. Its first slots are the model's columns and the offset. Every later slot
(a derived feature, a score, an output) belongs to one ensemble, so the votes can be read from it afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats

(
    START, TREES, LINEAR, NEIGHBORS, DATE_PART, NON_ZERO, TABLE, ADD, MIX, MEDIAN, SORT,
    IDENTITY, SIGMOID, SOFTMAX, EXP, LOG, VOTE, CLAMP,
) = range(18)  # fmt: skip

# An instruction reads `count` inputs, from slot `source` on or as its constants specify, and writes `width`
# slots from `target` on. `scratch` is its first scratch slot. The next three are offsets in the constant pools.
INSTRUCTION = np.dtype(
    [
        (name, "<i8")
        for name in ("opcode", "source", "count", "target", "width", "scratch", "ints", "floats", "points")
    ]
    + [("scalar", "<f8")]
)


class InferenceProgram(NamedTuple):
    ops: Array
    ints: Array  # int64
    floats: Floats
    points: Array  # float32


@dataclass
class ConstantPool:
    """Concatenated constants of one dtype."""

    dtype: type
    parts: list[Array] = field(default_factory=list)
    size: int = 0

    def add(self, parts: Sequence[object]) -> int:
        start = self.size
        for part in parts:
            self.parts.append(np.asarray(part, self.dtype).ravel())
            self.size += len(self.parts[-1])
        return start

    def to_array(self) -> Array:
        return np.concatenate(self.parts) if self.parts else np.empty(0, self.dtype)


class ProgramBuilder:
    """Allocates slots and collects instructions."""

    def __init__(self, n_slots: int) -> None:
        self.n_slots = n_slots
        self.ops: list[tuple[float, ...]] = []
        self._pools = ConstantPool(np.int64), ConstantPool(np.float64), ConstantPool(np.float32)

    def reserve_slots(self, width: int) -> int:
        self.n_slots += width
        return self.n_slots - width

    def emit(
        self,
        opcode: int,
        width: int,
        *,
        source: int = 0,
        count: int = 0,
        target: int | None = None,
        scratch: int = 0,
        scalar: float = 0.0,
        ints: Sequence[object] = (),
        floats: Sequence[object] = (),
        points: Sequence[object] = (),
    ) -> int:
        """Append an instruction and return `target`, by default `width` new slots. `scratch` is a slot count."""
        target = self.reserve_slots(width) if target is None else target
        offsets = [pool.add(parts) for pool, parts in zip(self._pools, (ints, floats, points), strict=True)]
        self.ops.append((opcode, source, count, target, width, self.reserve_slots(scratch), *offsets, scalar))
        return target

    def build(self) -> InferenceProgram:
        return InferenceProgram(np.array(self.ops, INSTRUCTION), *(pool.to_array() for pool in self._pools))
