"""One reader per file format, and the choice between them."""

import collections
import dataclasses
import importlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables.formats.base import Reader, reading
from tft_sparse.tables.formats.framing import is_record_header
from tft_sparse.tables.formats.streams import ByteRange
from tft_sparse.tables.options import FORMATS, ReadOptions

_EXTENSIONS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("tfrecord", "tfrecords", "tfr"), "tfrecord"),
    **dict.fromkeys(("arrow", "arrows", "feather", "ipc"), "arrow"),
    "avro": "avro",
    "orc": "orc",
}
_EXTENSION = re.compile(
    r"\.([a-z]+)(?:[-_]\d+(?:-of-\d+)?)?(?:\.(?:gz|gzip|bz2|zst|zstd|lz4|xz|zlib|zz|deflate))?$",
    re.IGNORECASE,
)
_STARTS = {
    "parquet": rb"PAR1",
    "avro": rb"Obj\x01",
    "arrow": rb"ARROW1|\xff{4}",
    "orc": rb"ORC[\x00-\x1f]",
    "json": rb"(\xef\xbb\xbf)?\s*[\[{]",
}


def extension(path: str) -> str:
    """In lower case, without a shard's number or a compression's extension."""
    found = _EXTENSION.search(path)
    return found[1].lower() if found else ""


def named_format(path: str) -> str | None:
    return _EXTENSIONS.get(extension(path))


def common_format(
    entries: Sequence[files.Entry], options: ReadOptions, root: str, earlier: str | None
) -> str:
    """The format of all the files. `earlier` is that of the fit, for files that show none."""
    if options.format:
        return options.format
    default = "csv" if options.separator or options.column_names else earlier
    entries = [entry for entry in entries if entry.size or named_format(entry.path)]
    unnamed = [entry for entry in entries if not named_format(entry.path)]
    shown = files.in_parallel(lambda entry: _from_content(entry, default), unnamed)
    by_content = dict(zip(unnamed, shown, strict=True))
    by_format = collections.defaultdict(list)
    for entry in entries:
        by_format[named_format(entry.path) or by_content[entry]].append(entry)
    if len(by_format) > 1:
        # Beside files of data, the JSON ones describe them.
        most, other, *_ = sorted(
            by_format, key=lambda name: (name == "json", -sum(e.size for e in by_format[name]))
        )
        example = by_format[most][0].path
        suffix = _EXTENSION.search(example)
        names = f"*.{suffix[1]}*" if suffix else f"{example.rpartition('/')[2][:4]}*"
        raise Error(
            f"The input mixes formats: {example} and {by_format[other][0].path}. "
            f"Pick the files with a glob, such as '{root}/**/{names}'."
        )
    return next(iter(by_format), "json")


def reader_for(
    format: str,
    options: ReadOptions,
    declared: Sequence[Column] | None,
    stored: Mapping[str, Any],
    survey_rows: int | None,
) -> Reader:
    """`stored` are the fit's `Reader.settings`, which hold where no option says otherwise."""
    reader = importlib.import_module(f"{__name__}.{format}_files").FormatReader
    options.refuse_others({"format", *reader.option_names}, f"{reader.name} files")
    if stored.get("format") == format:
        unset = (name for name in reader.option_names if getattr(options, name) is None)
        defaults = {name: stored[name] for name in unset if name in stored}
        options = dataclasses.replace(ReadOptions.of(options), **defaults)
    return reader(options, declared, survey_rows)


def _from_content(entry: files.Entry, default: str | None) -> str:
    with reading(entry.path, "data"), ByteRange.whole(entry).sample.open() as stream:
        head = stream.read(64)
    if is_record_header(head):
        return "tfrecord"
    name = next((name for name, start in _STARTS.items() if re.match(start, head)), default)
    if head.startswith(b"PK\x03\x04"):
        raise Error(f"{entry.path} is a ZIP archive or a workbook. Unpack it, or save it as CSV.")
    if name is None:
        raise Error(
            f"Cannot tell the format of {entry.path}. Leave it out with a glob, or pass "
            f"--format FORMAT, which is one of {', '.join(FORMATS)}."
        )
    return name
