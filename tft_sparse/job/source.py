"""What the job's passes read: the inputs after their steps, in parts, and each row's split."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tft_sparse import tables
from tft_sparse.engines import progress
from tft_sparse.engines.passes import Engine
from tft_sparse.engines.spilling import Spilling
from tft_sparse.errors import Error
from tft_sparse.job.splits import SourceOptions, Splits
from tft_sparse.output.manifest import Manifest
from tft_sparse.tables.batches import FeatureRows
from tft_sparse.tables.display import shown_rows
from tft_sparse.tables.steps.examples import Examples
from tft_sparse.tables.steps.fitted import Fitted
from tft_sparse.tables.steps.opening import Opener
from tft_sparse.tables.steps.options import StepOptions
from tft_sparse.tables.steps.step import SPLIT, Counts
from tft_sparse.tables.table import Table

_PREVIEW_THREADS = 2


@dataclasses.dataclass(frozen=True)
class Part:
    place: int
    """In input order."""
    count: int
    """Of parts in the pass."""
    columns: list[str]
    piece: Any
    split: str | None = None
    """The split whose own input this is a part of."""


@dataclasses.dataclass(frozen=True)
class Source:
    table: Table
    splits: Splits
    workers: int = 1
    run: str = ""
    """The run's scratch folder, under which the launcher follows progress."""
    others: Mapping[str, Table] = dataclasses.field(default_factory=dict)
    """The splits' own inputs, which have the same features."""
    steps: dict[str, Any] | None = None
    """The manifest's record of the steps."""

    def prepare(self, columns: Sequence[str], engine: Engine) -> "Source":
        """Ready for passes that read no other features. Grouping and shuffling happen here."""

        def ready(table: Table, names: list[str]) -> Table:
            table = table.only(names or list(table.features)[:1])
            if isinstance(table, Examples):
                return table.staged(engine.for_whole_tables(), self.run)
            return table

        table = ready(self.table, [*columns, *_hashed(self.table, self.splits)])
        others = {}
        for split, other in self.others.items():
            with _naming(split):
                others[split] = ready(other, list(columns))
        return dataclasses.replace(self, table=table, others=others, workers=engine.workers)

    def parts(self, needed: Sequence[str], *, first_split_only: bool = False) -> Iterator[Part]:
        """With `first_split_only`, parts that can hold none of that split are left out."""
        planned = []
        for split in [None, *(() if first_split_only else self.others)]:
            table = self._input(split)
            wanted = {*needed, *(() if split else _hashed(self.table, self.splits))}
            # Even a pass that needs no values must count the rows.
            columns = [n for n in table.features if n in wanted] or table.checked[:1]
            planned += [(columns, piece, split) for piece in table.plan(columns, self.workers)]
        return (Part(place, len(planned), *each) for place, each in enumerate(planned))

    def spare_threads(self, part: Part) -> int:
        """How many cores would idle for each part, as when one file cannot be divided."""
        return min(self.workers // part.count, 4) - 1

    def chunks(self, part: Part, step: str, counts: Counts | None = None) -> Iterator[FeatureRows]:
        """The part's rows, for `by_split`. `counts` gains what `row_counts` needs."""
        chunks = self._read(part, Counts() if counts is None else counts)
        for chunk in _read_ahead(chunks) if self.spare_threads(part) > 0 else chunks:
            progress.advance(self.run, step, len(chunk.batch) + len(chunk.rejected))
            yield chunk

    def _read(self, part: Part, total: Counts) -> Iterator[FeatureRows]:
        table, counts = self._input(part.split), Counts()
        if isinstance(table, Examples):
            names = [*part.columns, *[SPLIT] * table.gives_splits]
            chunks = table.with_splits().read(part.piece, names, counts)
        else:
            chunks = table.read(part.piece, part.columns)
        for chunk in chunks:
            if not isinstance(table, Examples):
                counts.update(read=len(chunk.batch) + len(chunk.rejected))
            if part.split:
                place = pa.scalar([self.splits.names.index(part.split)], pa.large_list(pa.int64()))
                own = pa.repeat(place, len(chunk.batch))
                chunk = dataclasses.replace(chunk, batch=chunk.batch.append_column(SPLIT, own))
            yield chunk
        total.update(counts, **{f"read from {part.split}": counts["read"]})

    def places(self, batch: pa.RecordBatch) -> np.ndarray:
        """For each row of a chunk, the index of its split's name."""
        if SPLIT in batch.schema.names:
            return batch[SPLIT].flatten().to_numpy()
        if len(batch) and (columns := _hashed(self.table, self.splits)):
            return _hashed_places(self.splits, batch.select(columns))
        return np.zeros(len(batch), np.int64)

    def by_split(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.RecordBatch]]:
        places = self.places(batch)
        if SPLIT in batch.schema.names:
            batch = batch.drop_columns([SPLIT])
        for place, name in enumerate(self.splits.names):
            if (mask := places == place).any():
                yield name, batch if mask.all() else batch.filter(mask)

    def row_counts(self, counts: Counts, rejected: int) -> dict[str, int | None]:
        """The manifest's counts, from those of a whole pass and the bad rows that it gave."""
        for split in (None, *self.others):
            self._input(split).check_rows_read(counts[f"read from {split}"])
        steps = self.steps or {}
        made = {"groups": "group_by", "examples": "next"}
        late = rejected - counts["rejected"] if any(map(steps.get, made.values())) else 0
        return {
            "rows_read": counts["read"],
            "rows_rejected": rejected - late,
            "rows_filtered": counts["filtered"],
            **{name: counts[name] for name, option in made.items() if steps.get(option)},
            "examples_rejected": late,
        }

    def preview(self, n: int) -> list[dict[str, Any]]:
        """The first rows, as `tft-sparse head` prints them."""
        names = list(self.table.features)
        source = self.prepare(names, Spilling(_PREVIEW_THREADS))
        source = dataclasses.replace(source, workers=1)
        rows: list[dict[str, Any]] = []
        for chunk in (chunk for part in source.parts(names) for chunk in source.chunks(part, "")):
            batch = chunk.batch[: n - len(rows)]
            shown = shown_rows(batch.select(names), self.table.columns)
            for row, place in zip(shown, source.places(batch), strict=True):
                split = {"$split": self.splits.names[place]} if self.splits.names[1:] else {}
                rows.append(row | split)
            if len(rows) == n:
                break
        return rows

    def check_unchanged(self) -> None:
        for table in (self.table, *self.others.values()):
            table.check_unchanged()

    def _input(self, split: str | None) -> Table:
        return self.others[split] if split else self.table


