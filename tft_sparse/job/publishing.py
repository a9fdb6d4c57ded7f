"""Names the staged files, adds the report and the manifest, and commits them."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import tft_sparse
from tft_sparse.analyzers.vocabularies.vocabulary_file import parse_tokens
from tft_sparse.errors import Error
from tft_sparse.job.options import WriteOptions
from tft_sparse.job.writer import Written
from tft_sparse.output import statistics
from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.manifest import NAME, File, Manifest, Shard, read_manifest
from tft_sparse.output.report import findings, page
from tft_sparse.output.report.tally import Tally
from tft_sparse.records import shards
from tft_sparse.storage import files
from tft_sparse.transform.folders import Fitted

Stored = TypeVar("Stored", bound=File)

_REJECTED_ROWS_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class Contents:
    """What an output is made from, besides its files."""

    input: str
    input_schema: dict[str, Any]
    splits: Sequence[str]
    options: WriteOptions
    split_rule: dict[str, Any] | None = None
    steps: dict[str, Any] | None = None
    row_counts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The manifest's counts of rows, by field, where steps came between input and writer."""


def prepare(staging: str, contents: Contents, fitted: Fitted, written: Written) -> dict[str, Any]:
    """Completes the staged output. Gives what `commit` needs, as JSON can hold it."""
    staged: dict[str, str] = {}

    def named(file: Stored, path: str) -> Stored:
        staged[path] = file.path
        return dataclasses.replace(file, path=path)

    def numbered(stored: Sequence[Stored], name: str, extension: str) -> list[Stored]:
        # With its checksum in its name, a reader of an overwritten output cannot open a new shard
        # in place of an old one.
        return [
            named(file, f"{name}/part-{number:05}-of-{len(stored):05}-{file.sha256[:8]}{extension}")
            for number, file in enumerate(stored)
        ]

    compression = contents.options.compression
    in_order = sorted(written.shards, key=lambda entry: entry[0])
    splits = {}
    for split in contents.splits:
        found = [shard for _, own, shard in in_order if own == split]
        found = found or [_empty_shard(staging, contents.options)]
        splits[split] = numbered(found, split, shards.extension(compression))
    rejected = [file for _, file in sorted(written.rejected_files, key=lambda entry: entry[0])]
    others = numbered(rejected, "rejected", ".jsonl")
    for file in files.in_parallel(_listed, files.walk(fitted.folder)):
        others.append(named(file, file.path.removeprefix(f"{fitted.folder}/")))
    row_counts = {"rows_read": written.rows_read, "rows_rejected": written.rows_rejected}
    manifest = Manifest(
        written_by=f"tft-sparse {tft_sparse.__version__}",
        input=contents.input,
        input_schema=contents.input_schema,
        features=fitted.features,
        vocabularies=fitted.vocabularies,
        compression=compression,
        splits=splits,
        rows_checked_alone=written.rows_checked_alone,
        files=others,
        split_rule=contents.split_rule,
        steps=contents.steps,
        **{**row_counts, **contents.row_counts},
    )
    if miscount := manifest.miscount():
        raise Error(f"round trip failed: {miscount}.")
    tallies = {
        split: written.tallies.get(split) or Tally(fitted.features, fitted.vocabularies)
        for split in contents.splits
    }
    summaries = {
        "report.html": _report(manifest, tallies, fitted, rejected),
        statistics.NAME: statistics.to_parquet(tallies),
    }
    for name, content in summaries.items():
        files.write(path := files.join(staging, name), content)
        file = File(path, len(content), hashlib.sha256(content).hexdigest())
        manifest.files.append(named(file, name))
    files.write(files.join(staging, NAME), manifest.to_json())
    return {"staged": staged, "findings": findings.findings(manifest, tallies)}


def commit(folder: OutputFolder, prepared: dict[str, Any]) -> tuple[Manifest, list[str]]:
    """Publishes a prepared output. Gives its manifest, and what the report points out."""
    manifest = read_manifest(folder.staging)
    folder.commit(manifest, prepared["staged"])
    return manifest, prepared["findings"]


def _listed(entry: files.Entry) -> File:
    return File(entry.path, entry.size, files.sha256(entry))


def _empty_shard(staging: str, options: WriteOptions) -> Shard:
    """A split with no rows still gets a file, so that a glob for it matches."""
    closed: list[Shard] = []
    writer = shards.ShardWriter(staging, options.compression, options.shard_bytes, closed.append)
    writer.open()
    writer.close()
    return closed[0]


def _report(
    manifest: Manifest, tallies: dict[str, Tally], fitted: Fitted, rejected: Sequence[File]
) -> bytes:
    def tokens(name: str, limit: int) -> list[bytes]:
        path = files.join(fitted.folder, fitted.vocabularies[name].path)
        if path.endswith(".gz"):
            return []
        with files.open_read(path) as lines:
            return parse_tokens(b"".join(itertools.islice(lines, limit))).to_pylist()

    rows: list[dict[str, Any]] = []
    for file in rejected:
        with files.open_read(file.path) as lines:
            rows += map(json.loads, itertools.islice(lines, _REJECTED_ROWS_SHOWN - len(rows)))
    return page.render(manifest, tallies, tokens, rows).encode(errors="replace")
