"""Which of the counted tokens a vocabulary keeps, in which order, and the count of each id."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tft_sparse.analyzers.vocabularies import counting, vocabulary_file
from tft_sparse.analyzers.vocabularies.kept_ids import EarlierVocabulary
from tft_sparse.errors import Error
from tft_sparse.rows import arrow_tensors
from tft_sparse.schema.arrow_compat import concat_batches
from tft_sparse.storage import files


@dataclasses.dataclass
class VocabularySpec(counting.Spec):
    filename: str
    columns: tuple[str, ...]
    holds_ints: bool
    top_k: int | None = None
    frequency_threshold: float | None = None
    earlier: EarlierVocabulary | None = None
    """Its tokens come first, whether or not they qualify."""
    num_oov_buckets: int = 1
    """Set when the vocabulary is applied, to count the dropped tokens by their unknown id."""
    file_count = 1

    def apply_with(self, num_oov_buckets: int) -> None:
        if self.earlier and self.earlier.num_oov_buckets not in (None, num_oov_buckets):
            raise Error(
                f"`num_oov_buckets` is {num_oov_buckets}, but was {self.earlier.num_oov_buckets} "
                f"for {self.earlier.path}, so every id would move. Change it back, or leave out "
                "--keep-ids."
            )
        self.num_oov_buckets = num_oov_buckets

    def prune(self, ranked: pa.RecordBatch) -> tuple[pa.RecordBatch, Any]:
        if (qualified := self._qualified(ranked)) == len(ranked):
            return ranked, 0
        kept, dropped = ranked[:qualified], ranked[qualified:]
        if self.earlier:
            stays = self.earlier.holds(dropped["token"])
            kept, dropped = concat_batches([kept, dropped.filter(stays)]), dropped.filter(~stays)
        return kept, self._unknown_counts(dropped)

    def write(self, ranked: pa.RecordBatch, dropped: Any, folder: str) -> list[str]:
        tokens, counts = ranked["token"], ranked["count"].to_numpy()
        if self.earlier:
            tokens, counts = _after(self.earlier.tokens(), tokens, counts)
        path = files.join(folder, self.filename)
        files.write(path, vocabulary_file.format_tokens(tokens))
        counts = np.concatenate([[0], np.zeros(self.num_oov_buckets) + dropped, counts])
        counts = counts if "count" in self.columns else counts.astype(np.int64)
        files.write(staged_counts(path), vocabulary_file.format_counts(tokens, counts))
        return [path]

    def _qualified(self, ranked: pa.RecordBatch) -> int:
        """How many of the first tokens pass `top_k` and `frequency_threshold`."""
        counts = ranked["count"][: self.top_k]
        if self.frequency_threshold is None:
            return len(counts)
        return pc.greater_equal(counts, float(self.frequency_threshold)).true_count

    def _unknown_counts(self, dropped: pa.RecordBatch) -> np.ndarray:
        counts, tokens = dropped["count"].to_numpy(), dropped["token"]
        if self.num_oov_buckets == 1:
            return counts.sum(keepdims=True)
        vector = arrow_tensors.to_vector(tokens.cast(pa.int64()) if self.holds_ints else tokens)
        return np.bincount(oov_bucket(vector, self.num_oov_buckets), counts, self.num_oov_buckets)


def _after(earlier: pa.Array, tokens: pa.Array, counts: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The earlier tokens and then the new ones, with their counts in this fit."""
    lines = pc.index_in(tokens, earlier).fill_null(-1).to_numpy()
    is_new = lines < 0
    earlier_counts = np.bincount(lines[~is_new], counts[~is_new], len(earlier))
    all_tokens = pa.concat_arrays([earlier, tokens.filter(is_new)])
    return all_tokens, np.concatenate([earlier_counts, counts[is_new]])


def staged_counts(path: str) -> str:
    """Where the counts of a vocabulary file wait until the transform is saved."""
    return f"{path}.parquet"


def oov_bucket(tokens: tf.Tensor, count: int) -> tf.Tensor:
    """The same spread of unknown tokens as in Keras's lookup layers."""
    if tokens.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(tokens, count)
    return tokens % count
