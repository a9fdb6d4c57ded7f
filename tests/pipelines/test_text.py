import csv

import numpy as np
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import tft_sparse as tfs
from tests.loading.shop import to_rows
from tests.pipelines.examples import SAMPLES, load

text = load("text")


def read(path):
    with path.open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines, ["text", "labels", "id"], delimiter="\t"))


def test_the_sample_is_learned_from_sparse_batches_and_served_as_written(tmp_path):
    model, accuracy = text.main([str(tmp_path)])
    assert accuracy > 0.9
    assert np.isfinite(model.history.history["loss"]).all()

    transform = tfs.load_transform(tmp_path / "train")
    for name in ("train", "dev"):
        written = to_rows(*tfs.load_dataset(tmp_path / name, batch_size=16))
        assert to_rows(*map(transform, read(SAMPLES / f"text_{name}.tsv"))) == written
        assert [] in [row["tfidf"] for row in written]

    batch = text.batches(tmp_path / "train", shuffle=False).element_spec
    step = tf.function(model.train_step, autograph=False).get_concrete_function(batch)
    width = tfs.load_vocabulary(tmp_path / "train", "words").size
    shapes = [tensor.shape for op in step.graph.get_operations() for tensor in op.outputs]
    known = [shape.as_list() for shape in shapes if shape.rank]
    assert [width, text.CLASSES] in known
    assert [None, width] not in known
    assert "SparseToDense" not in {op.type for op in step.graph.get_operations()}


def test_goemotions_is_within_two_points_of_scikit_learn(public_data, tmp_path):
    def single_label(path):
        rows = [row for row in read(path) if "," not in row["labels"]]
        return [row["text"] for row in rows], [row["labels"] for row in rows]

    train, dev = (public_data / "goemotions" / f"{name}.tsv" for name in ("train", "dev"))
    reference = make_pipeline(TfidfVectorizer(), LogisticRegression(solver="newton-cg"))
    with threadpool_limits(1):  # On a busy machine, BLAS threads wait for each other for minutes.
        expected = reference.fit(*single_label(train)).score(*single_label(dev))
    _, accuracy = text.main([str(tmp_path), str(train), str(dev)])
    print(f"scikit-learn: {expected:.1%}")
    assert abs(accuracy - expected) < 0.02
