"""Our encoder beside tfx-bsl's, and our frames beside TensorFlow's."""

import gzip

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st
from tfx_bsl.coders import example_coder

import tft_sparse as tfs
from tests.records.frames import framed, unframed
from tft_sparse.records import parsing, shards

# Lengths and numbers on both sides of each size of varint.
EDGES = [0, -1, -(2**63), 2**63 - 1, *(2**bits + by for bits in range(7, 63, 7) for by in (-1, 0))]
NAMES = st.text("abZ.$é ", min_size=1) | st.just("k" * 200)
VALUES = {
    pa.int64(): st.sampled_from(EDGES) | st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(width=32),
    pa.large_binary(): st.binary() | st.sampled_from([127, 128, 16383, 16384]).map(bytes),
}


@st.composite
def batches(draw):
    rows = draw(st.integers(1, 5))
    stored = {}
    for name in draw(st.sets(NAMES, min_size=1, max_size=4)):
        kind = draw(st.sampled_from(list(VALUES)))
        lists = st.builds(
            list.__mul__, st.lists(VALUES[kind], max_size=4), st.sampled_from([1, 40])
        )
        hidden, *cells = draw(st.lists(lists, min_size=rows + 1, max_size=rows + 1))
        stored[name] = pa.array([hidden, *cells], pa.large_list(kind))[1:]
    return stored


def canonical(record):
    return tf.train.Example.FromString(record).SerializeToString(deterministic=True)


@settings(max_examples=100)
@given(batches())
def test_the_records_are_those_of_tfx_bsl_in_the_frames_of_tensorflow(stored):
    content, ends = shards.to_records(stored)
    ours = unframed(content)
    theirs = example_coder.RecordBatchToExamplesEncoder().encode(pa.record_batch(stored))
    assert list(map(canonical, ours)) == list(map(canonical, theirs))
    assert framed(ours) == content.tobytes()
    assert np.diff(ends, prepend=0).tolist() == [len(record) + 16 for record in theirs]


SPECS = {"n": tf.io.FixedLenFeature([], tf.int64)}
SHARD = framed(
    tf.train.Example(
        features={"feature": {"n": {"int64_list": {"value": [n]}}}}
    ).SerializeToString()
    for n in (1, 300, -5)
)


def read(path, content, batch_bytes=1000):
    path.write_bytes(content)
    batches = parsing.read_shard(str(path), SPECS, batch_bytes)
    return [n for _, features in batches for n in features["n"].numpy()]


@pytest.mark.parametrize("batch_bytes", [1, 17, 40, 1000])
def test_frames_are_found_wherever_a_read_ends(tmp_path, batch_bytes):
    assert read(tmp_path / "shard", SHARD, batch_bytes) == [1, 300, -5]


def test_every_flipped_bit_and_every_cut_inside_a_frame_is_refused(tmp_path):
    damaged = [
        SHARD[:at] + bytes([SHARD[at] ^ 1 << at % 8]) + SHARD[at + 1 :] for at in range(len(SHARD))
    ]
    for content in [*damaged, *(SHARD[:-lost] for lost in range(1, 30))]:
        with pytest.raises(tfs.Error, match="cannot read"):
            read(tmp_path / "shard", content)
    compressed = gzip.compress(SHARD)
    for kept in range(1, len(compressed)):
        with pytest.raises(tfs.Error, match="cannot read"):
            read(tmp_path / "shard.gz", compressed[:kept])


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_second_run_writes_the_same_bytes(tmp_path, compression):
    rows = [{f"c{column}": [row] * column for column in range(1, 12)} for row in range(50)]
    first, second = (tfs.run(rows, tmp_path / name, compression=compression) for name in "ab")
    assert first.shards == second.shards
