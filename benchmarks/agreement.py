"""Confirms that we and a peer wrote the same rows, in any order.

python -m benchmarks.agreement OURS PEER
"""

import glob
import os
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft

from tft_sparse.records import columns, stable_hashes

SCALED = "price"
"""Peers accumulate in another order or type, so z-scores agree only closely."""


def sorted_rows(output: str, ours: str) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row's exact features, and its z-score. Polars saves no schema of its own."""
    is_stock = os.path.isdir(f"{output}/temp")
    transform = tft.TFTransformOutput(output if is_stock else ours)
    specs = transform.transformed_feature_spec()
    hashes, scores = [], []
    for records in tf.data.TFRecordDataset(glob.glob(f"{output}/data/part*")).batch(16_384):
        tensors = tf.io.parse_example(records, specs)
        values = columns.values_of(columns.to_columns(tensors, specs, len(records)))
        scores.append(values.pop(SCALED).flatten() if SCALED in values else np.zeros(len(records)))
        for name, lists in values.items():
            if is_stock and transform.vocabulary_file_by_name(name):
                values[name] = pa.LargeListArray.from_arrays(lists.offsets, pc.add(lists.values, 2))
        hashes.append(stable_hashes.combined(values.items()))
    all_hashes, all_scores = np.concatenate(hashes), np.concatenate(scores)
    order = np.lexsort([all_scores, all_hashes])
    return all_hashes[order], all_scores[order]


if __name__ == "__main__":
    ours, peer = (sorted_rows(output, sys.argv[1]) for output in sys.argv[1:])
    np.testing.assert_array_equal(ours[0], peer[0], "ids, rates or labels differ")
    np.testing.assert_allclose(ours[1], peer[1], rtol=1e-3, atol=1e-3)
