"""What a fit learned is saved as data."""

import json

import pyarrow.parquet as pq
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import run


def test_counts_and_summaries_are_saved_by_name(tmp_path):
    def function(x):
        n, words = x["n"], tfs.compute_and_apply_vocabulary(x["t"], name="words", top_k=1)
        weighted = tfs.compute_and_apply_vocabulary(x["t"], name="weighted", weights=0.5)
        return {
            "words": tfs.to_dense(words, tfs.max_length(x["t"])),
            "tfidf": tfs.tfidf(tfs.truncate(weighted, tfs.length_quantile(n, 0.5))),
            "z": tfs.scale_to_z_score(n),
            "unit": tfs.scale_to_0_1(n, key=n),
            "bucket": tfs.bucketize(n, num_buckets=2),
            "shifted": tfs.subtract(tfs.add(n, tfs.statistics(n).min), tfs.quantile(n, 1)),
            "stock": tfs.add(n, tft.sum(n)),
        }

    output = run(tmp_path, {"n": [1, 5], "t": [["a", "b"], ["a"]]}, function)
    assert pq.read_table(output / "fit/counts/words.parquet").to_pydict() == {
        "token": [None, None, b"a"],
        "count": [0, 1, 2],
    }
    assert list(tfs.load_vocabulary(output, "weighted").counts) == [0, 0, 1, 0.5]
    summaries = json.loads((output / "fit/summaries.json").read_text())
    assert summaries.pop("tfidf(t)")["idf"][2] == 1
    assert summaries == {
        "max_length(t)": {"length": 2},
        "length_quantile(n)": {"q": 0.5, "length": 1},
        "scale_to_z_score(n)": {"mean": 3, "deviation": 2},
        "scale_to_0_1(n)": {"min": 1, "range": 4, "keys": 2},
        "bucketize(n)": {"edges": [3]},
        "statistics(n)": {"count": 2, "mean": 3, "variance": 4, "min": 1, "max": 5},
        "quantile(n)": {"q": 1, "quantile": 5},
        "sum(n)": {"results": [6]},
    }
