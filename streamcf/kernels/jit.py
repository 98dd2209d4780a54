"""Compiling kernels: cached on disk, and run without the GIL."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, typeof, types, version_info
from numba.extending import intrinsic

# In a kernel, `int()` leaves an unsigned number unsigned, and mixing the two kinds gives a float.
signed = cast(Callable[[Any], int], np.int64)


_TESTED_UP_TO = (0, 68)  # the last Numba whose private cache interface is known to fit `_load_quickly`


def _load_quickly(cache: Any, signature: Any, context: Any) -> Any:
    """Load machine code without importing the compiler and SciPy, a third of a query command's time."""
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def _compiled[F: Callable[..., Any]](function: F, **options: bool) -> F:
    dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder can be written, as in a read-only install, so each process compiles
        return cast(F, dispatcher)
    if version_info.short <= _TESTED_UP_TO:
        dispatcher._cache.load_overload = partial(_load_quickly, dispatcher._cache)
    return cast(F, dispatcher)


def kernel[F: Callable[..., Any]](function: F) -> F:
    return _compiled(function)


def njit_noalloc[F: Callable[..., Any]](function: F) -> F:
    """For kernels that allocate nothing. They count no references, which takes a quarter off a build."""
    return _compiled(function, _nrt=False)


def njit_inline[F: Callable[..., Any]](function: F) -> F:
    """`njit_noalloc` for a helper of a hot loop, where passing its named tuples would cost more than it."""
    return _compiled(function, _nrt=False, forceinline=True)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a helper that gives a slice of an array, which a `njit_noalloc` kernel may not return."""
    return cast(F, njit(inline="always")(function))


class Direct:
    """`call` is the kernel, less working out its arguments' types each time: a third of a small query.

    Each call must therefore have the types of the first, with contiguous arrays.
    """

    call: Callable[..., Any]

    def __init__(self, kernel: Any) -> None:
        def first_call(*arguments: Any) -> Any:
            self.call = kernel.compile(tuple(map(typeof, arguments)))
            return self.call(*arguments)

        self.call = first_call


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.bitcast(address, pointer), word(0), word(3), word(1)])

    return types.void(array, index), generate


# In a kernel: start loading `array.flat[index]` into the cache. An index out of bounds is harmless.
# It takes an eighth off a build.
prefetch: Any = intrinsic(_prefetch)
