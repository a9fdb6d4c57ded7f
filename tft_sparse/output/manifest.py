"""manifest.json: the record of a finished output. docs/output.md describes the format."""

import dataclasses
import functools
import hashlib
import json
from typing import Any, Literal

from tft_sparse.errors import Error
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files

FORMAT_VERSION = 2
NAME = "manifest.json"


@dataclasses.dataclass(frozen=True)
class File:
    """A stored file. In a manifest, `path` is relative to the output folder."""

    path: str
    bytes: int
    sha256: str


@dataclasses.dataclass(frozen=True)
class Shard(File):
    rows: int
    digest: str
    """Order-independent digest of the shard's whole rows, in hexadecimal."""
    feature_digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """Digests of each feature's rows in order, which name the culprit when `digest` differs."""


@dataclasses.dataclass(frozen=True)
class VocabularyEntry:
    path: str
    tokens: int
    num_oov_buckets: int | None
    """None unless tft_sparse applied this vocabulary, and always with the same number."""


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What an output holds and how it was made. Format 1 lacks the fields with defaults."""

    written_by: str
    input: str
    input_schema: dict[str, Any]
    """What the transform was fitted on, as `tables.Table.describe` gives it."""
    features: dict[str, Feature]
    vocabularies: dict[str, VocabularyEntry]
    compression: Literal["gzip"] | None
    splits: dict[str, list[Shard]]
    rows_read: int
    rows_rejected: int
    """Rows of the input that were set aside as bad."""
    rows_checked_alone: int
    """How many rows gave the same result alone as in their batch."""
    files: list[File]
    """Every other file that the job wrote, apart from the manifest itself."""
    split_rule: dict[str, Any] | None = None
    """How each row was given its split."""
    steps: dict[str, Any] | None = None
    """The steps that made examples of the input's rows."""
    rows_filtered: int = 0
    """Rows that were read, and that --where left out."""
    groups: int | None = None
    """How many rows --group-by made."""
    examples: int | None = None
    """How many rows --next made."""
    examples_rejected: int = 0
    """Rows that --group-by or --next made, and that were then set aside as bad."""
    format_version: int = FORMAT_VERSION

    @property
    def rows_written(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def shards(self) -> list[Shard]:
        return [shard for shards in self.splits.values() for shard in shards]

    @property
    def all_files(self) -> list[File]:
        return [*self.shards, *self.files]

    @property
    def row_counts(self) -> dict[str, int]:
        """The rows at each stage that this run had, in order, under the words that people read."""
        counts = {
            "read": self.rows_read,
            "rejected": self.rows_rejected,
            "filtered out": self.rows_filtered or None,
            "groups made": self.groups,
            "examples made": self.examples,
            "examples rejected": self.examples_rejected or None,
            "written": self.rows_written,
        }
        return {stage: count for stage, count in counts.items() if count is not None}

    def miscount(self) -> str | None:
        """The counts in words, if rows were lost or doubled on the way to the shards."""
        kept = self.rows_read - self.rows_rejected - self.rows_filtered
        made = next(count for count in (self.examples, self.groups, kept) if count is not None)
        if made - self.examples_rejected == self.rows_written and (self.groups or 0) <= kept:
            return None
        counts = ", ".join(f"{count} {stage}" for stage, count in self.row_counts.items())
        return f"the rows do not add up: {counts}"

    def to_json(self) -> bytes:
        fields = {"format_version": self.format_version, **dataclasses.asdict(self)}
        return json.dumps({**fields, "checksum": _checksum(fields)}, indent=1).encode()


def read_manifest(output: str) -> Manifest:
    """The manifest of a finished output; refuses anything else."""
    path = files.join(output, NAME)
    if not files.exists(path):
        raise Error(
            f"{output} is not a finished output: it has no {NAME}. "
            "Check the path; if a job was writing it, run that job again."
        )
    return parse_manifest(files.read(path), path)


def parse_manifest(content: bytes, path: str) -> Manifest:
    """A manifest of any released format, checked against its own checksum."""
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise Error(f"{path} is damaged, or is not a tft-sparse manifest: {error!r}") from None
    if is_newer:
        raise Error(
            f"{path} has the newer format version {version}, and this tft-sparse reads up to "
            f"{FORMAT_VERSION}. Upgrade tft-sparse."
        )
    checksum = fields.pop("checksum", None)
    manifest = _validated(fields, path)
    if version == 1 and checksum is None:
        return manifest
    # Unknown fields are a later release's, inside its checksum, or somebody's notes, outside it.
    if checksum == _checksum(fields) or checksum == _checksum(_known(fields, manifest)):
        return manifest
    raise Error(
        f"{path} is altered: its checksum differs. Restore it, or run the job again into an "
        "empty folder."
    )


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, separators=(",", ":")).encode()).hexdigest()


def _known(stored: Any, parsed: Any) -> Any:
    """`stored` without the fields that parsing it passed over."""
    if dataclasses.is_dataclass(parsed):
        parsed = vars(parsed)
    if isinstance(stored, dict):
        return {key: _known(item, parsed[key]) for key, item in stored.items() if key in parsed}
    return list(map(_known, stored, parsed)) if isinstance(stored, list) else stored


def _validated(fields: dict[str, Any], path: str) -> Manifest:
    import pydantic  # `--help` should not wait for it.

    try:
        return _adapter().validate_python(fields)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    if fault["type"] == "literal_error":
        raise Error(
            f"{path} gives {place} as {fault['input']!r}, which this tft-sparse does not know. "
            "Upgrade tft-sparse, or restore the manifest if it was altered."
        )
    raise Error(f"{path} is damaged, or is not a tft-sparse manifest: {place}: {fault['msg']}.")


@functools.cache
def _adapter() -> Any:
    import pydantic

    return pydantic.TypeAdapter(Manifest)
