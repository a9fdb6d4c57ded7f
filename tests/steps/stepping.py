"""Reads an input through its steps as the job does, but without TensorFlow's passes."""

import dataclasses
import tempfile

import pyarrow.parquet as pq

from tft_sparse.engines.spilling import Spilling
from tft_sparse.job.source import open_source
from tft_sparse.job.splits import SourceOptions
from tft_sparse.schema.json_values import as_json
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.steps.step import Counts

EVENTS = [
    {"user": "u1", "item": "a", "ts": 1},
    {"user": "u1", "item": "c", "ts": 3},
    {"user": "u2", "item": "d", "ts": 5},
    {"user": "u1", "item": "b", "ts": 2},
]
BY_USER = {"group_by": "user", "order_by": "ts"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(SourceOptions, ReadOptions):
    allow_empty: bool = False


@dataclasses.dataclass
class Result:
    splits: dict
    rejected: list
    counts: dict
    input_schema: dict
    steps: dict

    @property
    def rows(self):
        (rows,) = self.splits.values()
        return rows

    def column(self, name, split=None):
        return [row[name] for row in (self.splits[split] if split else self.rows)]


def stepped(input, *, reads=None, workers=2, earlier=None, **options):
    """`reads` are the features that a function would read, and `earlier` is another `Result`."""
    given = Options(**options)
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_source(input, ReadOptions.of(given), given, scratch, earlier) as source,
    ):
        names = reads or list(source.table.features)
        source = source.prepare(names, Spilling(workers))
        splits, rejected, counts = {name: [] for name in source.splits.names}, [], Counts()
        for part in source.parts(names):
            for chunk in source.chunks(part, "reading", counts):
                rejected += chunk.rejected
                for split, batch in source.by_split(chunk.batch):
                    splits[split] += as_json(batch.to_pylist())
        row_counts = source.row_counts(counts, len(rejected))
        return Result(splits, rejected, row_counts, source.table.describe(), source.steps)


def in_files(folder, table, count):
    folder.mkdir()
    size = -(-len(table) // count)
    for number in range(count):
        pq.write_table(table[number * size :][:size], folder / f"{number:02}.parquet")
    return folder
