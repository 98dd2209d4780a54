"""Compiling kernels: cached on disk, and run without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# In a kernel, `int()` leaves an unsigned number unsigned, and mixing the two kinds gives a float.
signed = cast(Callable[[Any], int], np.int64)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing the whole compiler, and SciPy with it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compiled(function: F, **options: bool) -> F:
    dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _QuickCache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    return _compiled(function)


def njit_noalloc(function: F) -> F:
    """For kernels that allocate nothing. They count no references, which threads would fight over."""
    return _compiled(function, _nrt=False)


def inlined(function: F) -> F:
    """For a helper that gives a slice of an array, which a `njit_noalloc` kernel may not return."""
    return cast(F, njit(inline="always")(function))


class Direct:
    """`call` is the kernel, less the microseconds of working out its arguments' types on every call.

    Each call must therefore have the types of the first, with contiguous arrays.
    """

    call: Callable[..., Any]

    def __init__(self, kernel: Any) -> None:
        def first_call(*arguments: Any) -> Any:
            self.call = kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))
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
prefetch: Any = intrinsic(_prefetch)
