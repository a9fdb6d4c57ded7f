"""What the readers of all file formats share."""

import abc
import contextlib
import dataclasses
import functools
import lzma
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column, merge, record_names
from tft_sparse.storage import files
from tft_sparse.tables.batches import SourceRows
from tft_sparse.tables.formats.streams import ByteRange, compression, prefetched
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.values import Rules

T = TypeVar("T")


class Reader(abc.ABC):
    """Reads files of one format: `survey` once, on the launcher, and then `read` anywhere."""

    name: ClassVar[str]
    option_names: ClassVar[tuple[str, ...]] = ()
    rows: int | None = None
    """Known if the survey counted every row."""
    large: set[str] | None = None
    """The columns with a number of 2^24 or more, if the survey could tell."""
    doubt: str | None = None
    """See `Table.doubt`."""

    def __init__(
        self, options: ReadOptions, declared: Sequence[Column] | None, survey_rows: int | None
    ) -> None:
        self.options = options
        self.declared = declared
        self.survey_rows = survey_rows
        self._wanted = set(options.columns or ())

    @abc.abstractmethod
    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        """The files' own columns. It may stop once it has found all that were declared."""

    @abc.abstractmethod
    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        """The piece's rows, holding at least these columns."""

    def rules(self) -> Rules:
        return Rules(coerce=self.declared is not None)

    def settings(self) -> dict[str, Any]:
        """The options by which later files of this format are to be read."""
        given = {name: getattr(self.options, name) for name in self.option_names}
        given.pop("decimal", None)  # Each column stores its own.
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in given.items()
            if value is not None
        }

    def cut(self, entry: files.Entry, position: int, window: int) -> int | None:
        """Where near `position` the file can be divided. It may fetch `window` bytes to tell."""
        return None if compression(files.read_range(entry, 0, 64)) else position

    def _is_wanted(self, name: str) -> bool:
        wanted = self._wanted
        return not wanted or name in wanted or not wanted.isdisjoint(record_names([name]))

    def _has_enough(self, rows: int) -> bool:
        return self.survey_rows is not None and rows >= self.survey_rows

    def _whole_files(self, entries: Iterable[files.Entry]) -> Iterator[ByteRange]:
        """For a survey of the rows themselves, which stops early if columns were declared."""
        may_stop = self.declared is not None or self.survey_rows is not None
        for piece in prefetched(map(ByteRange.whole, entries)):
            yield piece.sample if may_stop else piece

    def _survey_each(
        self, entries: Sequence[files.Entry], look: Callable[[ByteRange], T]
    ) -> list[T]:
        """For a survey of headers or footers. Requests overlap; reads of a disk gain nothing."""

        def named(entry: files.Entry) -> T:
            with reading(entry.path, self.name):
                return look(ByteRange.whole(entry).sample)

        if files.is_local(entries[0].path):
            return list(map(named, entries))
        return files.in_parallel(named, entries)

    def _merge_each(
        self, entries: Sequence[files.Entry], columns_of_each: Iterable[tuple[Column, ...]]
    ) -> list[Column]:
        """As `_merge`, given the columns of each file, or of the first few."""
        schemas: dict[tuple[Column, ...], str] = {}
        for entry, columns in zip(entries, columns_of_each, strict=False):
            schemas.setdefault(columns, entry.path)
        return self._merge(schemas)

    def _merge(self, schemas: dict[tuple[Column, ...], str]) -> list[Column]:
        """The columns of files that each have a schema, given with one file that has it."""
        if self.declared is not None:
            renamed = () if self.options.schema else _renamed(self.declared, schemas)
            found = dict.fromkeys(column for schema in schemas for column in schema)
            return [column for column in found if column.name not in renamed]
        # Columns that are not read may disagree, and so may those that --type settles.
        retyped = {
            name: "STRING" if dtype == "string" else "INT64"
            for name, dtype in (self.options.types or {}).items()
            if len({c.type for schema in schemas for c in schema if c.name == name}) > 1
        }
        kept: dict[tuple[Column, ...], str] = {}
        others: dict[str, Column] = {}
        for schema, file in schemas.items():
            wanted = (
                dataclasses.replace(each, type=retyped[each.name]) if each.name in retyped else each
                for each in schema
                if self._is_wanted(each.name)
            )
            kept.setdefault(tuple(wanted), file)
            others.update((each.name, each) for each in schema if not self._is_wanted(each.name))
        return [*merge(kept), *others.values()]


def _renamed(fitted: Sequence[Column], schemas: Iterable[Sequence[Column]]) -> set[str]:
    """Fitted columns that some files lack, where those files have an unknown column of their own.

    They count as absent, though other files have them.
    """
    known = {column.name for column in fitted}
    names = [{column.name for column in schema} for schema in schemas]
    holders: dict[str, set[int]] = {}
    for number, own in enumerate(names):
        for name in own:
            holders.setdefault(name, set()).add(number)
    unknown = {frozenset(each) for name, each in holders.items() if name not in known}
    return {
        name
        for name in known & holders.keys()
        if len(holders[name]) < len(names) and any(map(holders[name].isdisjoint, unknown))
    }


def fields_holding(columns: Sequence[Column], present: Iterable[str]) -> list[str]:
    """The top-level fields that may hold these columns, nested or under flat names."""
    names = {column.name for column in columns}
    names |= record_names(names)
    return [name for name in present if name in names]


def renumbered(blocks: Iterable[SourceRows], earlier: Callable[[], int]) -> Iterator[SourceRows]:
    """Numbers a piece's rows within the file. Counting the `earlier` ones waits for a bad row."""
    earlier = functools.cache(earlier)

    def moved(block: SourceRows) -> SourceRows:
        return dataclasses.replace(
            block,
            row_number=lambda index: earlier() + block.row_number(index),
            unreadable=[dataclasses.replace(r, row=earlier() + r.row) for r in block.unreadable],
        )

    return map(moved, blocks)


@contextlib.contextmanager
def reading(path: str, format: str) -> Iterator[None]:
    """Turns a library's complaint about a file into a message that names the file."""
    try:
        yield
    except Error:
        raise
    except UnicodeError as error:
        raise Error(
            f"{path} is not {getattr(error, 'encoding', 'valid')} text. Save it as UTF-8, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except (pa.ArrowException, OSError, EOFError, ValueError, lzma.LZMAError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")[:300] or "it ends too soon"
        raise Error(f"Cannot read {path} as {format}: {reason}.") from None
