"""manifest.json: the record of a finished output. docs/output.md describes the format."""

import dataclasses
import json
from typing import Any, Literal

from tft_sparse.errors import Error
from tft_sparse.schema.features import Feature
from tft_sparse.storage import files

FORMAT_VERSION = 1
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
    rows_checked_alone: int
    """How many rows gave the same result alone as in their batch."""
    files: list[File]
    """Every other file that the job wrote, apart from the manifest itself."""

    @property
    def rows_written(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def shards(self) -> list[Shard]:
        return [shard for shards in self.splits.values() for shard in shards]

    def to_json(self) -> bytes:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        return json.dumps(fields, indent=1).encode()


def read_manifest(output: str) -> Manifest:
    """The manifest of a finished output; refuses anything else."""
    path = files.join(output, NAME)
    if not files.exists(path):
        raise Error(
            f"{output} is not a finished output: it has no {NAME}. "
            "If a job was writing it, run that job again."
        )
    try:
        fields = json.loads(files.read(path))
        version = fields.pop("format_version")
        if version <= FORMAT_VERSION:
            return _from_fields(fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"{path} is damaged, or is not a tft-sparse manifest: {error!r}") from None
    raise Error(
        f"{output} has the newer format version {version}, and this tft-sparse reads up to "
        f"{FORMAT_VERSION}. Upgrade tft-sparse."
    )


def _from_fields(fields: dict[str, Any]) -> Manifest:
    fields["features"] = {name: Feature(**item) for name, item in fields["features"].items()}
    fields["vocabularies"] = {
        name: VocabularyEntry(**item) for name, item in fields["vocabularies"].items()
    }
    fields["splits"] = {
        name: [Shard(**shard) for shard in shards] for name, shards in fields["splits"].items()
    }
    fields["files"] = [File(**item) for item in fields["files"]]
    return Manifest(**fields)
