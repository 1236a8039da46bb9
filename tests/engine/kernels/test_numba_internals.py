"""One test for each private Numba API that the kernels rely on, so that an upgrade fails here first."""

import numpy as np
import pytest
from numba import TypingError

from engine.kernels import direct
from engine.kernels.direct import call_at
from engine.kernels.intrinsics import leading_zeros, load_four_bytes, trailing_zeros, u64
from engine.kernels.jit import allocating_kernel, internal_kernel, kernel
from engine.kernels.primitives import allocate_on_stack, slice_from


@kernel
def fill_array(array, value):
    if value < 0:
        raise ValueError("value is negative")
    array[:] = value


@kernel
def fill_at_address(address, array, value):
    call_at(address, (array, value))


def test_get_call_template_compiles_a_callee_once_for_all_constants():
    @internal_kernel
    def double(value):
        return 2 * value

    internal_kernel(lambda: double(1) + double(2)).compile(())
    assert [str(signature) for (signature,) in double.signatures] == ["int64"]


def test_nrt_option_forbids_allocation_in_a_kernel():
    def allocate():
        return np.zeros(3).sum()

    assert allocating_kernel(allocate)() == 0
    with pytest.raises(TypingError, match="Only accept returning of array"):
        internal_kernel(allocate).compile(())


def test_entry_point_runs_the_overload_and_rejects_other_types():
    array = np.zeros(3)
    fill = direct.get_entry_point(fill_array, array, 1.0)
    fill(array, 2.0)
    assert array.tolist() == [2, 2, 2]
    for function in (fill, lambda *arguments: direct.get_entry_point(fill_array, *arguments)):
        with pytest.raises(TypeError, match="fill_array was compiled for"):
            function(array.astype(np.float32), 2.0)


def test_fndesc_and_call_conv_call_an_address_and_propagate_its_error():
    array = np.zeros(3)
    address = direct.get_address(fill_array, array, 1.0)
    fill_at_address(address, array, 5.0)
    assert array.tolist() == [5, 5, 5]
    with pytest.raises(ValueError, match="value is negative"):
        fill_at_address(address, array, -1.0)
    with pytest.raises(TypeError, match="other argument types"):
        fill_at_address(address, array.astype(np.float32), 1.0)


def test_make_array_addresses_an_element():
    @kernel
    def load_word(array):
        return load_four_bytes(array, 1)

    assert load_word(np.arange(8, dtype=np.uint8)) == 0x04030201


def test_populate_array_builds_a_stack_array_and_a_view():
    @kernel
    def sum_tail(array):
        buffer = allocate_on_stack(4, np.float64)
        for index in range(4):
            buffer[index] = array[index]
        view = slice_from(buffer, 1)
        return len(view), view[0] + view[2]

    assert sum_tail(np.array([1.0, 2, 4, 8])) == (3, 10)


def test_unsafe_numbers_count_zero_bits():
    @kernel
    def count_zero_bits(value):
        return leading_zeros(u64(value)), trailing_zeros(u64(value))

    assert count_zero_bits(0b101000) == (58, 3)
