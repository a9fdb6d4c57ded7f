"""One reader per file format, and the choice between them."""

import importlib
import re
from collections.abc import Sequence

from tft_sparse.errors import Error
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables.formats.base import Reader, open_bytes, reading
from tft_sparse.tables.options import FORMATS, ReadOptions

_EXTENSIONS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("csv", "tsv", "tab", "psv"), "csv"),
    **dict.fromkeys(("tfrecord", "tfrecords", "tfr"), "tfrecord"),
    "avro": "avro",
}
_EXTENSION = re.compile(r"\.([a-z]+)(?:[-_]\d+(?:-of-\d+)?)?(?:\.gz|\.gzip)?$")


def reader_for(
    entries: Sequence[files.Entry], options: ReadOptions, declared: Sequence[Column] | None
) -> Reader:
    name = options.format or _common_format(entries)
    reader = importlib.import_module(f"{__name__}.{name}_files").FormatReader
    options.refuse_others({"format", *reader.option_names}, f"{reader.name} files")
    return reader(options, declared)


def _common_format(entries: Sequence[files.Entry]) -> str:
    examples: dict[str, str] = {}
    for entry in entries:
        extension = _EXTENSION.search(entry.path.lower())
        name = extension and _EXTENSIONS.get(extension[1])
        if name or entry.size:
            examples.setdefault(name or _from_content(entry.path), entry.path)
    if len(examples) > 1:
        one, other = list(examples.values())[:2]
        raise Error(
            f"The input mixes formats: {one} and {other}. "
            f"Pick the files with a glob, such as 'folder/*.{next(iter(examples))}'."
        )
    return next(iter(examples), "json")


def _from_content(path: str) -> str:
    from tft_sparse.tables.formats.tfrecord_files import is_record_header

    with reading(path, "data"), open_bytes(path) as stream:
        head = stream.read(64)
    if is_record_header(head):
        return "tfrecord"
    starts = {"parquet": rb"PAR1", "avro": rb"Obj\x01", "json": rb"(\xef\xbb\xbf)?\s*[\[{]"}
    for name, start in starts.items():
        if re.match(start, head):
            return name
    raise Error(
        f"Cannot tell the format of {path}. Pass --format ({', '.join(FORMATS)}), "
        "or leave the file out with a glob."
    )
