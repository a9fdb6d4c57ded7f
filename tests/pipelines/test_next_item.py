import keras
import numpy as np
import tensorflow as tf

import tft_sparse as tfs
from tests.pipelines.examples import load

next_item = load("next_item")


def test_the_export_predicts_the_next_item_from_a_raw_history(tmp_path, capsys):
    keras.utils.set_random_seed(0)
    model = next_item.main([str(tmp_path), "--epochs=5", "--batch-size=16"])
    assert "After a tent and a stove: ['lantern'" in capsys.readouterr().out

    history = ["pen", "never seen", "ink"] * 9  # Longer than any in training.
    tokens = tfs.load_vocabulary(tmp_path / "records", "items").tokens
    ids = [tokens.index(item) if item in tokens else 1 for item in history[::-1]]
    expected = model({"history": np.array([ids[: next_item.HISTORY]])})
    served = tf.saved_model.load(tmp_path / "model")
    scores = served.serve({"item": tf.ragged.constant([history])})
    np.testing.assert_allclose(scores, expected, atol=1e-5)
