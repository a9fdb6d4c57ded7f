"""TFRecord files of tf.Examples, read without TensorFlow."""

import dataclasses
import os
import struct
from collections.abc import Iterator, Sequence

import google_crc32c
from google.protobuf import empty_pb2, message, unknown_fields

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.schema.json_values import as_json
from tft_sparse.storage import files
from tft_sparse.tables.batches import RejectedRow
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.formats.base import ByteRange, Reader, open_bytes, reading
from tft_sparse.tables.values import Rules

_HEADER = struct.Struct("<QI")


class FormatReader(Reader):
    name = "TFRecord"

    def rules(self) -> Rules:
        return Rules(epoch_numbers=True)

    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        schemas: dict[tuple[Column, ...], str] = {}
        unseen = {column.name for column in self.declared or ()}
        rows = 0
        for entry in entries:
            with reading(entry.path, self.name):
                for block in self.read(ByteRange.whole(entry), ()):
                    rows += len(block.rows) + len(block.unreadable)
                    found = columns_of(block.rows.schema) if hasattr(block.rows, "schema") else []
                    schemas.setdefault(tuple(map(_as_feature, found)), entry.path)
                    unseen -= {column.name for column in found}
                    if self.declared and not unseen:
                        return self._merge(schemas)
        self.rows = rows
        return sorted(self._merge(schemas), key=lambda column: column.name)

    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        path = piece.entry.path
        records: list[bytes] = []
        size = 0
        for number, record in _records(piece):
            if not records:
                first = number
            records.append(record)
            size += len(record)
            if len(records) == limits.BATCH_ROWS or size > limits.BATCH_BYTES // 2:
                yield from _decode(records, path, first)
                records, size = [], 0
        if records:
            yield from _decode(records, path, first)


def is_record_header(head: bytes) -> bool:
    return len(head) >= 12 and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


def _as_feature(column: Column) -> Column:
    kind = "STRING" if column.type == "BYTES" else column.type
    return dataclasses.replace(column, path=(column.name, None), type=kind, loose=True)


def _checksum(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _records(piece: ByteRange) -> Iterator[tuple[int, bytes]]:
    """The records that start within the piece, with their numbers."""
    position, number, whole = 0, 0, piece.is_whole
    with open_bytes(piece.entry.path) as stream:
        while (whole or position < piece.stop) and (header := stream.read(12)):
            number += 1
            if not is_record_header(header):
                raise ValueError(f"record {number} is damaged or cut short")
            length = _HEADER.unpack(header)[0]
            limits.check_row_size(length, piece.entry.path)
            if position < piece.start:
                stream.seek(length + 4, os.SEEK_CUR)
            else:
                record = stream.read(length)
                if stream.read(4) != _checksum(record).to_bytes(4, "little"):
                    raise ValueError(f"record {number} is damaged or cut short")
                yield number, record
            position += length + 16


def _decode(records: list[bytes], path: str, first: int) -> Iterator[SourceRows]:
    from tfx_bsl.coders import example_coder

    try:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(records[0]))
        if any(field.field_number != 1 for field in fields):  # The decoder would skip them.
            raise Error(
                f"{path}, row {first}: this is a tf.SequenceExample or some other message. "
                "Only tf.Examples can be read."
            )
        batch = example_coder.ExamplesToRecordBatchDecoder().DecodeBatch(records)
    except (RuntimeError, message.DecodeError):
        # A record is bad, or two disagree on a feature's type: halve until neither is so.
        if middle := len(records) // 2:
            yield from _decode(records[:middle], path, first)
            yield from _decode(records[middle:], path, first + middle)
        else:
            bad = RejectedRow(path, first, None, "is not a tf.Example", as_json(records[0]))
            yield SourceRows([], path, first.__add__, [bad])
    else:
        yield SourceRows(batch if batch.num_columns else [{}] * len(records), path, first.__add__)
