"""Ranges of a file's bytes, and streams of them, decompressed if need be."""

import contextlib
import dataclasses
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from tft_sparse.storage import files
from tft_sparse.tables.formats.framing import is_record_header

SAMPLE_BYTES = 128 << 10
_SMALL_FILE = 4 << 20
_FILES_AT_ONCE = 32
_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",
    "zlib": rb"\x78[\x01\x5e\x9c\xda]",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\x00",
}


@dataclasses.dataclass(frozen=True)
class ByteRange:
    """A range of a file's bytes. Readers see to it that each row falls in exactly one range."""

    entry: files.Entry
    start: int
    stop: int
    is_sample: bool = False
    """Whether only its first rows are wanted, so that nothing should be fetched ahead."""
    content: bytes | None = None
    """The whole file, if it has been fetched already."""

    @classmethod
    def whole(cls, entry: files.Entry) -> "ByteRange":
        return cls(entry, 0, entry.size)

    @property
    def path(self) -> str:
        return self.entry.path

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == (0, self.entry.size)

    @property
    def sample(self) -> "ByteRange":
        """The file's first rows."""
        return ByteRange(self.entry, 0, self.entry.size, True, self.content)

    def open_stored(self, *, in_order: bool = True) -> Any:
        """The file as stored, at its first byte. `in_order` says that the range is read through."""
        if self.content is not None:
            return io.BytesIO(self.content)
        stop = self.stop if in_order and not self.is_sample else None
        stream = files.open_read(self.entry, stop, start=max(self.start - 16, 0))
        stream.seek(0)
        return stream

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The file's content. Compressed files are never divided, and raise if cut short."""
        with self.open_stored() as stream:
            codec = compression(stream.read(64)) if self.is_whole else None
            stream.seek(0)
            if codec is None:
                yield stream
            elif codec == "xz":
                with lzma.open(stream) as unpacked:
                    yield unpacked
            else:  # Arrow's gzip takes zlib's header too.
                plain = pa.CompressedInputStream(stream, "gzip" if codec == "zlib" else codec)
                yield io.BufferedReader(_Decompressed(plain), 1 << 16)


def compression(head: bytes) -> str | None:
    """The codec that a file's first bytes show."""
    codec = next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)
    if codec is None or is_record_header(head):  # A record's length can be any two bytes.
        return None
    if codec == "zlib":  # Text can start with "x^".
        try:
            zlib.decompressobj().decompress(head)
        except zlib.error:
            return None
        return None if head.isascii() else codec
    return codec


def prefetched(pieces: Iterable[ByteRange]) -> Iterator[ByteRange]:
    """Fetches small files from an object store several at a time, each by one request."""

    def fetch(piece: ByteRange) -> ByteRange:
        if files.is_local(piece.path) or not piece.is_whole or piece.entry.size > _SMALL_FILE:
            return piece
        return dataclasses.replace(piece, content=files.read_range(piece.entry, 0, piece.stop))

    pieces, count = iter(pieces), 1
    while some := list(itertools.islice(pieces, count)):
        yield from some if files.is_local(some[0].path) else files.in_parallel(fetch, some)
        count = min(count * 2, _FILES_AT_ONCE)  # The caller may want no more than the first.


class _Decompressed(io.RawIOBase):
    """Gives Arrow's stream the `tell` and, through a buffer, the `readline` that it lacks."""

    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream, self._position = stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._position += (count := self._stream.readinto(buffer))
        return count

    def tell(self) -> int:
        return self._position
