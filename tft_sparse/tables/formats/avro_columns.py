"""Decodes Avro's rows straight into Arrow columns, for the schemas that most files have.

A schema becomes a flat program with one step for each value. Running it over the rows sorts their
numbers and bytes by step, and each step's share is then one Arrow buffer.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types

from tft_sparse.upstream.compiled import Bytes, compiled, inlined

_LONG, _FIXED, _TEXT, _OPTIONAL, _ARRAY, _ARRAY_END = range(6)
_FIXED_TYPES = {"boolean": pa.uint8(), "float": pa.float32(), "double": pa.float64()}
_TIMES = {
    "timestamp-millis": pa.timestamp("ms", "UTC"),
    "timestamp-micros": pa.timestamp("us", "UTC"),
    "local-timestamp-millis": pa.timestamp("ms"),
    "local-timestamp-micros": pa.timestamp("us"),
    "time-millis": pa.time32("ms"),
    "time-micros": pa.time64("us"),
    "date": pa.date32(),
}
_Shares = list[tuple[np.ndarray, np.ndarray]]
"""For each step, the numbers and the bytes that it read."""
_Build = Callable[[_Shares], pa.Array]


class Unsupported(Exception):
    """The schema has a decimal, a union of several types or the like, which fastavro decodes."""


class Decoder:
    def __init__(self, schema: Any, named: dict[str, Any]) -> None:
        """Takes what `fastavro.parse_schema` gives and fills in."""
        self._named = named
        self._steps: list[list[int]] = []
        """Each has an operation, its argument, and the step that it may jump to."""
        self._fields = {field["name"]: self._add(field["type"]) for field in schema["fields"]}

    def decode(self, content: bytes, rows: int, fields: Collection[str]) -> pa.RecordBatch:
        program, data = np.array(self._steps, np.int64), np.frombuffer(content, np.uint8)
        # The first run only measures each step's share.
        sizes = np.zeros((len(program), 2), np.int64)
        if _run(program, data, rows, sizes, np.empty(0, np.int64), np.empty(0, np.uint8)) != len(
            data
        ):
            raise ValueError("a block is damaged")
        padded = (sizes + 7) // 8 * 8  # Arrow's buffers are aligned.
        starts = np.cumsum(padded, axis=0) - padded
        numbers = np.empty(padded[:, 0].sum() + 1, np.int64)
        raw = np.empty(padded[:, 1].sum(), np.uint8)
        _run(program, data, rows, ends := starts.copy(), numbers, raw)
        shares = [(numbers[a:c], raw[b:d]) for a, b, c, d in np.hstack([starts, ends]).tolist()]
        batch = pa.record_batch({name: self._fields[name](shares) for name in fields})
        batch.validate(full=True)
        return batch

    def _step(self, operation: int, argument: int = 0, jump: int = 0) -> int:
        self._steps.append([operation, argument, jump])
        return len(self._steps) - 1

    def _add(self, schema: Any) -> _Build:
        """Adds the steps for a type, and gives the function that makes its array."""
        if isinstance(schema, list):
            return self._add_optional(schema)
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind, note = schema["type"], schema.get("logicalType")
        if kind == "record" and schema["fields"]:
            fields = {field["name"]: self._add(field["type"]) for field in schema["fields"]}
            return lambda shares: pa.StructArray.from_arrays(
                [build(shares) for build in fields.values()], list(fields)
            )
        if kind == "map":
            pair = [{"name": "key", "type": "string"}, {"name": "value", "type": schema["values"]}]
            return self._add_array({"type": "record", "fields": pair})
        if kind == "array":
            return self._add_array(schema["items"])
        if kind in ("int", "long", "enum"):
            step = self._step(_LONG)
            if kind == "enum":
                return lambda shares: pa.array(schema["symbols"]).take(shares[step][0])
            own = _TIMES.get(note, pa.int64())
            return lambda shares: pa.array(shares[step][0]).cast(f"int{own.bit_width}").view(own)
        if kind in _FIXED_TYPES:
            step = self._step(_FIXED, _FIXED_TYPES[kind].byte_width)
            return lambda shares: _fixed(kind, shares[step][1])
        if kind in ("string", "bytes") and note not in ("decimal", "uuid"):
            step = self._step(_TEXT)
            return lambda shares: _texts(kind, *shares[step])
        raise Unsupported

    def _add_optional(self, branches: list[Any]) -> _Build:
        if len(branches) != 2 or "null" not in branches:
            raise Unsupported
        step = self._step(_OPTIONAL, null := branches.index("null"))
        values = self._add(branches[1 - null])
        self._steps[step][2] = len(self._steps)

        def build(shares: _Shares) -> pa.Array:
            present = shares[step][0]
            if present.all():
                return values(shares)
            return values(shares).take(pa.array(np.cumsum(present) - 1, mask=present == 0))

        return build

    def _add_array(self, item: Any) -> _Build:
        start = self._step(_ARRAY)
        items = self._add(item)
        self._steps[start][2] = end = self._step(_ARRAY_END, jump=start + 1)
        return lambda shares: pa.LargeListArray.from_arrays(_offsets(shares[end][0]), items(shares))


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def _fixed(kind: str, raw: np.ndarray) -> pa.Array:
    return pa.array(
        raw != 0 if kind == "boolean" else raw.view("<f4" if kind == "float" else "<f8")
    )


def _texts(kind: str, lengths: np.ndarray, raw: np.ndarray) -> pa.Array:
    own = pa.large_string() if kind == "string" else pa.large_binary()
    buffers = [None, pa.py_buffer(_offsets(lengths)), pa.py_buffer(raw)]
    return pa.Array.from_buffers(own, len(lengths), buffers)


@inlined
def _long(data: Any, at: int) -> tuple[int, int]:
    """A zigzag varint and the position after it, which is past the end if it is cut short."""
    value = shift = 0
    while at < len(data) and shift < 64:
        byte: Any = np.int64(data[at])
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return ((value >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(value & 1), at
    return 0, len(data) + 1


@compiled(
    types.int64[:, ::1], Bytes, types.int64, types.int64[:, ::1], types.int64[::1], types.uint8[::1]
)
def _run(program: Any, data: Any, rows: int, places: Any, numbers: Any, raw: Any) -> int:
    """Moves each step's places past what it reads, writing there unless `numbers` is empty.

    Gives the position after the rows, or -1 if they make no sense.
    """
    at, writes = 0, len(numbers) > 0
    left, total = np.zeros(len(program), np.int64), np.zeros(len(program), np.int64)
    for _ in range(rows):
        step = 0
        while step < len(program):
            operation, following = program[step, 0], step + 1
            number, size, has_number = 0, 0, True
            if operation == _FIXED:
                size, has_number = program[step, 1], False
            elif operation == _ARRAY:
                following, has_number = program[step, 2], False
            elif operation == _ARRAY_END:
                if not left[step]:  # Items come in runs, each after its count, and then a zero.
                    count, at = _long(data, at)
                    if count < 0:
                        at = _long(data, at)[1]
                    left[step] = abs(count)
                    total[step] += abs(count)
                if left[step]:
                    left[step] -= 1
                    following, has_number = program[step, 2], False
                else:
                    number, total[step] = total[step], 0
            else:
                number, at = _long(data, at)
                if operation == _TEXT:
                    size = number
                elif operation == _OPTIONAL:
                    if number < 0 or number > 1:
                        return -1
                    number = int(number != program[step, 1])
                    following = step + 1 if number else program[step, 2]
            if size < 0 or size > len(data) - at:
                return -1
            if writes:
                if has_number:
                    numbers[places[step, 0]] = number
                for offset in range(size):
                    raw[places[step, 1] + offset] = data[at + offset]
            places[step, 0] += has_number
            places[step, 1] += size
            at, step = at + size, following
    return at
