import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import example, to_rows
from tests.pipelines.examples import SAMPLES, in_any_order, load

ranking = load("ranking")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranking")
    keras.utils.set_random_seed(0)
    return folder, ranking.main([str(folder), "--epochs=3"])


def test_the_second_night_keeps_the_ids_and_what_the_model_had_learned(trained):
    folder, (first, second) = trained
    old, new = (tfs.load_vocabulary(folder / night, "items") for night in ("night1", "night2"))
    assert (old.size, new.size, new.tokens[: old.size]) == (22, 26, old.tokens)

    grown = ranking.build_model(folder / "night2")
    ranking.carry_over(first, grown)
    batch, _ = next(
        iter(tfs.load_dataset(folder / "night1", "eval", batch_size=99, label="clicked"))
    )
    np.testing.assert_allclose(grown(batch), first(batch), atol=1e-6)
    assert second.history.history["val_auc"][-1] > 0.8


def test_a_row_with_its_impression_is_served_as_it_was_written(trained):
    output = trained[0] / "night2"
    rows = list(map(json.loads, (SAMPLES / "ranking_night2.jsonl").read_text().splitlines()))
    batches = [
        b for name in ("train", "eval") for b in tfs.load_dataset(output, name, batch_size=99)
    ]
    assert in_any_order(to_rows(tfs.load_transform(output)(rows))) == in_any_order(
        to_rows(*batches)
    )


def test_a_request_needs_neither_the_fold_nor_the_target(trained):
    folder, (_, model) = trained
    transform = tfs.load_transform(folder / "night2", label="clicked")
    features = transform({"country": "JP", "history": ["i3"], "item": "i1"})
    tensors = {"country": [["JP"]], "history": [["i3"]], "item": [["i1"]]}
    assert to_rows(transform({n: tf.constant(x) for n, x in tensors.items()})) == to_rows(features)
    request = example(country=["JP"], history=["i3"], item=["i1"])
    served = tf.saved_model.load(folder / "model")
    np.testing.assert_allclose(served.serve_examples([request]), model(features), atol=1e-6)
