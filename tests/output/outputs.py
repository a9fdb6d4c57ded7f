"""Small stand-ins for a job's output, for tests of the commit and of its checks."""

import gzip
import hashlib

from tft_sparse.output.folder import OutputFolder
from tft_sparse.output.manifest import File, Manifest, Shard, VocabularyEntry
from tft_sparse.storage import files

VOCABULARY = "transform_fn/assets/items"


def shard(number, split="data"):
    return f"{split}/part-{number:05}.tfrecord.gz"


def stage(folder, label, shards=2, split="data"):
    """Stages files that all hold `label`; returns the arguments of `commit`."""
    staged = {}

    def put(path):
        content = gzip.compress(f"{label} {path}".encode(), mtime=0)
        staged[path] = files.join(folder.staging, path)
        files.write(staged[path], content)
        return path, len(content), hashlib.sha256(content).hexdigest()

    manifest = Manifest(
        written_by="a test",
        input=label,
        input_schema={},
        features={},
        vocabularies={"items": VocabularyEntry(VOCABULARY, 1, 1)},
        compression="gzip",
        splits={split: [Shard(*put(shard(number, split)), 1, "0") for number in range(shards)]},
        rows_read=shards,
        rows_rejected=0,
        rows_checked_alone=0,
        files=[File(*put(VOCABULARY)), File(*put("report.html"))],
    )
    return manifest, staged


def publish(output, label, overwrite=False, **layout):
    with OutputFolder(output, overwrite=overwrite) as folder:
        folder.commit(*stage(folder, label, **layout))


def contents(folder):
    """Every file's bytes by its relative path."""
    return {
        entry.path.removeprefix(f"{folder}/"): files.read(entry.path)
        for entry in files.walk(str(folder))
    }
