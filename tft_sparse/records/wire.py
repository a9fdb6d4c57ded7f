"""The bytes of tf.Examples and of TFRecord frames, a whole batch at a time.

These loops are compiled by Numba and free the GIL. Libraries do the same work one record a call,
at several times the cost, and write an Example's keys in an order that changes from run to run.

A frame is: the record's length (8 bytes), that length's checksum (4), the record, its checksum (4).
An Example nests as: features { entry { key, feature { list of one kind { values } } } }.
"""

import numpy as np
import pyarrow as pa
from numba import types

from tft_sparse.schema.arrow_compat import string_buffers
from tft_sparse.upstream.compiled import Bytes, Ints, compiled, inlined

BYTES, FLOATS, INTS = 1, 2, 3
"""The kinds of list, by their field numbers in `tf.train.Feature`."""
HEADER_BYTES, FRAME_BYTES = 12, 16

_FIELD_1, _FIELD_2 = 0x0A, 0x12
_NO_INTS, _NO_BYTES = np.zeros(0, np.int64), np.zeros(0, np.uint8)


def buffers(lists: pa.LargeListArray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """One key's lists as the loops take them: their kind, row splits, numbers and content.

    The numbers are the integers themselves, or where each string starts and the last one ends. The
    content is the bytes of the floats or strings.
    """
    splits, values = lists.offsets.to_numpy(), lists.values
    if isinstance(values, pa.Int64Array):
        return INTS, splits, values.to_numpy(), _NO_BYTES
    if isinstance(values, pa.FloatArray):
        return FLOATS, splits, _NO_INTS, values.to_numpy().view(np.uint8)
    return BYTES, splits, *string_buffers(values)


def _crc_tables() -> np.ndarray:
    """For CRC-32C, eight bytes at a step."""
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint32(0x82F63B78)
    tables = [table]
    for _ in range(7):
        tables.append((tables[-1] >> 8) ^ table[tables[-1] & 0xFF])
    return np.stack(tables)


_CRC = _crc_tables()


@inlined
def _checksum(content: np.ndarray) -> int:
    crc, whole = np.uint64(0xFFFFFFFF), len(content) & ~7
    for step in range(whole >> 3):
        word = np.uint64(0)
        for place in range(8):
            word |= np.uint64(content[step * 8 + place]) << np.uint64(8 * place)
        word, crc = word ^ crc, np.uint64(0)
        for place in range(8):
            crc ^= _CRC[7 - place, (word >> np.uint64(8 * place)) & np.uint64(0xFF)]
    for byte in content[whole:]:
        crc = (crc >> np.uint64(8)) ^ _CRC[0, (crc ^ byte) & np.uint64(0xFF)]
    plain = int(np.int64(crc)) ^ 0xFFFFFFFF
    return ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF


@inlined
def _varint_bytes(number: int) -> int:
    if number < 0:
        return 10
    count = 1
    for shift in range(7, 63, 7):
        count += number >> shift > 0
    return count


@inlined
def _field_bytes(length: int) -> int:
    return 1 + _varint_bytes(length) + length


@inlined
def _put_varint(out: np.ndarray, at: int, number: int) -> int:
    rest = np.uint64(number)
    while rest > np.uint64(0x7F):
        out[np.uint64(at)] = rest | np.uint64(0x80)
        rest, at = rest >> np.uint64(7), at + 1
    out[np.uint64(at)] = rest
    return at + 1


@inlined
def _put_field(out: np.ndarray, at: int, tag: int, length: int) -> int:
    out[np.uint64(at)] = tag
    return _put_varint(out, at + 1, length)


@inlined
def _put_bytes(out: np.ndarray, at: int, source: np.ndarray, start: int, stop: int) -> int:
    for offset in range(stop - start):
        out[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + stop - start


@inlined
def _put_fixed(out: np.ndarray, at: int, number: int, width: int) -> None:
    for place in range(width):
        out[at + place] = number >> 8 * place


@inlined
def little_endian(content: np.ndarray, at: int, width: int) -> int:
    number = 0
    for place in range(width):
        number |= int(np.int64(content[np.uint64(at + place)])) << 8 * place
    return number


@inlined
def _nested_bytes(kind: int, key_bytes: int, payload: int) -> tuple[int, int, int]:
    """The lengths of a list, its feature and its entry. Numbers are packed into one field."""
    in_list = _field_bytes(payload) if payload and kind != BYTES else payload
    in_feature = _field_bytes(in_list)
    return in_list, in_feature, _field_bytes(key_bytes) + _field_bytes(in_feature)


@compiled(types.int64, types.int64, Ints, Ints, types.int64[::1])
def measure(
    kind: int, key_bytes: int, splits: np.ndarray, numbers: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """The bytes of each row's values under one key. Adds those of its whole entry to `totals`."""
    payloads = np.empty(len(totals), np.int64)
    for row in range(len(totals)):
        start, stop, payload = splits[row], splits[row + 1], 0
        if kind == FLOATS:
            payload = 4 * (stop - start)
        elif kind == INTS:
            for at in range(start, stop):
                payload += _varint_bytes(numbers[np.uint64(at)])
        else:
            for at in range(start, stop):
                payload += _field_bytes(numbers[at + 1] - numbers[at])
        payloads[row] = payload
        totals[row] += _field_bytes(_nested_bytes(kind, key_bytes, payload)[2])
    return payloads


@compiled(Ints)
def lay_out(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for records with entries of these total sizes; where entries go; where frames end."""
    ends, cursors, end = np.empty(len(totals), np.int64), np.empty(len(totals), np.int64), 0
    for row in range(len(totals)):
        end += _field_bytes(totals[row]) + FRAME_BYTES
        ends[row] = end
    out = np.empty(end, np.uint8)
    for row in range(len(totals)):
        start = ends[row - 1] if row else 0
        cursors[row] = _put_field(out, start + HEADER_BYTES, _FIELD_1, totals[row])
    return out, cursors, ends


@compiled(types.int64, Bytes, Ints, Ints, Bytes, Ints, types.uint8[::1], types.int64[::1])
def fill(
    kind: int,
    key: np.ndarray,
    splits: np.ndarray,
    numbers: np.ndarray,
    content: np.ndarray,
    payloads: np.ndarray,
    out: np.ndarray,
    cursors: np.ndarray,
) -> None:
    """Writes one key's entry in every record."""
    for row in range(len(cursors)):
        start, stop, payload = splits[row], splits[row + 1], payloads[row]
        in_list, in_feature, in_entry = _nested_bytes(kind, len(key), payload)
        at = _put_field(out, cursors[row], _FIELD_1, in_entry)
        at = _put_bytes(out, _put_field(out, at, _FIELD_1, len(key)), key, 0, len(key))
        at = _put_field(out, _put_field(out, at, _FIELD_2, in_feature), kind << 3 | 2, in_list)
        if payload and kind != BYTES:
            at = _put_field(out, at, _FIELD_1, payload)
        if kind == FLOATS:
            at = _put_bytes(out, at, content, 4 * start, 4 * stop)
        elif kind == INTS:
            for place in range(start, stop):
                at = _put_varint(out, at, numbers[np.uint64(place)])
        else:
            for place in range(start, stop):
                at = _put_field(out, at, _FIELD_1, numbers[place + 1] - numbers[place])
                at = _put_bytes(out, at, content, numbers[place], numbers[place + 1])
        cursors[row] = at


@compiled(types.uint8[::1], Ints)
def seal(out: np.ndarray, ends: np.ndarray) -> None:
    """Writes the frame around each record."""
    start = 0
    for end in ends:
        _put_fixed(out, start, end - start - FRAME_BYTES, 8)
        _put_fixed(out, start + 8, _checksum(out[start : start + 8]), 4)
        _put_fixed(out, end - 4, _checksum(out[start + HEADER_BYTES : end - 4]), 4)
        start = end


@compiled(Bytes)
def frame_ends(content: np.ndarray) -> tuple[np.ndarray, bool]:
    """Where the whole frames end, and whether a wrong checksum is what stopped the search."""
    ends, count, start = np.empty(len(content) // FRAME_BYTES, np.int64), 0, 0
    while start + FRAME_BYTES <= len(content):
        length = little_endian(content, start, 8)
        if length < 0 or _checksum(content[start : start + 8]) != little_endian(
            content, start + 8, 4
        ):
            return ends[:count], True
        if length > len(content) - start - FRAME_BYTES:
            break
        end = start + length + FRAME_BYTES
        if _checksum(content[start + HEADER_BYTES : end - 4]) != little_endian(content, end - 4, 4):
            return ends[:count], True
        ends[count], count, start = end, count + 1, end
    return ends[:count], False
