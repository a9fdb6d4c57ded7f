import json

import keras
import numpy as np

import tft_sparse as tfs
from tests.loading.shop import to_list, to_rows
from tests.pipelines.examples import SAMPLES, load


def test_images_keep_their_pixels_and_are_learned_at_any_batch_size(tmp_path):
    keras.utils.set_random_seed(0)
    output = tmp_path / "images"
    model = load("images").main([str(output), "--batch-size=7"])
    assert np.isfinite(model.history.history["loss"]).all()
    assert model.history.history["accuracy"][-1] > 0.9

    rows = [json.loads(line) for line in (SAMPLES / "images.jsonl").read_text().splitlines()]
    whole = tfs.load_dataset(output, batch_size=100).get_single_element()
    assert to_list(whole["image"].dense_shape) == [60, 32, 96, 3]
    assert to_list(whole["image"]) == [
        [(p["y"], p["x"], p["channel"], np.float32(p["value"] / 255)) for p in row["pixels"]]
        for row in rows
    ]
    assert to_rows(*map(tfs.load_transform(output), rows)) == to_rows(whole)

    one_by_one = model.predict(tfs.load_dataset(output, batch_size=1, features="image"), verbose=0)
    np.testing.assert_allclose(one_by_one, model({"image": whole["image"]}), atol=1e-5)
