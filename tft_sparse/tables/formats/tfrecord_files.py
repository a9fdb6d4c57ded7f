"""TFRecord files of tf.Examples or tf.SequenceExamples, read without TensorFlow."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from google.protobuf import empty_pb2, message, unknown_fields

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.schema.json_values import as_json
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow, SourceRows, numbered_from
from tft_sparse.tables.formats import framing
from tft_sparse.tables.formats.base import Reader, reading, renumbered
from tft_sparse.tables.formats.streams import SAMPLE_BYTES, ByteRange
from tft_sparse.tables.values import Rules

_LISTS = "##SEQUENCE##"
"""TFX's name for the record of feature lists. A list keeps it only beside a context namesake."""
_CONTEXT_FIELD, _LISTS_FIELD = 1, 2


class FormatReader(Reader):
    name = "TFRecord"

    def rules(self) -> Rules:
        return Rules(epoch_numbers=True)

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        schemas: dict[tuple[Column, ...], str] = {}
        unseen = {column.name for column in self.declared or ()}
        rows = 0
        for piece in self._whole_files(entries):
            with reading(piece.path, self.name):
                for block in _blocks(piece):
                    rows += len(block.rows) + len(block.unreadable)
                    found = columns_of(block.rows.schema) if hasattr(block.rows, "schema") else []
                    found = sorted(map(_as_feature, found), key=lambda column: column.name)
                    schemas.setdefault(tuple(found), piece.path)
                    unseen -= {name for c in found for name in (c.name, _short(c).name)}
                    if (self.declared and not unseen) or self._has_enough(rows):
                        return self._columns(schemas)
        self.rows = rows
        return self._columns(schemas)

    def _columns(self, schemas: dict[tuple[Column, ...], str]) -> list[Column]:
        taken = {column.name for schema in schemas for column in schema}
        declared = {column.name for column in self.declared or ()}

        def named(column: Column) -> Column:
            short = _short(column)
            return column if short.name in taken or column.name in declared else short

        if self.declared is not None:  # Records may differ freely, so none shows a renaming.
            return list(dict.fromkeys(named(column) for schema in schemas for column in schema))
        merged = self._merge({tuple(map(named, schema)): file for schema, file in schemas.items()})
        return sorted(merged, key=lambda column: column.name)

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        if super().cut(entry, position, window) is None:
            return None
        found = framing.find_header(files.read_range(entry, position, position + window))
        return None if found is None else position + found

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        def earlier() -> int:
            return sum(1 for _ in _records(ByteRange(piece.entry, 0, piece.start)))

        lists = {column.name for column in columns if column.lists > 1}
        keeps_record = any(column.path[0] == _LISTS for column in columns)
        for block in renumbered(_blocks(piece), earlier):
            rows = block.rows
            if not isinstance(rows, pa.RecordBatch) or rows.schema.get_field_index(_LISTS) < 0:
                yield block
                continue
            arrays = dict(zip(rows.schema.names, rows.columns, strict=True))
            record = arrays[_LISTS] if keeps_record else arrays.pop(_LISTS)
            for field, array in zip(record.type, record.flatten(), strict=True):
                if field.name in lists or field.name not in arrays:
                    arrays[field.name] = array
            yield dataclasses.replace(block, rows=pa.record_batch(arrays) or [{}] * len(rows))


def _as_feature(column: Column) -> Column:
    path = (*column.path[:2], None, None) if column.path[0] == _LISTS else (column.name, None)
    kind = "STRING" if column.type == "BYTES" else column.type
    return dataclasses.replace(column, path=path, type=kind, loose=True)


def _short(column: Column) -> Column:
    return dataclasses.replace(column, path=column.path[1:]) if column.path[0] == _LISTS else column


def _blocks(piece: ByteRange) -> Iterator[SourceRows]:
    """The piece's rows, numbered from 1."""
    first = 1
    for records in _grouped(_records(piece), SAMPLE_BYTES if piece.is_sample else None):
        yield from _decode(records, piece.path, first)
        first += len(records)


def _grouped(records: Iterable[bytes], first_size: int | None) -> Iterator[list[bytes]]:
    group: list[bytes] = []
    size, most = 0, first_size or limits.BATCH_BYTES // 2
    for record in records:
        group.append(record)
        size += len(record)
        if len(group) == limits.BATCH_ROWS or size > most:
            yield group
            group, size, most = [], 0, limits.BATCH_BYTES // 2
    if group:
        yield group


def _records(piece: ByteRange) -> Iterator[bytes]:
    """A piece starts and stops at records, as `cut` found them."""
    position, whole = piece.start, piece.is_whole
    with piece.open() as stream:
        if position:
            stream.seek(position)
        while (whole or position < piece.stop) and (header := stream.read(framing.HEADER.size)):
            if not framing.is_record_header(header):
                raise ValueError(f"the record at byte {position} is damaged or cut short")
            length = framing.HEADER.unpack(header)[0]
            limits.check_row_size(length, piece.path)
            record = stream.read(length)
            if stream.read(4) != framing.checksum(record).to_bytes(4, "little"):
                raise ValueError(f"the record at byte {position} is damaged or cut short")
            yield record
            position += length + 16
    if not whole and position != piece.stop:
        raise Error(
            f"{piece.path} has records inside its records, so it cannot be divided among "
            "workers. Compress it, and one worker reads it whole."
        )


def _decode(records: list[bytes], path: str, first: int) -> Iterator[SourceRows]:
    from tfx_bsl.coders import sequence_example_coder

    try:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(records[0]))
        if any(field.field_number not in (_CONTEXT_FIELD, _LISTS_FIELD) for field in fields):
            # The decoder would skip those fields.
            raise Error(f"{path} holds other messages than tf.Examples or tf.SequenceExamples.")
        # An Example is a SequenceExample with no feature lists.
        decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(_LISTS)
        batch = decoder.DecodeBatch(records)
    except (RuntimeError, message.DecodeError):
        # A record is bad, or two disagree on a feature's type: halve until neither is so.
        if middle := len(records) // 2:
            yield from _decode(records[:middle], path, first)
            yield from _decode(records[middle:], path, first + middle)
        else:
            bad = RejectedRow(path, first, None, "is not a tf.Example", as_json(records[0]))
            yield SourceRows([], path, numbered_from(first), [bad])
    else:
        rows = batch if batch.num_columns else [{}] * len(records)
        yield SourceRows(rows, path, numbered_from(first))
