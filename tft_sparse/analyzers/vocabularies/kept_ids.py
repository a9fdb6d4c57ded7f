"""`--keep-ids`: the vocabularies of an earlier output, whose tokens keep their ids in a new fit."""

import contextlib
import contextvars
import dataclasses
import hashlib
import weakref
from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tft_sparse.analyzers.vocabularies import vocabulary_file
from tft_sparse.errors import Error
from tft_sparse.output import layout, verify
from tft_sparse.rows import arrow_tensors
from tft_sparse.storage import files


@dataclasses.dataclass(frozen=True)
class EarlierVocabulary:
    """It travels to workers without its tokens, which those that need them read from `path`."""

    path: str
    sha256: str
    num_oov_buckets: int | None
    holds_ints: bool
    is_ours: bool
    """False for a form that only stock TFT writes."""

    def tokens(self) -> pa.Array:
        content = files.read(self.path) if files.exists(self.path) else None
        if content is None or hashlib.sha256(content).hexdigest() != self.sha256:
            raise Error(f"--keep-ids: {self.path} has changed during the run. Run the job again.")
        return vocabulary_file.parse_tokens(content)

    def holds(self, tokens: pa.Array) -> np.ndarray:
        """Which of these it has, by fingerprint, so that each partition need not read it again."""
        if (known := _fingerprints.get(self)) is None:
            known = _fingerprints[self] = np.append(np.sort(_fingerprint(self.tokens())), -1)
        wanted = _fingerprint(tokens)
        return known[np.searchsorted(known[:-1], wanted)] == wanted


_fingerprints: weakref.WeakKeyDictionary[EarlierVocabulary, np.ndarray] = (
    weakref.WeakKeyDictionary()
)
_tracing: contextvars.ContextVar[tuple["KeptIds", set[str]] | None] = contextvars.ContextVar(
    "kept_ids", default=None
)


@dataclasses.dataclass(frozen=True)
class KeptIds:
    output: str
    vocabularies: dict[str, EarlierVocabulary]

    @classmethod
    def of(cls, output: str) -> Self:
        """Reads the earlier output, and refuses one that is unfinished or altered."""
        manifest = verify.check_whole(output)

        listed = layout.listed(output, manifest)

        def earlier(name: str) -> EarlierVocabulary:
            entry = manifest.vocabularies[name]
            content = verify.read_listed(output, manifest, entry.path)
            is_text = not entry.path.endswith(".tfrecord.gz")
            tokens = vocabulary_file.parse_tokens(content if is_text else b"")
            return EarlierVocabulary(
                files.join(output, entry.path),
                hashlib.sha256(content).hexdigest(),
                entry.num_oov_buckets,
                _are_ints(tokens),
                is_ours=entry.num_oov_buckets is not None
                or vocabulary_file.counts_path(entry.path) in listed,
            )

        names = list(manifest.vocabularies)
        return cls(output, dict(zip(names, files.in_parallel(earlier, names), strict=True)))

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """For calling a `preprocessing_fn`."""
        used: set[str] = set()
        token = _tracing.set((self, used))
        try:
            yield
        finally:
            _tracing.reset(token)
        if self.vocabularies and not used:
            raise Error(
                "--keep-ids would keep no id, as preprocessing_fn has no tfs vocabulary with a "
                f"name that {self.output} has: {layout.some(self.vocabularies, limit=20)}."
            )


def earlier_vocabulary(name: str) -> EarlierVocabulary | None:
    """The vocabulary that the one being traced must start with, if any."""
    kept, used = _tracing.get() or (None, set())
    if kept is None or (earlier := kept.vocabularies.get(name)) is None:
        return None
    if not earlier.is_ours:
        raise Error(
            f"--keep-ids cannot keep the ids of {name!r}, which stock TFT made in {kept.output}. "
            "Give the new vocabulary another name."
        )
    used.add(name)
    return earlier


def _fingerprint(tokens: pa.Array) -> np.ndarray:
    return arrow_tensors.fingerprints(arrow_tensors.to_vector(tokens))


def _are_ints(tokens: pa.Array) -> bool:
    """Whether each is an int64 as we spell it, which "007" is not."""
    try:
        respelt = tokens.cast(pa.int64()).cast(pa.large_string()).cast(tokens.type)
    except pa.ArrowInvalid:
        return False
    return not pc.equal(respelt, tokens).false_count
