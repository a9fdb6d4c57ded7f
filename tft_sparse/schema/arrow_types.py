"""Arrow schemas as columns."""

import functools
from collections.abc import Iterator

import pyarrow as pa

from tft_sparse.schema import limits
from tft_sparse.schema.columns import UNKNOWN, Column, Path

_EXTENSIONS = {
    "arrow.json": "JSON",
    "google:sqlType:json": "JSON",
    "google:sqlType:geography": "GEOGRAPHY",
}
_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_SCALARS = {
    "INT64": (pa.types.is_integer, pa.types.is_duration),
    "FLOAT64": (pa.types.is_floating,),
    "STRING": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "BOOL": (pa.types.is_boolean,),
    "DATE": (pa.types.is_date,),
    "TIME": (pa.types.is_time,),
    "INTERVAL": (pa.types.is_interval,),
    UNKNOWN: (pa.types.is_null,),
}


def columns_of(schema: pa.Schema) -> list[Column]:
    return [column for field in schema for column in _leaves(field, (field.name,), True, False)]


def _leaves(field: pa.Field, path: Path, required: bool, in_map: bool) -> Iterator[Column]:
    limits.check_nesting(path)
    kind = field.type
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if isinstance(kind, pa.BaseExtensionType):
        extension, kind = kind.extension_name, kind.storage_type
    required = required and not field.nullable
    if isinstance(kind, pa.MapType):
        yield from _leaves(kind.key_field, (*path, None, "key"), False, True)
        yield from _leaves(kind.item_field, (*path, None, "value"), False, True)
    elif isinstance(kind, _LISTS):
        yield from _leaves(kind.value_field, (*path, None), False, in_map)
    elif isinstance(kind, pa.StructType):
        for child in kind:
            yield from _leaves(child, (*path, child.name), required, in_map)
    else:
        yield Column(
            path,
            _EXTENSIONS.get(extension) or type_of(kind),
            required,
            in_map=in_map,
            chosen="float32" if kind in (pa.float16(), pa.float32()) else None,
            nanoseconds=isinstance(kind, pa.TimestampType) and kind.unit == "ns",
        )


@functools.lru_cache(256)
def type_of(kind: pa.DataType) -> str:
    """The column type for an Arrow scalar type."""
    if isinstance(kind, pa.DictionaryType):
        return type_of(kind.value_type)
    if isinstance(kind, pa.TimestampType):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    if pa.types.is_decimal(kind):
        return "NUMERIC" if kind.scale > 0 else "INT64"
    for name, tests in _SCALARS.items():
        if any(test(kind) for test in tests):
            return name
    return "BYTES"
