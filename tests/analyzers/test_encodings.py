"""multi_hot and tfidf, from one analysis under stock tft_beam."""

import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import FLOAT, INT, TEXT, fit, per_row

RANDOM = np.random.default_rng(0)
DOCUMENTS = [[f"w{n}" for n in RANDOM.zipf(1.5, size) % 20] for size in (5, 0, 30, 1, 12, 7, 0)]
COLUMNS = {
    "tags": (TEXT, [["a", "b", "a"], ["b", "a", "c"], [], ["a"]]),
    "per_tag": (FLOAT, [[1, 2, 4], [0, -1, 0.5], [], []]),
    "per_row": (INT, [[10], [], [3], [2]]),
    "words": (TEXT, DOCUMENTS),
}


def preprocessing_fn(inputs, words_file):
    tags = tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags")
    words = tfs.compute_and_apply_vocabulary(inputs["words"], name="words")
    outputs = {
        "hot": tfs.multi_hot(tags),
        "hot_from_dense": tfs.multi_hot(tfs.to_dense(tags, 5, side="left")),
        "hot_from_ragged": tfs.multi_hot(tfs.pad(tfs.to_ragged(tags), 5, value=-1)),
        "per_tag": tfs.multi_hot(tags, weights=inputs["per_tag"]),
        "per_row": tfs.multi_hot(tags, weights=inputs["per_row"]),
        "buckets": tfs.multi_hot(tfs.bucketize(inputs["per_row"], 3)),
        "tags_tfidf": tfs.tfidf(tags, norm=None),
        "tfidf": tfs.tfidf(words),
        "tfidf_from_dense": tfs.tfidf(tfs.to_dense(words, 40)),
    }
    # From a file, because stock TFT cannot chain three analyzers on FnApiRunner.
    listed = tfs.tfidf(tfs.apply_vocabulary(inputs["words"], words_file))
    for name, encoded in ("hot", outputs["hot"]), ("tfidf", listed):
        _, values = tfs.coo.to_lists(encoded)
        outputs[f"{name}_entries"] = per_row(inputs, tfs.statistics(values).count)
    return outputs


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    words_file = folder / "listed.txt"
    words_file.write_text("".join(f"w{n}\n" for n in range(20)))
    return fit(lambda inputs: preprocessing_fn(inputs, str(words_file)), COLUMNS, folder)


def dense(tensor):
    """This also checks that the indices are in order and distinct."""
    return tf.sparse.to_dense(tensor).numpy()


@pytest.mark.parametrize("name", ["hot", "hot_from_dense", "hot_from_ragged"])
def test_multi_hot_marks_each_id_once_and_ignores_padding(fitted, name):
    expected = [[0, 0, 1, 1, 0], [0, 0, 1, 1, 1], [0] * 5, [0, 0, 1, 0, 0], *[[0] * 5] * 3]
    assert dense(fitted.results[name]).tolist() == expected
    assert fitted.results[name].values.shape == [6]


def test_weights_follow_the_arithmetic_rule_and_add_up(fitted):
    nothing = [0] * 5
    per_tag = [[0, 0, 5, 2, 0], [0, 0, -1, 0, 0.5], nothing, nothing]
    assert dense(fitted.results["per_tag"])[:4].tolist() == per_tag
    by_row = [[0, 0, 20, 10, 0], nothing, nothing, [0, 0, 2, 0, 0]]
    assert dense(fitted.results["per_row"])[:4].tolist() == by_row


def test_multi_hot_takes_buckets(fitted):
    expected = [[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]]
    assert dense(fitted.results["buckets"])[:4].tolist() == expected


@pytest.mark.parametrize("name", ["tfidf", "tfidf_from_dense"])
def test_tfidf_is_scikit_learns(fitted, name):
    tokens = [token.decode() for token in fitted.output.vocabulary_by_name("words")]
    expected = TfidfVectorizer(analyzer=list, vocabulary=tokens).fit_transform(DOCUMENTS).toarray()
    scores = dense(fitted.results[name])
    np.testing.assert_allclose(scores[:, 2:], expected, rtol=1e-6)
    assert not scores[:, :2].any()


def test_unknown_tokens_land_in_the_unknown_column(fitted):
    later = fitted.apply({"tags": (TEXT, [["zz", "a", "yy"]])})
    assert dense(later["hot"]).tolist() == [[0, 1, 1, 0, 0]]
    expected = [[0, 2 * (1 + np.log(8 / 1)), 1 + np.log(8 / 4), 0, 0]]
    np.testing.assert_allclose(dense(later["tags_tfidf"]), expected, rtol=1e-6)


def test_a_row_scores_the_same_alone_as_in_a_batch(fitted):
    for document, expected in zip(DOCUMENTS, dense(fitted.results["tfidf"]), strict=True):
        alone = fitted.apply({"words": (TEXT, [document])})["tfidf"]
        assert dense(alone).tolist() == [expected.tolist()]
    assert dense(fitted.apply({})["tags_tfidf"]).shape == (0, 5)


def test_results_are_written_with_their_positions(fitted):
    for name, size in ("hot", 5), ("tags_tfidf", 5), ("buckets", 4):
        assert isinstance(fitted.spec[name], tf.io.SparseFeature)
        assert fitted.spec[name].size == [size]


def test_an_analyzer_downstream_sees_the_final_results(fitted):
    assert fitted.scalar("hot_entries") == 6
    assert fitted.scalar("tfidf_entries") == sum(len(set(document)) for document in DOCUMENTS)


def test_multi_hot_needs_no_analysis_and_has_a_static_width(tmp_path):
    path = tmp_path / "tags.txt"
    path.write_text("a\nb\n")
    tags = tf.ragged.constant([["b", "zz", "b"], []])

    def counts(tags):
        result = tfs.multi_hot(tfs.apply_vocabulary(tags, path), weights=1)
        assert result.shape[1] == 4
        return result

    for function in counts, tf.function(counts, autograph=False):
        assert dense(function(tags)).tolist() == [[0, 1, 0, 2], [0, 0, 0, 0]]
