"""Calls to a compiled kernel that bypass Numba's dispatcher, which infers every argument's type on each call.

Such a kernel is compiled once, for the argument types of its first use in the process. Other types would be
misread, so they are checked whenever an entry point or an address is requested, and in every `call_at`.
"""

import os
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import cgutils, types

from engine.arrays import Ints
from engine.kernels.intrinsics import I64, intrinsic

# The tests set this. It costs as much as the dispatcher would.
CHECKS_EVERY_CALL = bool(os.environ.get("TREEVOTE_CHECK_KERNEL_SIGNATURES"))


class _CompiledKernel(NamedTuple):
    signature: tuple[Any, ...]
    entry_point: Callable[..., Any]
    descriptor: Ints  # the address of the machine code, and the hash of `signature`


_COMPILED: dict[Any, _CompiledKernel] = {}


def _hash_signature(signature: tuple[Any, ...]) -> int:
    return zlib.crc32(str(signature).encode())


def _compile_checked(kernel: Any, arguments: tuple[object, ...]) -> _CompiledKernel:
    signature = tuple(map(numba.typeof, arguments))
    if kernel not in _COMPILED:
        kernel.compile(signature)
        overload = kernel.overloads[signature]
        address = overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name)
        descriptor = np.array([address, _hash_signature(signature)], np.int64)
        _COMPILED.setdefault(kernel, _CompiledKernel(signature, overload.entry_point, descriptor))
    compiled = _COMPILED[kernel]
    if signature != compiled.signature:
        raise TypeError(f"Kernel {kernel.__name__} was compiled for {compiled.signature}; got {signature}.")
    return compiled


def get_entry_point(kernel: Any, *example: object) -> Callable[..., Any]:
    """Return a function that takes arguments of the same types as `example`."""
    compiled = _compile_checked(kernel, example)
    return (lambda *arguments: call(kernel, *arguments)) if CHECKS_EVERY_CALL else compiled.entry_point


def call(kernel: Any, *arguments: object) -> Any:
    """Call `kernel`, and check the types of `arguments` only in the tests."""
    is_trusted = kernel in _COMPILED and not CHECKS_EVERY_CALL
    return (_COMPILED[kernel] if is_trusted else _compile_checked(kernel, arguments)).entry_point(*arguments)


def get_address(kernel: Any, *example: object) -> int:
    """Return an address for `call_at`. A kernel that took another kernel as an argument could not be cached."""
    return int(_compile_checked(kernel, example).descriptor.ctypes.data)


@intrinsic
def call_at(typing: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel that returns nothing with a tuple of arguments, and propagate its exception."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        argument_types, convention = tuple(signature.args[1]), context.call_conv
        descriptor = builder.inttoptr(args[0], I64.as_pointer())
        code, signature_hash = (builder.load(builder.gep(descriptor, [I64(index)])) for index in (0, 1))
        is_mismatch = builder.icmp_unsigned("!=", signature_hash, I64(_hash_signature(argument_types)))
        with cgutils.if_unlikely(builder, is_mismatch):
            convention.return_user_exc(builder, TypeError, ("call_at: the callee has other argument types.",))
        callee = builder.inttoptr(code, convention.get_function_type(types.none, argument_types).as_pointer())
        status, _ = convention.call_function(
            builder, callee, types.none, argument_types, cgutils.unpack_tuple(builder, args[1])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.none(types.int64, arguments), generate
