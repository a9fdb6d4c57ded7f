import collections
import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.loading.shop import example, to_rows
from tests.pipelines.examples import SAMPLES, in_any_order, load

sessions = load("sessions")


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    keras.utils.set_random_seed(0)
    return folder, sessions.main([str(folder), "--epochs=3"])


def test_every_row_is_served_as_it_was_written(trained):
    output = trained[0] / "records"
    written = [
        to_rows(*tfs.load_dataset(output, split, batch_size=7)) for split in ("train", "eval")
    ]
    served = to_rows(*map(tfs.load_transform(output), read(SAMPLES / "sessions.jsonl")))
    assert in_any_order(served) == in_any_order(written[0] + written[1])


def test_the_report_describes_what_was_written(trained):
    output = trained[0] / "records"
    ids = tfs.load_dataset(output, "eval", batch_size=1000).get_single_element()["items"].numpy()
    top = tfs.load_vocabulary(output, "items").tokens[2]
    report = re.sub("(<.*?>)+", "|", (output / "report.html").read_text())
    assert f"|Unknown tokens|0%|{(ids == 1).sum() / (ids > 0).sum():.1%}|" in report
    assert f"|Top tokens|{top}|" in report


def test_the_loss_is_finite_and_falls_though_some_rows_are_empty(trained):
    assert any(not row["events"] for row in read(SAMPLES / "sessions.jsonl"))
    history = trained[1].history.history
    assert np.isfinite(history["loss"] + history["val_loss"]).all()
    assert history["loss"][-1] < history["loss"][0]


def test_the_export_serves_an_unseen_item_an_overlong_list_and_an_empty_request(trained):
    folder, model = trained
    items, actions = (
        tfs.load_vocabulary(folder / "records", n).tokens for n in ("items", "actions")
    )

    def session(aids):
        kinds, times = ["clicks"] * len(aids), list(range(len(aids)))
        return example(**{"events.aid": aids, "events.type": kinds, "events.ts": times})

    requests = [session([-5]), session([int(items[2])] * 100 + [int(items[3])]), b""]
    ids = np.array([[1] + [0] * 19, [2] * 19 + [3], [0] * 20])
    progress = np.array([np.zeros(20), np.arange(81, 101) / 100, np.zeros(20)])
    features = {"items": ids, "actions": (ids > 0) * actions.index("clicks"), "progress": progress}
    served = tf.saved_model.load(folder / "model")
    chances = served.serve_examples(tf.constant(requests))
    assert np.isfinite(chances).all()
    np.testing.assert_allclose(chances, model(features), atol=1e-5)


def test_otto_equals_plain_python(public_data, tmp_path):
    source = public_data / "otto" / "sessions.jsonl"
    schema = SAMPLES.parents[1] / "schemas" / "sessions.json"
    tfs.run(str(source), tmp_path / "out", sessions.preprocessing_fn, schema=schema)
    written = to_rows(*tfs.load_dataset(tmp_path / "out", batch_size=8))
    rows = read(source)
    browsed = [[event for event in row["events"] if event["type"] != "orders"] for row in rows]

    def last(values):
        return (values[-20:] + [0] * 20)[:20]

    def ids(field):
        counts = collections.Counter(str(event[field]) for events in browsed for event in events)
        ranked = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
        return [last([2 + ranked.index(str(e[field])) for e in events]) for events in browsed]

    assert [row["items"] for row in written] == ids("aid")
    assert [row["actions"] for row in written] == ids("type")
    for row, events, result in zip(rows, browsed, written, strict=True):
        elapsed = [event["ts"] - events[0]["ts"] for event in events]
        assert result["progress"] == pytest.approx(last([t / (max(elapsed) or 1) for t in elapsed]))
        assert result["ordered"] == (len(events) < len(row["events"]))
