"""Random tables with NULLs and extreme values, and their features by plain Python."""

import dataclasses
import datetime
import math
import random
import struct

UTC = datetime.UTC
VALUES = {
    "int": [0, 1, -1, 7, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63)],
    "float": [0.0, -2.5, 0.1, 5.0, 1e-30, 2.0**24 - 1, math.inf],
    "double": [0.0, 0.1, 20000003.0, 1700000000.25, -1e300, 2.0**53],
    "bool": [True, False],
    "text": ["", "a", " a", "nan", "NULL", "01234", "1.0", 'a,"b"', "two\nlines", "é😀", "[]"],
    "bytes": [b"", b"view", b"a b", "é".encode()],
    "date": [datetime.date(1970, 1, 1), datetime.date(1900, 2, 28), datetime.date(2200, 12, 31)],
    "time": [
        datetime.datetime(1970, 1, 1, tzinfo=UTC),
        datetime.datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        datetime.datetime(2024, 3, 31, 1, 30, 0, 1, UTC),
    ],
}
FILLS = {
    "int": -7,
    "float": 1.5,
    "double": 0.25,
    "bool": True,
    "text": "none",
    "date": 3,
    "time": 3,
}
PLACEHOLDERS = {"float": math.nan, "double": math.nan, "text": "", "bytes": b""}


@dataclasses.dataclass
class Field:
    name: str
    type: str
    mode: str
    children: list["Field"] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Leaf:
    """A column as `preprocessing_fn` sees it."""

    fields: list[Field]
    fill: object = None

    @property
    def name(self):
        return ".".join(field.name for field in self.fields)

    @property
    def type(self):
        return self.fields[-1].type

    @property
    def lists(self):
        return sum(field.mode == "REPEATED" for field in self.fields)

    @property
    def is_required(self):
        return all(field.mode == "REQUIRED" for field in self.fields)

    def of(self, row):
        """The row's values as lists; a scalar is a list of one, or of none."""
        found = self._below(row, self.fields)
        return found if self.lists else [] if found is None else [found]

    def _below(self, value, fields):
        if not fields:
            if value is None:
                value = self.fill
            if value is None and self.lists:
                value = PLACEHOLDERS[self.type]
            return None if value is None else _as_feature(value, self.type)
        field, *rest = fields
        value = value and value[field.name]
        if field.mode == "REPEATED":
            return [self._below(item, rest) for item in value or ()]
        return self._below(value, rest)


def _as_feature(value, type):
    if isinstance(value, datetime.datetime):
        return (value - VALUES["time"][0]) // datetime.timedelta(microseconds=1)
    if isinstance(value, datetime.date):
        return (value - VALUES["date"][0]).days
    if type == "float":
        return struct.unpack("f", struct.pack("f", value))[0]
    return value.encode() if type == "text" else int(value) if type == "bool" else value


class Table:
    def __init__(self, seed, nested):
        self._random = random.Random(seed)
        types = self._random.sample(list(VALUES), len(VALUES))
        self.fields = [Field("tags", "text", "REPEATED"), *self._fields(types)]
        for name, mode in {"user": "NULLABLE", "events": "REPEATED"}.items() if nested else ():
            children = self._fields(self._random.sample(types, 3))
            inner = Field("hits", "record", "REPEATED", self._fields(self._random.sample(types, 2)))
            self.fields.append(Field(name, "record", mode, [*children, inner]))
        self.leaves = list(self._leaves(self.fields, []))
        # The first row has every extreme type's large value, so that any reader learns the types.
        self.rows = [self._record(self.fields, full=number == 0) for number in range(24)]

    def _fields(self, types):
        modes = ["NULLABLE", "NULLABLE", "REQUIRED", "REPEATED"]
        return [Field(f"{type}_", type, self._random.choice(modes)) for type in types]

    def _leaves(self, fields, above):
        for field in fields:
            if field.children:
                yield from self._leaves(field.children, [*above, field])
                continue
            leaf = Leaf([*above, field])
            must = leaf.lists and field.type not in PLACEHOLDERS
            if must or (not leaf.is_required and self._random.random() < 0.4):
                leaf.fill = FILLS.get(field.type)
            yield leaf

    def _record(self, fields, full):
        return {field.name: self._value(field, full) for field in fields}

    def _value(self, field, full):
        def item(may_be_null):
            if may_be_null and not full and self._random.random() < 0.25:
                return None
            if field.children:
                return self._record(field.children, full)
            return (
                20000003.0
                if full and field.type == "double"
                else self._random.choice(VALUES[field.type])
            )

        if field.mode != "REPEATED":
            return item(field.mode == "NULLABLE")
        length = 2 if full else self._random.choice([None, 0, 1, 2, 4])
        return None if length is None else [item(not field.children) for _ in range(length)]
