"""What every input has in common: its features, and reading them in even batches."""

import abc
import copy
import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import limits
from tft_sparse.schema.columns import Column, no_such_column, select
from tft_sparse.schema.features import Feature
from tft_sparse.tables import choices, floats, source_batches, values
from tft_sparse.tables.batches import FeatureRows, RejectedRow, SourceRows, even
from tft_sparse.tables.conversion import NULL_INTEGER, Converter, fill_advice
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.redaction import Redactor

_SMALLEST_PART, _WORTHWHILE_PART = 1 << 20, 32 << 20


class Table(abc.ABC):
    """An opened input. It can be pickled, and read from several threads at once."""

    ordered: ClassVar[bool] = True
    """Whether its rows come in the same order in every pass."""
    rows: int | None = None
    """The number of rows, where that is cheap to know."""
    checked: list[str]
    """The columns that can make a row bad."""
    doubt: str | None = None
    """If the columns' names could be a row: the error for a job that mentions none of them."""

    def __init__(
        self,
        columns: Sequence[Column],
        options: ReadOptions,
        rules: values.Rules,
        *,
        fitted: choices.Description | None = None,
        found: Sequence[Column] = (),
    ) -> None:
        """`columns` are declared or inferred, and `found` are those that the source has."""
        self.columns = choices.settle_columns(
            columns, found, options, is_fitted=fitted is not None, all_text=rules.all_text
        )
        self.checked = list(self.columns)
        self._rules = choices.settle_rules(rules, options, fitted)
        self._is_fitted = fitted is not None
        self._max_bad_rows = options.max_bad_rows
        self._found = sorted({column.name for column in found})
        self._absent = self._find_absent(found, options, rules)
        is_partial = options.columns or fitted or not self.columns.keys() >= set(self._found)
        self._redact = Redactor(self.columns) if is_partial else None
        self._widen(name for name, column in self.columns.items() if _has_large_fill(column))

    def describe(self) -> dict[str, Any]:
        """All that is needed to read new data to the same features; see docs/inputs.md."""
        return {
            "features": {name: column.describe() for name, column in self.columns.items()},
            "base64": bool(self._rules.base64),
            "date_order": self._rules.date_order,
        }

    def only(self, names: Iterable[str]) -> Self:
        """The same table, in which only these columns can make a row bad."""
        narrowed = copy.copy(self)
        narrowed.checked = list(names)
        self._require(narrowed.checked)
        return narrowed

    @abc.abstractmethod
    def plan(self, names: Sequence[str], workers: int) -> list[Any]:
        """Divides one pass over these features into parts: at least one, in input order."""

    def read(self, part: Any, names: Sequence[str]) -> Iterator[FeatureRows]:
        """The part's rows, with these features."""
        self._require(names)
        return even(self._feature_rows(part, list(names)))

    def source_schema(self, names: Sequence[str]) -> pa.Schema:
        """The schema of the batches of `read_source`."""
        return source_batches.schema_of(Converter(self._needed(names), self._rules))

    def read_source(self, part: Any, names: Sequence[str]) -> Iterator[SourceRows]:
        """The part's rows before they become features: nested, unfilled, in Arrow's own types."""
        self._require(names)
        converter, count = Converter(self._needed(names), self._rules), 0
        for block in self._narrow_blocks(part, converter.columns):
            typed = source_batches.typed_block(converter, block)
            count += len(typed.unreadable)
            yield dataclasses.replace(typed, unreadable=self._allowed(typed.unreadable, count))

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

    def _undecided(self) -> list[Column]:
        """The columns of doubles that become float64 if they prove to hold a large value."""
        return [] if self._is_fitted else [each for each in self.columns.values() if each.exact]

    def _widen(self, names: Iterable[str]) -> None:
        for name in set(names) & {column.name for column in self._undecided()}:
            self.columns[name] = dataclasses.replace(self.columns[name], chosen="float64")
        for column in self.columns.values():
            values.fill_value(column)  # Raises if it does not fit.
        self.features: dict[str, Feature] = {n: c.feature for n, c in self.columns.items()}

    def _choose_doubles(self, blocks: Iterable[SourceRows], count: int | None = 1) -> None:
        """Decides from the first blocks. A large value in a later one stops the job."""
        if columns := self._undecided():
            converter = Converter(columns, self._rules)
            self._widen(
                column.name
                for block in itertools.islice(blocks, count)
                for column in columns
                if floats.reaches(converter.typed(converter.leaf(block, column), column).values)
            )

    def _find_absent(
        self, found: Sequence[Column], options: ReadOptions, rules: values.Rules
    ) -> Collection[str]:
        absent = choices.absent_columns(self.columns, found) if found else []
        if self._is_fitted:
            allowed = select(list(self.columns.values()), options.allow_absent or ())
            return set(absent) - {column.name for column in allowed}
        if options.allow_absent:
            raise Error("--allow-absent is for --transform, whose fitted columns may be absent.")
        if absent and not rules.omits_nulls:
            raise no_such_column(absent[0], self._found)
        return ()

    def _require(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.columns:
                raise no_such_column(name, list(self.columns))
        if absent := [name for name in names if name in self._absent]:
            spare = [name for name in self._found if name not in self.columns]
            raise Error(
                f"{no_such_column(absent[0], spare or self._found)} The transform was fitted on "
                f"it. To read it as NULL, pass --allow-absent '{','.join(absent)}'. "
                "A REQUIRED column cannot be NULL, so add that one to the input."
            )

    def _needed(self, names: Sequence[str]) -> list[Column]:
        # Every pass must set aside the same rows, whichever column is at fault.
        checked = self.checked if self._max_bad_rows else ()
        return [self.columns[name] for name in dict.fromkeys([*names, *checked])]

    def _narrow_blocks(self, part: Any, columns: Sequence[Column]) -> Iterator[SourceRows]:
        rows = max(limits.BLOCK_CELLS // max(len(columns), 1), 1)
        for block in self._blocks(part, columns):
            yield from block.cut(rows)

    def _feature_rows(self, part: Any, names: list[str]) -> Iterator[FeatureRows]:
        converter, count = Converter(self._needed(names), self._rules), 0
        for block in self._narrow_blocks(part, converter.columns):
            converted = converter.convert(block)
            batch, rejected = converted.batch, converted.rejected
            count += len(rejected)
            if count > self._max_bad_rows and rejected[0].reason.startswith(NULL_INTEGER):
                advice = fill_advice(self._lists_with_null_integers(part) or [rejected[0].column])
                rejected = (dataclasses.replace(rejected[0], reason=f"{NULL_INTEGER}; {advice}"),)
            batch = batch if batch.num_columns == len(names) else batch.select(names)
            yield FeatureRows(batch, self._allowed(rejected, count))

    def _lists_with_null_integers(self, part: Any) -> list[Any]:
        """All that need a --fill in this part, so that one message can name them."""
        columns = [self.columns[name] for name in self.checked]
        converter = Converter(list(filter(choices.needs_fill, columns)), self._rules)
        return sorted(
            {
                column.name
                for block in self._blocks(part, converter.columns)
                for column in converter.columns
                if converter.typed(converter.leaf(block, column), column).values.null_count
            }
        )

    def _allowed(self, rejected: Sequence[RejectedRow], count: int) -> tuple[RejectedRow, ...]:
        """The rows as they may be shown, unless `count` bad rows are too many."""
        check_bad_rows(count, rejected, self._max_bad_rows)
        return tuple(map(self._redact, rejected) if self._redact else rejected)


def check_bad_rows(count: int, latest: Sequence[RejectedRow], max_bad_rows: int) -> None:
    """Raises once `count`, which includes the `latest`, is more than allowed."""
    if latest and count > max_bad_rows:
        advice = (
            f"More rows are bad than --max-bad-rows {max_bad_rows} allows."
            if max_bad_rows
            else "To set such rows aside, pass --max-bad-rows N."
        )
        raise Error(f"{latest[0].complaint} {advice}")


def part_count(size: int, workers: int) -> int:
    """How many parts to make of this many bytes."""
    share = size / workers
    # Several parts each, so that no worker idles for long at the end, if they stay worth a shard.
    rounds = max(math.ceil(share / limits.PART_BYTES), min(4, int(share / _WORTHWHILE_PART)))
    return max(1, min(rounds * workers, size // _SMALLEST_PART))


def _has_large_fill(column: Column) -> bool:
    if not column.exact or column.fill is None:
        return False
    fill = values.fill_value(dataclasses.replace(column, chosen="float64"))
    return floats.reaches(pa.array([fill]))
