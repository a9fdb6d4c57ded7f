"""ORC files, whose stripes are read as Arrow's batches are."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.orc

from tft_sparse.tables.formats import arrow_files
from tft_sparse.tables.formats.streams import ByteRange


class FormatReader(arrow_files.FormatReader):
    name = "ORC"

    @contextlib.contextmanager
    def _open(self, piece: ByteRange) -> Iterator[arrow_files.BatchFile]:
        with piece.open_stored(in_order=False) as stream:
            file = pyarrow.orc.ORCFile(stream)
            schema = file.schema

            def stripes(numbers: range, fields: list[str]) -> Iterator[pa.RecordBatch]:
                # ORC takes a dot in a name for a path.
                chosen = None if any("." in field for field in fields) else fields
                return (file.read_stripe(number, chosen) for number in numbers)

            yield arrow_files.BatchFile(schema, file.nstripes, stripes)
