"""The decorators that compile kernels.

Every kernel releases the GIL. Each combination of argument dtype, layout and read-only flag compiles
separately, so callers normalize their arrays first. Numba checks signed indices for wraparound, so hot loops
use unsigned ones.
"""

import platform
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import binding

numba.config.CACHE_LOCATOR_CLASSES = (
    "engine.kernels.cache.SourceHashLocator,UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator"
)
# Most loops here are short, and unrolling them only makes the code slower to compile and to enter.
binding.set_option("", "-unroll-runtime=false")
if platform.machine() == "x86_64":
    # LLVM would turn conditional moves back into branches, which the processor cannot predict on data.
    binding.set_option("", "-x86-cmov-converter=false")


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if not options.get("forceinline"):
        # By default, Numba compiles a callee again for every literal constant that a kernel passes to it.
        resolve = compiled.get_call_template
        compiled.get_call_template = lambda args, kws: resolve(tuple(map(numba.types.unliteral, args)), kws)
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that Python can call. It cannot allocate, which avoids contended reference counts."""
    return _compile(function, nogil=True, cache=True, _nrt=False)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that Python can call, and that may allocate and return arrays."""
    return _compile(function, nogil=True, cache=True)


def internal_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that only kernels can call, which saves compiling a wrapper. It cannot allocate."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an internal kernel that LLVM always inlines. A constant argument stays a literal."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def fastmath_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an internal kernel whose sums may be reassociated to vectorize. NaN and infinity still work."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, fastmath={"reassoc", "nsz", "contract"})


def ir_inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a short helper that returns an array view, which requires inlining at the Numba IR level."""
    return _compile(function, no_cpython_wrapper=True, _nrt=False, inline="always")
