"""What every input has in common: its features, and reading them in even batches."""

import abc
import copy
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import columns as column_lists, limits, schema_files
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.schema.columns import UNKNOWN, Column
from tft_sparse.schema.features import Feature
from tft_sparse.tables import values
from tft_sparse.tables.batches import FeatureRows, RejectedRow
from tft_sparse.tables.conversion import Converter, SourceRows
from tft_sparse.tables.options import ReadOptions

_SMALLEST_PART = 1 << 20


class Table(abc.ABC):
    """An opened input. It can be pickled, and read from several threads at once."""

    files: list[str]
    rows: int | None = None
    """The number of rows, where that is cheap to know."""

    def __init__(
        self, columns: Sequence[Column], options: ReadOptions, rules: values.Rules
    ) -> None:
        self.columns = column_lists.by_name(column_lists.select(columns, options.columns))
        if not self.columns:
            raise Error("The input has no columns. If it is empty, name them with --schema.")
        for name, fill in (options.fill or {}).items():
            if name not in self.columns:
                raise column_lists.no_such_column(name, list(self.columns), "--fill: the input")
            text = fill.decode(errors="surrogateescape") if isinstance(fill, bytes) else str(fill)
            self.columns[name] = dataclasses.replace(self.columns[name], fill=text)
            values.fill_value(self.columns[name])
        self.features: dict[str, Feature] = {n: c.feature for n, c in self.columns.items()}
        self.files = []
        self._checked = list(self.columns)
        self._rules = dataclasses.replace(rules, date_order=options.date_order or rules.date_order)
        self._max_bad_rows = options.max_bad_rows

    def describe(self) -> dict[str, Any]:
        """All that is needed to read new data to the same features; see docs/inputs.md."""
        return {
            "features": {name: column.describe() for name, column in self.columns.items()},
            "base64": self._rules.base64,
            "date_order": self._rules.date_order,
        }

    def only(self, names: Iterable[str]) -> Self:
        """The same table, in which only these columns can make a row bad."""
        narrowed = copy.copy(self)
        vars(narrowed).update(_checked=list(names))
        return narrowed

    @abc.abstractmethod
    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        """Divides one pass over these features into parts: at least one, in input order."""

    def read(self, part: Any, names: Sequence[str]) -> Iterator[FeatureRows]:
        """The part's rows, with these features."""
        for name in names:
            if name not in self.columns:
                raise column_lists.no_such_column(name, list(self.columns))
        return _even(self._chunks(part, list(names)))

    def check_unchanged(self) -> None:  # noqa: B027
        """Raises if the input is no longer what was opened."""

    def check_rows_read(self, count: int) -> None:  # noqa: B027
        """Raises if a pass over the whole table should have given another number of rows."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def _blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        """The part's source rows, holding at least these columns."""

    def _needed(self, names: Sequence[str]) -> list[Column]:
        # Every pass must set aside the same rows, whichever column is at fault.
        checked = self._checked if self._max_bad_rows else ()
        return [self.columns[name] for name in dict.fromkeys([*checked, *names])]

    def _chunks(self, part: Any, names: list[str]) -> Iterator[FeatureRows]:
        needed = self._needed(names)
        converter, rejected = Converter(needed, self._rules), 0
        for block in self._blocks(part, needed):
            chunk = converter.convert(block)
            rejected += len(chunk.rejected)
            if rejected > self._max_bad_rows:
                advice = (
                    f"More rows are bad than --max-bad-rows {self._max_bad_rows} allows."
                    if self._max_bad_rows
                    else "To set such rows aside, pass --max-bad-rows N."
                )
                raise Error(f"{complaint(chunk.rejected[0])} {advice}")
            yield (
                FeatureRows(chunk.batch.select(names), chunk.rejected)
                if self._max_bad_rows
                else chunk
            )


def complaint(row: RejectedRow) -> str:
    column = "" if row.column is None else f", column {row.column!r}"
    return f"{row.file}, row {row.row}{column}: {row.reason}."


def declared_columns(options: ReadOptions, fitted: Mapping[str, Any] | None) -> list[Column] | None:
    """The columns that an earlier run or a schema file lays down."""
    if fitted is None:
        return None if options.schema is None else schema_files.load(options.schema)
    if options.schema is not None:
        raise Error("--schema cannot go with --transform, which uses the schema it was fitted on.")
    return [Column.from_description(entry) for entry in fitted["features"].values()]


def check_present(
    declared: Sequence[Column], found: Sequence[Column], options: ReadOptions, where: str
) -> None:
    """Refuses declared columns that would be read as NULL because of a name that differs."""
    wanted = column_lists.select(declared, options.columns)
    names = {column.name for column in found}
    blank = tuple(f"{column.name}." for column in found if column.type == UNKNOWN)
    spare = {name.lower() for name in names - {column.name for column in declared}}
    absent = [c for c in wanted if c.name not in names and not c.name.startswith(blank)]
    for column in absent:
        # New data for a fitted transform may lack an optional column.
        optional = options.schema is None and not column.required and len(absent) < len(wanted)
        if not optional or column.name.lower() in spare:
            raise column_lists.no_such_column(column.name, sorted(names), where)


def part_count(size: int, workers: int) -> int:
    """How many parts to make of this many bytes."""
    rounds = math.ceil(size / limits.PART_BYTES / workers)
    return max(1, min(rounds * workers, size // _SMALLEST_PART))


def _even(chunks: Iterable[FeatureRows]) -> Iterator[FeatureRows]:
    """Joins small chunks and cuts large ones."""
    batches: list[pa.RecordBatch] = []
    rejected: list[RejectedRow] = []
    load = 0.0

    def flush() -> FeatureRows:
        joined = FeatureRows(
            batches[0] if len(batches) == 1 else concat_batches(batches), tuple(rejected)
        )
        batches.clear()
        rejected.clear()
        return joined

    for chunk in chunks:
        rejected.extend(chunk.rejected)
        for batch, weight in _cut(chunk.batch):
            if batches and load + weight > 1.25:
                yield flush()
            load = weight + (load if batches else 0)
            batches.append(batch)
            if load >= 0.9:
                yield flush()
    if rejected or any(len(batch) for batch in batches):
        yield flush()


def _cut(batch: pa.RecordBatch) -> Iterator[tuple[pa.RecordBatch, float]]:
    """Pieces of the batch, each with the share of a full batch that it takes."""
    size = batch.get_total_buffer_size()
    weight = max(len(batch) / limits.BATCH_ROWS, size / limits.BATCH_BYTES)
    if weight <= 1.25 or len(batch) == 1:
        yield batch, weight
        return
    step = math.ceil(len(batch) / math.ceil(weight))
    for start in range(0, len(batch), step):
        yield from _cut(concat_batches([batch.slice(start, step)]))
