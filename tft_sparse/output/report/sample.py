"""A sample of a feature's values that is taken batch by batch, and can be merged."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STRING_BYTES = 100
_CHANCE = np.random.default_rng(0).random(4093)


@dataclasses.dataclass
class Sample:
    """One value at random from each run of `stride`, which doubles whenever the sample is full.

    It holds every value while they are few. Strings are cut to `STRING_BYTES`.
    """

    values: pa.Array
    limit: int
    seen: int = 0
    stride: int = 1

    def add(self, values: pa.Array, among: np.ndarray | None = None) -> None:
        """Samples all the values, or those at the indices `among`."""
        count = len(values if among is None else among)
        self._make_room(count, 1)
        if among is not None:
            values = values.take(among[_one_in(self.stride, count, self.seen).to_numpy()])
        elif self.stride > 1:
            values = values.take(_one_in(self.stride, count, self.seen))
        if pa.types.is_large_binary(values.type):
            values = pc.binary_slice(values, 0, STRING_BYTES)
        self.values = pa.concat_arrays([self.values, values])
        self.seen += count

    def merge(self, other: "Sample") -> None:
        self._make_room(other.seen, other.stride)
        chosen = _one_in(self.stride // other.stride, len(other.values), self.seen)
        self.values = pa.concat_arrays([self.values, other.values.take(chosen)])
        self.seen += other.seen

    def _make_room(self, count: int, least_stride: int) -> None:
        stride = max(self.stride, least_stride)
        while self.seen + count > stride * self.limit:
            stride *= 2
        if stride > self.stride:
            kept = _one_in(stride // self.stride, len(self.values), self.seen)
            self.values, self.stride = self.values.take(kept), stride


@functools.lru_cache(16)  # The scalar features of a batch all ask the same.
def _one_in(stride: int, count: int, start: int) -> pa.Array:
    """Which of `count` values to keep, when `start` values came before them."""
    runs = np.arange(start // stride, (start + count) // stride + 1)
    indices = runs * stride + (_CHANCE[runs % len(_CHANCE)] * stride).astype(np.int64) - start
    return pa.array(indices[(indices >= 0) & (indices < count)])
