"""The plain steps of counting, with more bundles than a pipeline could afford."""

import collections
import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

from tft_sparse.analyzers.vocabularies import counting, string_counts, vocabulary_file
from tft_sparse.analyzers.vocabularies.string_counts import StringCounts
from tft_sparse.analyzers.vocabularies.vocabulary_spec import VocabularySpec, staged_counts
from tft_sparse.storage import files

_random = random.Random(0)
BUNDLES = [[int(_random.paretovariate(0.3)) % 5000 for _ in range(300)] for _ in range(12)]
COUNTS = collections.Counter(str(token) for bundle in BUNDLES for token in bundle)
RANKED = sorted(COUNTS, key=lambda token: (COUNTS[token], token), reverse=True)


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(counting, "_PENDING_BYTES", 0)
    monkeypatch.setattr(counting, "_HELD_BYTES", 0)


@pytest.fixture
def rows_grouped(monkeypatch):
    sizes, plain = [], counting._sum
    monkeypatch.setattr(counting, "_sum", lambda t: sizes.append(sum(map(len, t))) or plain(t))
    return sizes


def merged_partitions(spec, as_text=False):
    partitions = collections.defaultdict(list)
    counter = counting.TokenCounter([spec])
    for bundle in BUNDLES:
        tokens = np.array([b"%d" % n for n in bundle], object) if as_text else np.array(bundle)
        for partition, counts in [*counter.add([tokens]), *counter.flush()]:
            partitions[partition].append(counts)
    return (counting.merge_partition(iter(some), [spec]) for some in partitions.values())


@pytest.mark.parametrize("as_text", [False, True])
def test_dropped_tokens_are_counted_under_their_unknown_id(tmp_path, no_room, as_text):
    spec = VocabularySpec("v", ("token",), not as_text, top_k=9, num_oov_buckets=3)
    (path,) = counting.write_files(merged_partitions(spec, as_text), [spec], str(tmp_path))
    assert vocabulary_file.parse_tokens(files.read(path)).to_pylist() == [
        token.encode() for token in RANKED[:9]
    ]
    dropped = RANKED[9:]
    buckets = tf.strings.to_hash_bucket_fast(dropped, 3) if as_text else np.int64(dropped) % 3
    unknown = np.bincount(buckets, [COUNTS[token] for token in dropped]).tolist()
    counts = vocabulary_file.parse_counts(files.read(staged_counts(path)))
    assert counts == [0, *unknown, *map(COUNTS.get, RANKED[:9])]


def test_no_step_holds_every_token_unless_all_are_kept(tmp_path, no_room, monkeypatch):
    spec = VocabularySpec("v", ("token",), True, top_k=len(COUNTS) // 20)
    partitions = list(merged_partitions(spec))
    assert sum(len(each.counts) for each in partitions) > 0.99 * len(COUNTS)
    sizes, plain = [], spec.prune
    monkeypatch.setattr(spec, "prune", lambda ranked: sizes.append(len(ranked)) or plain(ranked))
    counting.write_files(iter(partitions), [spec], str(tmp_path))
    assert max(sizes) < 4 * spec.top_k


def test_merging_regroups_each_row_only_a_few_times(no_room, rows_grouped):
    spec = VocabularySpec("v", ("token",), False)
    tokens = pa.array([b"%d" % n for n in range(200_000)], pa.large_binary())
    columns = {"spec": np.zeros(len(tokens), np.int32), "token": tokens, "count": np.ones(200_000)}
    batches = [pa.record_batch(columns).take(np.arange(n, n + 500)) for n in range(0, 200_000, 500)]
    assert len(counting.merge_partition(batches, [spec]).counts) == 200_000
    assert sum(rows_grouped) < 5 * 200_000


# Every length around a word and a key, strings that differ in one byte, and trailing zeros.
STRINGS = st.binary(max_size=40) | st.builds(
    lambda length, last: b"\0" * length + last, st.integers(0, 34), st.sampled_from([b"", b"\xff"])
)


def counted(batches):
    counts = StringCounts()
    for batch in batches:
        counts.add(pa.array([b"outside the slice", *batch], pa.large_binary())[1:])
    pairs = list(zip(*counts.table().to_pydict().values(), strict=True))
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@given(st.lists(st.lists(STRINGS, max_size=150)))
def test_strings_are_counted_exactly(batches):
    assert counted(batches * 2) == collections.Counter(s for batch in batches * 2 for s in batch)


def test_counts_survive_the_table_growing():
    batches = [[b"%d" % n * (n % 9) for n in range(step, 30_000, step)] for step in (7, 1, 3)]
    assert counted(batches) == collections.Counter(s for batch in batches for s in batch)


def test_long_strings_with_one_hash_are_told_apart():
    # The hash folds in a word at a time, so a second word can undo a different first one.
    with np.errstate(over="ignore"):
        start = np.uint64(string_counts._SEED + 16)
        words = [(n, string_counts._mix.py_func(start, np.uint64(n))) for n in (1, 2)]
    first, second = (np.array(pair, np.uint64).tobytes() for pair in words)
    assert counted([[first, second, first]]) == {first: 2, second: 1}
