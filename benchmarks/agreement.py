"""Confirms that we and stock TFT wrote the same rows, in any order.

python -m benchmarks.agreement OURS STOCK
"""

import glob
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_transform as tft

from tft_sparse.records import columns, parsing, stable_hashes

SCALED = "price"
"""Stock TFT accumulates in float32, so z-scores agree only closely."""


def sorted_rows(output: str, id_offset: int) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row's exact features, and its z-score."""
    transform = tft.TFTransformOutput(output)
    specs = transform.transformed_feature_spec()
    hashes, scores = [], []
    for shard in glob.glob(f"{output}/data/part*"):
        for nrows, tensors in parsing.read_shard(shard, specs, 1 << 22):
            values = columns.values_of(columns.to_columns(tensors, specs, nrows))
            scores.append(values.pop(SCALED).flatten() if SCALED in values else np.zeros(nrows))
            for name, lists in values.items():
                if transform.vocabulary_file_by_name(name):
                    ids = pc.add(lists.flatten(), id_offset)
                    values[name] = pa.LargeListArray.from_arrays(lists.offsets, ids)
            hashes.append(stable_hashes.combined(values.items()))
    all_hashes, all_scores = np.concatenate(hashes), np.concatenate(scores)
    order = np.lexsort([all_scores, all_hashes])
    return all_hashes[order], all_scores[order]


if __name__ == "__main__":
    ours, stock = sorted_rows(sys.argv[1], 0), sorted_rows(sys.argv[2], 2)
    np.testing.assert_array_equal(ours[0], stock[0], "ids, rates or labels differ")
    np.testing.assert_allclose(ours[1], stock[1], rtol=1e-3, atol=1e-3)
