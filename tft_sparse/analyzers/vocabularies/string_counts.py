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

from tft_sparse.schema.arrow_compat import string_buffers
from tft_sparse.upstream.compiled import Bytes, Ints, compiled, inlined, prefetch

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
    def __init__(self, expected: int = 0) -> None:
        """With room for that many distinct strings from the start."""
        slots = 1 << ((expected + 2 * _BLOCK) * 8 // 5).bit_length()
        self._slots = _empty_slots(slots)
        self._text, self._offsets = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._size = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + int(self._offsets[self._size]) + 8 * self._size

    def add(self, strings: pa.LargeBinaryArray) -> None:
        if not len(strings):
            return
        text, offsets = _padded(strings)
        self._text = _with_room(self._text, self._offsets[self._size], len(text))
        self._offsets = _with_room(self._offsets, self._size + 1, len(strings))
        while True:
            table = self._slots, self._text, self._offsets, self._size
            counted, self._size = _count(text, offsets, *table, _SEED)
            if len(offsets := offsets[counted:]) == 1:
                return
            larger = _empty_slots(2 * len(self._slots))
            _move(self._slots, larger, _SEED)
            self._slots = larger

    def look_up(
        self, strings: pa.LargeBinaryArray, numbers: np.ndarray, default: int, found: np.ndarray
    ) -> None:
        """Fills `found` with the one of `numbers` at each string's place in order of arrival."""
        if len(strings):
            table = self._slots, self._text, self._offsets
            _look_up(*_padded(strings), *table, _SEED, numbers, default, found)

    def table(self) -> pa.Table:
        """The distinct strings as `token`, and each one's `count`."""
        counts = np.empty(self._size, np.int64)
        _read_counts(self._slots, counts)
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        tokens = pa.Array.from_buffers(pa.large_binary(), self._size, buffers)
        return pa.table({"token": tokens, "count": counts})


def _empty_slots(count: int) -> np.ndarray:
    """Aligned, so that none lies across two cache lines."""
    words = np.zeros(4 * count + 8, np.uint64)
    return words[-words.ctypes.data // 8 % 8 :][: 4 * count].reshape(count, 4)


def _padded(strings: pa.LargeBinaryArray) -> tuple[np.ndarray, np.ndarray]:
    """Their bytes and offsets. Keys are read a word at a time, which can reach past the end."""
    offsets, content = string_buffers(strings)
    text = np.empty(offsets[-1] - offsets[0] + _KEY_BYTES, np.uint8)
    text[:-_KEY_BYTES] = content[offsets[0] : offsets[-1]]
    return text, offsets - offsets[0] if offsets[0] else offsets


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


@inlined
def _hash_block(
    text: np.ndarray, offsets: np.ndarray, slots: np.ndarray, seed: int, block: np.ndarray
) -> int:
    """Puts the first strings' keys and home slots in `block`, and gives how many."""
    count, mask = min(_BLOCK, len(offsets) - 1), np.uint64(len(slots) - 1)
    for n in range(count):
        block[n, 0], block[n, 1] = _key(text, offsets[n], offsets[n + 1] - offsets[n], seed)
        block[n, 2] = _home(block[n, 0], block[n, 1], seed) & mask
        prefetch(slots, 4 * np.int64(block[n, 2]))  # So that a block's cache misses overlap.
    return count


@inlined
def _slot_of(
    text: np.ndarray,
    start: int,
    length: int,
    block: np.ndarray,
    n: int,
    slots: np.ndarray,
    kept: np.ndarray,
    kept_offsets: np.ndarray,
) -> np.uint64:
    """The slot that holds the block's nth string, or else the empty one that would."""
    at = block[n, 2]
    while slots[at, _COUNT]:
        if slots[at, 0] == block[n, 0] and slots[at, 1] == block[n, 1]:
            if length < _KEY_BYTES:
                break
            place = np.int64(slots[at, _PLACE])
            if kept_offsets[place + 1] - kept_offsets[place] == length and _same(
                text, start, kept, kept_offsets[place], length
            ):
                break
        at = (at + np.uint64(1)) & np.uint64(len(slots) - 1)
    return at


@compiled(Bytes, Ints, _Slots, Bytes, Ints, types.int64, Ints, types.int64, types.int64[::1])
def _look_up(
    text: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    kept: np.ndarray,
    kept_offsets: np.ndarray,
    seed: int,
    numbers: np.ndarray,
    default: int,
    found: np.ndarray,
) -> None:
    block = np.empty((_BLOCK, 3), np.uint64)
    for first in range(0, len(found), _BLOCK):
        count = _hash_block(text, offsets[first:], slots, seed, block)
        for n in range(count):
            start, stop = offsets[first + n], offsets[first + n + 1]
            at = _slot_of(text, start, stop - start, block, n, slots, kept, kept_offsets)
            found[first + n] = np.int64(slots[at, _PLACE]) if slots[at, _COUNT] else -1
        for n in range(first, first + count):
            found[n] = default if found[n] < 0 else numbers[found[n]]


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
    total, block = len(offsets) - 1, np.empty((_BLOCK, 3), np.uint64)
    for first in range(0, total, _BLOCK):
        if 8 * (size + _BLOCK) > 5 * len(slots):
            return first, size
        for n in range(_hash_block(text, offsets[first:], slots, seed, block)):
            start = offsets[first + n]
            length = offsets[first + n + 1] - start
            at = _slot_of(text, start, length, block, n, slots, kept, kept_offsets)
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
