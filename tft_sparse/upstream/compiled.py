"""Loops that Numba compiles once for each machine, and that run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types

Bytes = types.Array(types.uint8, 1, "C", readonly=True)
Ints = types.Array(types.int64, 1, "C", readonly=True)

inlined: Any = numba.njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False
)
"""For a helper that only compiled functions call. It cannot make arrays, and so need not count
references to those that it is given, which threads that share one would take turns at."""


def compiled(*argument_types: Any) -> Callable[[Any], Any]:
    def compile(function: Any) -> Any:
        try:
            return numba.njit(argument_types, nogil=True, cache=True)(function)
        except RuntimeError:  # No folder for the cache can be written, as in some containers.
            return numba.njit(argument_types, nogil=True)(function)

    return compile


@extending.intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """In compiled code, `prefetch(array, at)` starts to load `array.flat[at]` into the cache."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, arguments[1:]), ir.IntType(8).as_pointer())
        for_reading, in_every_cache, as_data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, in_every_cache, as_data])

    return types.void(array, at), generate
