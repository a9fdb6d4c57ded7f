"""Loops that Numba compiles once for each machine, and that run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types

Bytes = types.Array(types.uint8, 1, "C", readonly=True)
Ints = types.Array(types.int64, 1, "C", readonly=True)

inlined: Any = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
"""For a helper that only compiled functions call."""


def compiled(*argument_types: Any) -> Callable[[Any], Any]:
    def compile(function: Any) -> Any:
        try:
            return numba.njit(argument_types, nogil=True, cache=True)(function)
        except RuntimeError:  # No folder for the cache can be written, as in some containers.
            return numba.njit(argument_types, nogil=True)(function)

    return compile
