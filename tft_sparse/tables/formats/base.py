"""What the readers of all file formats share."""

import abc
import contextlib
import dataclasses
import gzip
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema import columns as column_lists
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables.conversion import SourceRows
from tft_sparse.tables.options import ReadOptions
from tft_sparse.tables.values import Rules


@dataclasses.dataclass(frozen=True)
class ByteRange:
    """A range of a file's bytes. Readers see to it that each row falls in exactly one range."""

    entry: files.Entry
    start: int
    stop: int

    @classmethod
    def whole(cls, entry: files.Entry) -> "ByteRange":
        return cls(entry, 0, entry.size)

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == (0, self.entry.size)


class Reader(abc.ABC):
    name: ClassVar[str]
    option_names: ClassVar[tuple[str, ...]] = ()
    rows: int | None = None

    def __init__(self, options: ReadOptions, declared: Sequence[Column] | None) -> None:
        self.options = options
        self.declared = declared

    @abc.abstractmethod
    def survey(self, entries: Sequence[files.Entry]) -> list[Column]:
        """The files' own columns. None need be found if columns were declared."""

    @abc.abstractmethod
    def read(self, piece: ByteRange, columns: Sequence[Column]) -> Iterator[SourceRows]:
        """The piece's rows, holding at least these columns."""

    def rules(self) -> Rules:
        return Rules()

    def splits(self, entry: files.Entry) -> bool:
        """Whether `read` takes less than the whole of this file."""
        return not is_gzip(entry.path)

    def _merge(self, schemas: dict[tuple[Column, ...], str]) -> list[Column]:
        """The columns of files that each have a schema, given with one file that has it."""
        if self.declared is not None:
            return [column for schema in schemas for column in schema]
        if wanted := self.options.columns:  # Columns that are not read may disagree.
            prefixes = tuple(f"{name}." for name in wanted)
            kept = {c for schema in schemas for c in schema if f"{c.name}.".startswith(prefixes)}
            chosen = {tuple(c for c in s if c in kept): file for s, file in schemas.items()}
            merged = column_lists.merge(chosen)
            others = {c.name: c for schema in schemas for c in schema if c not in kept}
            return [*merged, *others.values()]
        return column_lists.merge(schemas)


def is_gzip(path: str) -> bool:
    with files.open_read(path) as stream:
        return stream.read(3) == b"\x1f\x8b\x08"


@contextlib.contextmanager
def open_bytes(path: str) -> Iterator[Any]:
    """The file's content, out of gzip if need be. A gzip file that is cut short raises."""
    with files.open_read(path) as stream:
        compressed = stream.read(3) == b"\x1f\x8b\x08"
        stream.seek(0)
        yield gzip.GzipFile(fileobj=stream, mode="rb") if compressed else stream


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
    except (pa.ArrowException, OSError, EOFError, ValueError, zlib.error) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")[:300] or "it ends too soon"
        raise Error(f"Cannot read {path} as {format}: {reason}.") from None
