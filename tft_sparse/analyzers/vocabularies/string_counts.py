"""Exact counts of strings, in a hash table that lasts from batch to batch.

Arrow's `group_by` starts a new table on every call, so batches must be held for it and its results
grouped again. This is the hottest loop of a fit, so it is compiled, and frees the GIL.

A slot is four words: two of key, the count, and the string's place in order of arrival. A string
of under 16 bytes is its own key, with its length in the last byte, so counting it reads one cache
line. A longer one has its hash for a key, and is then compared in full.
"""

import secrets

import numpy as np
import pyarrow as pa
from numba import types

from tft_sparse.upstream.compiled import Bytes, Ints, compiled, inlined

_Slots = types.uint64[:, ::1]
_COUNT, _PLACE = 2, 3
_KEY_BYTES = 16
_LONG = np.uint64(2**64 - 1)
"""The second word of a long string's key."""
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_BLOCK = 64
_SEED = secrets.randbits(63)
"""So that no data can be made to collide. No result depends on it."""


class StringCounts:
    def __init__(self) -> None:
        self._slots = np.zeros((4 * _BLOCK, 4), np.uint64)
        self._text, self._offsets = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._size = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + int(self._offsets[self._size]) + 8 * self._size

    def add(self, strings: pa.LargeBinaryArray) -> None:
        if not len(strings):
            return
        _, offsets, content = strings.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(strings) + 1, strings.offset * 8)
        # Keys are read a word at a time, which can reach past the last string.
        text = np.empty(offsets[-1] - offsets[0] + _KEY_BYTES, np.uint8)
        text[:-_KEY_BYTES] = np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        self._text = _with_room(self._text, self._offsets[self._size], len(text))
        self._offsets = _with_room(self._offsets, self._size + 1, len(strings))
        while True:
            table = self._slots, self._text, self._offsets, self._size
            counted, self._size = _count(text, offsets, *table, _SEED)
            if len(offsets := offsets[counted:]) == 1:
                return
            larger = np.zeros((2 * len(self._slots), 4), np.uint64)
            _move(self._slots, larger, _SEED)
            self._slots = larger

    def table(self) -> pa.Table:
        """The distinct strings as `token`, and each one's `count`."""
        counts = np.empty(self._size, np.int64)
        _read_counts(self._slots, counts)
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        tokens = pa.Array.from_buffers(pa.large_binary(), self._size, buffers)
        return pa.table({"token": tokens, "count": counts})


def _with_room(vector: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(vector):
        return vector
    larger = np.empty(2 * (used + more), vector.dtype)
    larger[:used] = vector[:used]
    return larger


@inlined
def _word(text: np.ndarray, start: int, count: int) -> np.uint64:
    """Up to eight bytes as one number."""
    word = np.uint64(0)
    for place in range(8):
        word |= np.uint64(text[np.uint64(start) + np.uint64(place)]) << np.uint64(8 * place)
    return word & _FIRST_BYTES[np.uint64(min(max(count, 0), 8))]


@inlined
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return state ^ (state >> np.uint64(32))


@inlined
def _key(text: np.ndarray, start: int, length: int, seed: int) -> tuple[np.uint64, np.uint64]:
    if length < _KEY_BYTES:
        rest = _word(text, start + 8, length - 8) | np.uint64(length) << np.uint64(56)
        return _word(text, start, length), rest
    state = np.uint64(seed) + np.uint64(length)
    for at in range(0, length, 8):
        state = _mix(state, _word(text, start + at, length - at))
    return state, _LONG


@inlined
def _home(first: np.uint64, second: np.uint64, seed: int) -> np.uint64:
    return _mix(_mix(np.uint64(seed), first), second)


@inlined
def _same(text: np.ndarray, start: int, kept: np.ndarray, kept_start: int, length: int) -> bool:
    difference = np.uint64(0)
    for at in range(0, length, 8):
        difference |= _word(text, start + at, length - at) ^ _word(
            kept, kept_start + at, length - at
        )
    return bool(difference == 0)


@compiled(Bytes, Ints, _Slots, types.uint8[::1], types.int64[::1], types.int64, types.int64)
def _count(
    text: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    kept: np.ndarray,
    kept_offsets: np.ndarray,
    size: int,
    seed: int,
) -> tuple[int, int]:
    """Counts strings until the table is too full. Gives how many, and the table's new size."""
    total, mask = len(offsets) - 1, np.uint64(len(slots) - 1)
    block = np.empty((_BLOCK, 4), np.uint64)
    for first in range(0, total, _BLOCK):
        if 8 * (size + _BLOCK) > 5 * len(slots):
            return first, size
        count = min(_BLOCK, total - first)
        for n in range(count):
            start = offsets[first + n]
            block[n, 0], block[n, 1] = _key(text, start, offsets[first + n + 1] - start, seed)
            block[n, 2] = _home(block[n, 0], block[n, 1], seed) & mask
        for n in range(count):  # Touching a block's slots first overlaps their cache misses.
            block[n, 3] = slots[block[n, 2], _COUNT]
        for n in range(count):
            start, at = offsets[first + n], block[n, 2]
            length = offsets[first + n + 1] - start
            while slots[at, _COUNT]:
                if slots[at, 0] == block[n, 0] and slots[at, 1] == block[n, 1]:
                    if length < _KEY_BYTES:
                        break
                    place = np.int64(slots[at, _PLACE])
                    if kept_offsets[place + 1] - kept_offsets[place] == length and _same(
                        text, start, kept, kept_offsets[place], length
                    ):
                        break
                at = (at + np.uint64(1)) & mask
            if not slots[at, _COUNT]:
                slots[at, 0], slots[at, 1], slots[at, _PLACE] = block[n, 0], block[n, 1], size
                end = kept_offsets[size]
                for byte in range(length):
                    kept[np.uint64(end + byte)] = text[np.uint64(start + byte)]
                size += 1
                kept_offsets[size] = end + length
            slots[at, _COUNT] += np.uint64(1)
    return total, size


@compiled(_Slots, _Slots, types.int64)
def _move(slots: np.ndarray, larger: np.ndarray, seed: int) -> None:
    mask = np.uint64(len(larger) - 1)
    for old in range(len(slots)):
        if slots[old, _COUNT]:
            at = _home(slots[old, 0], slots[old, 1], seed) & mask
            while larger[at, _COUNT]:
                at = (at + np.uint64(1)) & mask
            for word in range(4):
                larger[at, word] = slots[old, word]


@compiled(_Slots, types.int64[::1])
def _read_counts(slots: np.ndarray, counts: np.ndarray) -> None:
    for at in range(len(slots)):
        if slots[at, _COUNT]:
            counts[slots[at, _PLACE]] = slots[at, _COUNT]
