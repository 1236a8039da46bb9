"""Allocates slots of the histogram pool to nodes, and samples the inputs that a node may split on."""

from engine.growing.histogram.state import (
    N_FREE,
    N_OPEN,
    NO_SLOT,
    GrowerConfig,
    GrowerThreadState,
    SplitScanBuffers,
    TreeInputs,
)
from engine.growing.nodes import Record
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.random import derive_seed, sample_next


@internal_kernel
def acquire_slot(node: Record, state: GrowerThreadState) -> None:
    """Give `node` a slot. If none is free, evict the open node with the lowest gain, to be rebuilt on demand."""
    if not state.counters[N_FREE]:
        victim = -1
        for index in state.open_nodes[: state.counters[N_OPEN]]:
            if state.nodes[index].slot != NO_SLOT and (
                victim < 0 or state.nodes[index].gain < state.nodes[victim].gain
            ):
                victim = index
        release_slot(state.nodes[victim], state)
    state.counters[N_FREE] -= 1
    node.slot = state.free_slots[state.counters[N_FREE]]


@inline_kernel
def release_slot(node: Record, state: GrowerThreadState) -> None:
    if node.slot != NO_SLOT:
        state.free_slots[state.counters[N_FREE]], node.slot = node.slot, NO_SLOT
        state.counters[N_FREE] += 1


@inline_kernel
def transfer_slot(node: Record, state: GrowerThreadState) -> tuple[int, int]:
    """Give the node's slot to its larger child and a new one to the smaller. Return (smaller, larger)."""
    left_is_larger = state.nodes[node.left].count > state.nodes[node.left + 1].count
    small, large = node.left + left_is_larger, node.left + 1 - left_is_larger
    state.nodes[large].slot, node.slot = node.slot, NO_SLOT
    acquire_slot(state.nodes[small], state)
    return small, large


@internal_kernel
def sample_inputs(index: int, config: GrowerConfig, round: TreeInputs, scan: SplitScanBuffers) -> None:
    """Set `scan.is_allowed` for `inputs_per_node` inputs, sampled with a seed that depends on `index`."""
    inputs = scan.inputs[: len(round.inputs)]
    scan.is_allowed[:] = False
    for i in range(len(inputs)):
        inputs[i] = round.inputs[i]
    for i in range(config.inputs_per_node):
        is_sampled = config.inputs_per_node < len(inputs)
        scan.is_allowed[
            sample_next(inputs, i, derive_seed(round.seed, ~index)) if is_sampled else inputs[i]
        ] = True
