"""Delta, Iceberg and Hudi tables keep deleted rows in their folders. A log says which count."""

import dataclasses
import json
import os
import tempfile
import urllib.parse
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa

from tft_sparse.errors import Error
from tft_sparse.schema.arrow_types import columns_of
from tft_sparse.schema.columns import Column
from tft_sparse.storage import files
from tft_sparse.tables import folder_columns
from tft_sparse.tables.formats import named_format

_DELTA_LOG, _HUDI_LOG, _ICEBERG_LOG = "_delta_log", ".hoodie", "metadata"
_HARMLESS_FEATURES = {"timestampNtz", "vacuumProtocolCheck", "typeWidening"}
_MOST_PROBES = 8
_EXPORT = "Export its rows to Parquet files outside the table's folder, and read those."


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """The files that count, and the columns that their folders' names hold."""

    entries: list[files.Entry]
    partitions: list[Column]


def snapshot(root: str, list_files: Callable[[], list[files.Entry]], is_whole: bool) -> Snapshot:
    """The input's files, without those that a Delta table's latest version leaves out.

    `is_whole` says that INPUT names all that is below `root`.
    """
    entries = list_files()
    places = _places([e for e in entries if named_format(e.path) not in ("csv", "tfrecord")])
    folders = {folder for place in places.values() for folder in _above(place)}
    if all(named_format(path) == "json" for path in places):
        return Snapshot(entries, [])
    if not (deltas := _holding(_DELTA_LOG, folders)):
        _refuse_others(folders)
        return Snapshot(entries, [])
    live: set[str] = set()
    partitions: dict[str, Column] = {}
    for folder in deltas:
        paths, columns = _delta_files(folder)
        live |= paths
        partitions |= {column.name: column for column in columns}
    places = _places(entries := list_files())  # Again, as a commit may have come in between.
    inside = tuple(f"{folder}/" for folder in deltas)
    below = f"{files.backend(root).resolved(root)}/"
    if is_whole and (lost := {p for p in live if p.startswith(below)} - {*places.values()}):
        raise Error(f"The Delta table at {deltas[0]} lists {min(lost)}, which is not there.")
    kept = [e for e in entries if places[e.path] in live or not places[e.path].startswith(inside)]
    if not kept:
        raise Error(f"The Delta table at {deltas[0]} has no current rows in the files named.")
    return Snapshot(kept, list(partitions.values()))


def _places(entries: Sequence[files.Entry]) -> dict[str, str]:
    """Where each file really is, links followed."""
    return {entry.path: files.backend(entry.path).resolved(entry.path) for entry in entries}


def _above(path: str) -> list[str]:
    start = path.index("://") + 3 if "://" in path else 1
    return [path[:end] for end in range(start, len(path)) if path[end] == "/"]


def _holding(name: str, folders: Collection[str]) -> list[str]:
    """The folders that have files in a subfolder of this name."""
    if all(map(files.is_local, folders)):
        return sorted(folder for folder in folders if os.path.isdir(f"{folder}/{name}"))
    found: set[str] = set()
    if len(folders) > _MOST_PROBES:  # One listing then costs less than a request for each.
        innermost = {*folders} - {parent for folder in folders for parent in _above(folder)}
        shared = set.intersection(*({*_above(f"{folder}/")} for folder in innermost))
        top = max(shared, key=len)
        found = {entry.path.partition(f"/{name}/")[0] for entry in _files_in(top)} & {*folders}
        folders = _above(top)
    folders = sorted(folders)
    listed = files.in_parallel(lambda folder: _files_in(f"{folder}/{name}"), folders)
    return sorted(found | {folder for folder, some in zip(folders, listed, strict=True) if some})


def _files_in(folder: str) -> list[files.Entry]:
    try:
        return files.walk(folder)
    except PermissionError:  # One may be allowed to list a prefix, and nothing above it.
        return []


def _refuse_others(folders: Collection[str]) -> None:
    deleted = "whose files also hold rows that were deleted or replaced."
    for folder in _holding(_HUDI_LOG, folders):
        raise Error(f"{folder} is a Hudi table, {deleted} {_EXPORT}")
    beside_data = {f.rpartition("/")[0] for f in folders if f.endswith(("/data", "/metadata"))}
    beside_data.intersection_update(folders)
    for folder in _holding(_ICEBERG_LOG, beside_data):
        if any(".metadata.json" in each.path for each in _files_in(f"{folder}/{_ICEBERG_LOG}")):
            raise Error(f"{folder} is an Iceberg table, {deleted} {_EXPORT}")


def _delta_files(folder: str) -> tuple[set[str], list[Column]]:
    try:
        import deltalake
    except ImportError:
        raise Error(
            f"{folder} is a Delta table. Reading it needs deltalake. "
            "In tft-sparse's clone, run: pip install '.[delta]'"
        ) from None
    with tempfile.TemporaryDirectory(prefix="tft_sparse-") as scratch:
        try:
            table = deltalake.DeltaTable(
                folder if files.is_local(folder) else _copy_log(folder, scratch)
            )
            features = {*(table.protocol().reader_features or ())} - _HARMLESS_FEATURES
            metadata = table.metadata()
            if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
                features.add("columnMapping")
            if features:
                raise Error(
                    f"The Delta table at {folder} uses {', '.join(sorted(features))}, so its "
                    f"files alone do not give its rows. {_EXPORT}"
                )
            added = pa.table(table.get_add_actions())["path"].to_pylist()
            schema = pa.schema(table.schema().to_arrow())
        except deltalake.exceptions.DeltaError as error:
            raise Error(f"Cannot read the Delta table at {folder}: {error}") from None
    paths = {f"{folder}/{urllib.parse.unquote(path)}" for path in added}
    names = set(metadata.partition_columns)
    if any("://" in path or path[0] == "/" for path in added) or not all(
        folder_columns.values_of(path, folder).keys() >= names for path in paths
    ):
        raise Error(f"The Delta table at {folder} keeps files outside its own folders. {_EXPORT}")
    return paths, [column for column in columns_of(schema) if column.name in names]


def _copy_log(folder: str, scratch: str) -> str:
    """Copies the log from its last checkpoint on, so that deltalake needs no credentials."""
    log = {entry.path.rpartition("/")[2]: entry for entry in files.walk(f"{folder}/{_DELTA_LOG}")}
    last = log.get("_last_checkpoint")
    first = f"{json.loads(files.read(last))['version']:020}" if last else ""
    files.in_parallel(
        lambda name: files.copy(log[name], f"{scratch}/{_DELTA_LOG}/{name}"),
        [name for name in log if name >= first],
    )
    return scratch