@contextlib.contextmanager
def open_source(
    input: Any,
    read: tables.ReadOptions,
    options: SourceOptions,
    scratch: str,
    earlier: Manifest | None = None,
    exclude: Callable[[str], bool] | None = None,
) -> Iterator[Source]:
    """Settles the features. Of the steps, only --query runs here.

    Args:
        input: whatever `tables.open_table` takes.
        read: how to read it.
        options: the steps and splits.
        scratch: a folder that every worker can reach, and that the caller deletes.
        earlier: the output whose transform will be applied.
        exclude: tells from an absolute path whether a file is no part of an input.
    """
    steps, splits = StepOptions.of(options), options.splits
    fitted = Fitted(earlier.input_schema, earlier.steps or {}) if earlier else None
    has_default_key = len(splits.shares) > 1 and options.split_key is None
    shares = functools.partial(_hashed_places, splits) if has_default_key else None
    with contextlib.ExitStack() as cleanup:
        opener = Opener(_openable(input), read, steps, fitted, exclude, scratch, cleanup)
        table, record = opener.open(splits.own, shares)
        _hashed(table, splits)  # Refuses a key that is no feature.
        # A split's own input is read as --transform would read it.
        fitted = Fitted(table.describe(), record)
        read = dataclasses.replace(read, schema=read.schema if read.query else None)
        steps = dataclasses.replace(steps, split_by=None)
        others = {}
        for split, other in (options.split_input or {}).items():
            with _naming(split):
                opener = Opener(_openable(other), read, steps, fitted, exclude, scratch, cleanup)
                others[split], _ = opener.open((), None)
        if earlier and earlier.steps and "events" in earlier.steps:
            record.setdefault("events", earlier.steps["events"])
        yield Source(table, splits, run=scratch, others=others, steps=record or None)


def _openable(input: Any) -> Any:
    """Steps may open an input several times, so one that can be read only once is read here."""
    if isinstance(input, pa.RecordBatchReader):
        return input.read_all()
    if isinstance(input, Iterator):
        return list(input)
    return os.fspath(input) if isinstance(input, os.PathLike) else input


@contextlib.contextmanager
def _naming(split: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"The input of the split {split!r}: {error}") from None


def _hashed(table: Table, splits: Splits) -> list[str]:
    """The features whose hash gives a row's split, unless a step has given it."""
    is_given = isinstance(table, Examples) and table.gives_splits
    return [] if is_given else splits.columns(table.features)


def _hashed_places(splits: Splits, batch: pa.RecordBatch) -> np.ndarray:
    from tft_sparse.job.splitting import split_places  # It needs TensorFlow.

    return split_places(batch, batch.schema.names, splits.shares, bool(splits.key))


def _read_ahead(chunks: Iterator[FeatureRows]) -> Iterator[FeatureRows]:
    with concurrent.futures.ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(next, chunks, None)
        while (chunk := upcoming.result()) is not None:
            upcoming = reader.submit(next, chunks, None)
            yield chunk
