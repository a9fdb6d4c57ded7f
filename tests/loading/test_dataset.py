import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import run
from tests.loading.shop import to_list, to_rows
from tft_sparse.loading import records
from tft_sparse.output.manifest import read_manifest
from tft_sparse.records.specs import parsing_spec


def whole(output, **options):
    return tfs.load_dataset(output, batch_size=100, **options).get_single_element()


def ids(dataset):
    return [row["id"] for row in to_rows(*dataset)]


def test_features_have_their_own_names_and_static_shapes(shop):
    batch = whole(shop)
    assert batch["ids"].to_list() == [[2, 3, 2], [3, 2, 4, 2], [], [2], []]
    assert batch["names"].to_list()[2:] == [[], [b"a"], []]
    assert batch["pages"].to_list() == [[[1, 2], []], [], [[1, 2]], [], []]
    assert to_list(batch["last"]) == [[3, 2], [4, 2], [0, 0], [2, 0], [0, 0]]
    assert to_list(batch["hot"])[2:] == [[], [(2, 1.0)], []]
    spec = tfs.load_dataset(shop, batch_size=2).element_spec
    assert spec["hot"] == tf.SparseTensorSpec([None, 5], tf.float32)
    assert spec["last"] == tf.TensorSpec([None, 2], tf.int64)


def test_lists_as_sparse_or_dense_while_positional_features_stay_sparse(shop):
    sparse, dense = whole(shop, lists="sparse"), whole(shop, lists="dense")
    assert to_list(sparse["ids"])[2:] == [[], [(0, 2)], []]
    assert to_list(sparse["names"])[2:] == [[], [(0, b"a")], []]
    assert to_list(dense["ids"])[2:] == [[0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]]
    assert to_list(dense["names"])[3] == [b"a", b"", b"", b""]
    assert to_list(dense["pages"])[2] == [[1, 2], [0, 0]]
    assert isinstance(dense["hot"], tf.SparseTensor)


def test_the_parsing_spec_is_the_written_schema(shop):
    stock = tft.TFTransformOutput(str(shop)).transformed_feature_spec()
    assert parsing_spec(read_manifest(str(shop)).features) == stock


def test_labels_and_chosen_features(shop):
    features, label = whole(shop, label="price", features=["id", "price"])
    assert (list(features), to_list(label)) == (["id"], [2, 0, -1, 8, -1])
    features, labels = whole(shop, label=["price", "label"])
    assert labels.keys() == {"price", "label"}
    assert not labels.keys() & features.keys()


def test_a_multi_hot_label_and_a_weight_feed_keras(shop):
    batches = tfs.load_dataset(
        shop, batch_size=5, label="hot", weight="id", features=["last", "id"]
    )
    features, label, weight = batches.get_single_element()
    assert (list(features), to_list(weight)) == (["last"], [0, 1, 2, 3, 4])
    assert to_list(label)[:3] == [[0, 0, 1, 1, 0], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]]
    assert isinstance(whole(shop, label="hot", lists="sparse")[1], tf.SparseTensor)

    last = keras.Input([2])
    model = keras.Model(
        {"last": last}, keras.layers.Dense(5, "sigmoid", kernel_initializer="zeros")(last)
    )
    model.compile("sgd", "binary_crossentropy", metrics=["binary_accuracy"], run_eagerly=True)
    (loss,) = model.fit(batches, shuffle=False, verbose=0).history["loss"]
    assert loss == pytest.approx(np.log(2) * np.mean([0, 1, 2, 3, 4]))


def test_epochs_and_remainders(shop):
    twice = tfs.load_dataset(shop, batch_size=2, epochs=2, features="id")
    assert (len(twice), ids(twice)) == (6, [0, 1, 2, 3, 4] * 2)
    even = tfs.load_dataset(shop, batch_size=2, epochs=None, drop_remainder=True, features="id")
    assert ids(even.take(3)) == [0, 1, 2, 3, 0, 1]
    assert even.element_spec["id"].shape == [2]


def test_each_shuffled_epoch_has_every_row_once_in_a_seeded_order(shop):
    options = {"batch_size": 2, "shuffle": True, "seed": 1, "epochs": 4, "features": "id"}
    order = ids(tfs.load_dataset(shop, **options))
    epochs = [tuple(order[start : start + 5]) for start in range(0, 20, 5)]
    assert [sorted(epoch) for epoch in epochs] == [[0, 1, 2, 3, 4]] * 4
    assert len(set(epochs)) > 1
    assert ids(tfs.load_dataset(shop, **options)) == order


@pytest.fixture
def copy(shop, tmp_path):
    return shutil.copytree(shop, tmp_path / "copy")


def shard(output):
    return next((output / "data").iterdir())


def test_only_the_shards_of_the_manifest_are_read(copy):
    shutil.copy(shard(copy), copy / "data" / "part-99999.tfrecord.gz")
    assert ids(tfs.load_dataset(copy, batch_size=2)) == [0, 1, 2, 3, 4]


def test_an_output_replaced_during_training_is_not_mixed_in(copy):
    dataset = tfs.load_dataset(copy, batch_size=2)
    manifest = copy / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "input": "newer"}))
    with pytest.raises(tf.errors.InvalidArgumentError, match="written again"):
        list(dataset)


@pytest.mark.parametrize("format_1", [False, True])
def test_an_output_replaced_in_mid_epoch_gives_no_row_of_the_new_one(tmp_path, format_1):
    def function(inputs):
        return {"id": tfs.get(tfs.compute_and_apply_vocabulary(inputs["w"], name="w"), 0, 0)}

    def write(words):
        (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"w": w}) for w in words))
        tfs.run(tmp_path / "rows.jsonl", output, function, shard_size=0.005, overwrite=True)
        if format_1:
            name_shards_as_format_1(output)

    output = tmp_path / "out"
    write(["cat"] * 600)
    batches = iter(tfs.load_dataset(output, batch_size=1))
    seen = to_list(next(batches)["id"])
    write(["dog"] * 301 + ["cat"] * 299)
    with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.NotFoundError)) as error:
        seen.extend(to_list(batch["id"])[0] for batch in batches)
    assert set(seen) == {2}
    assert not format_1 or "written again" in error.value.message


def name_shards_as_format_1(output):
    manifest, shards = read_manifest(str(output)), []
    for number, each in enumerate(manifest.shards):
        shards.append(dataclasses.replace(each, path=f"data/part-{number:05}.tfrecord"))
        (output / each.path).rename(output / shards[-1].path)
    renamed = dataclasses.replace(manifest, splits={"data": shards})
    (output / "manifest.json").write_bytes(renamed.to_json())


def unfinish(output):
    (output / "manifest.json").unlink()


def cut(output):
    shard(output).write_bytes(shard(output).read_bytes()[:-9])


def renew(output):
    manifest = output / "manifest.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))


@pytest.mark.parametrize(
    ("harm", "message"),
    [(unfinish, "not a finished output"), (cut, "is cut"), (renew, "newer format version 99")],
)
@pytest.mark.parametrize(
    "load",
    [
        lambda output: tfs.load_dataset(output, batch_size=1),
        lambda output: tfs.load_transform(output),
        lambda output: tfs.load_vocabulary(output, "goods"),
    ],
    ids=["dataset", "transform", "vocabulary"],
)
def test_a_broken_output_is_refused(copy, harm, message, load):
    harm(copy)
    with pytest.raises(tfs.Error, match=message):
        load(copy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train"}, "no split 'train'. Pass one of: data"),
        ({"label": "lable"}, "`label` names 'lable'"),
        ({"features": ["id", "nope"]}, "`features` names 'nope'"),
        ({"lists": "padded"}, "`lists` is 'padded'"),
        ({"batch_size": 0}, "`batch_size` is 0"),
        ({"batch_size": "32"}, "`batch_size` is '32'"),
        ({"label": 3}, "`label` is 3"),
        ({"shard": (2, 2)}, "`shard` is .2, 2."),
        ({"shard": 1}, "`shard` is 1"),
        ({"weight": "price"}, "needs `label`"),
        ({"weight": "stock", "label": "label"}, "exactly one number"),
        ({"epochs": 0}, "`epochs` is 0"),
    ],
)
def test_wrong_arguments(shop, options, message):
    with pytest.raises(tfs.Error, match=message):
        tfs.load_dataset(shop, **{"batch_size": 1, **options})


def test_a_file_system_that_tensorflow_lacks_is_refused_at_once():
    with pytest.raises(tfs.Error, match="TensorFlow cannot read nowhere://"):
        tfs.load_dataset("nowhere://bucket/out", batch_size=1)


def test_a_vocabulary_by_its_name_or_by_a_feature(shop):
    vocabulary = tfs.load_vocabulary(shop, "goods")
    assert (vocabulary.tokens, vocabulary.size) == ([None, None, "a", "b", "c"], 5)
    assert vocabulary.counts == [0, 0, 5, 2, 1]
    assert tfs.load_vocabulary(shop, "last") == vocabulary
    with pytest.raises(tfs.Error, match=r"Pass one of: goods, .*ids"):
        tfs.load_vocabulary(shop, "price")


def test_an_altered_token_is_refused(copy):
    (vocabulary,) = (path for path in copy.rglob("assets/*") if path.read_text() == "a\nb\nc\n")
    vocabulary.write_text("a\nx\nc\n")
    for load in (tfs.load_transform, lambda output: tfs.load_vocabulary(output, "goods")):
        with pytest.raises(tfs.Error, match=r"(?s)is altered.* with overwrite=True"):
            load(copy)


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    def preprocessing_fn(inputs):
        ids = tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags", num_oov_buckets=2)
        ended = tfs.to_dense(ids, 2, value=tfs.vocabulary_size(ids))
        return {"id": tfs.fill_missing(inputs["id"], -1), "ended": ended}

    folder = tmp_path_factory.mktemp("sharded")
    rows = (json.dumps({"id": number, "tags": ["a"]}) for number in range(3000))
    (folder / "rows.jsonl").write_text("\n".join(rows))
    split = {"train": 90, "eval": 10, "none": 1e-9}
    tfs.run(
        folder / "rows.jsonl",
        folder / "out",
        preprocessing_fn,
        split=split,
        shard_size=0.01,
        allow_empty=True,
    )
    return folder / "out"


def test_many_shards_come_in_order_or_mixed_and_splits_stay_apart(sharded):
    def read(split, **options):
        return ids(tfs.load_dataset(sharded, split, batch_size=64, **options))

    assert len(read_manifest(str(sharded)).splits["train"]) > 8
    train, mixed = read("train"), read("train", shuffle=True, shuffle_buffer=1000, seed=0)
    assert train == sorted(train) == sorted(mixed)
    assert max(mixed[:64]) - min(mixed[:64]) > 1500
    assert sorted(train + read("eval")) == list(range(3000))
    assert read("none") == read("none", shuffle=True) == []


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_parts_of_a_split_are_disjoint_and_equal_and_hold_every_row(sharded, shuffle):
    def read(**options):
        return tfs.load_dataset(sharded, "eval", batch_size=1000, features="id", **options)

    parts = [ids(read(shard=(index, 3), shuffle=shuffle)) for index in range(3)]
    assert sorted(id for part in parts for id in part) == ids(read())
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    assert len(read(shard=(0, 5000))) == 0


def test_a_small_sorted_output_is_really_shuffled(tmp_path):
    output = run(tmp_path, {"id": np.arange(100_000)})
    dataset = tfs.load_dataset(output, batch_size=100_000, shuffle=True, seed=0, lists="dense")
    order = dataset.get_single_element()["id"].numpy().ravel()
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.02


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_shuffle_buffer_holds_fewer_rows_when_they_are_large(
    tmp_path, monkeypatch, compression
):
    table = {"id": range(200), "text": ["x" * 10_000] * 200}
    output = run(tmp_path, table, compression=compression)
    monkeypatch.setattr(records, "_SHUFFLE_BYTES", 210_000)
    order = [
        id
        for (id,) in ids(
            tfs.load_dataset(output, batch_size=200, shuffle=True, seed=0, lists="dense")
        )
    ]
    # No row can come earlier than its place by more than the buffer holds.
    assert 15 < max(id - place for place, id in enumerate(order)) < 21


def test_a_features_size_covers_a_padding_id_of_its_own(sharded):
    assert tfs.load_vocabulary(sharded, "tags").tokens == [None, None, None, "a"]
    ended = tfs.load_vocabulary(sharded, "ended")
    assert ended.size == len(ended.counts) == 5


def test_stock_ids_are_never_padded_with_a_real_token(tmp_path):
    def stock(inputs):
        return {
            "ids": tft.compute_and_apply_vocabulary(inputs["x"], vocab_filename="x"),
            "hashed": tft.hash_strings(inputs["x"], 4),
            "ours": tfs.hash(inputs["x"], 1),
        }

    (tmp_path / "rows.jsonl").write_text('{"x": ["a", "b", "a"]}\n{"x": []}\n')
    tfs.run(str(tmp_path / "rows.jsonl"), tmp_path / "out", stock)
    assert whole(tmp_path / "out")["ids"].to_list() == [[0, 1, 0], []]
    assert tfs.load_transform(tmp_path / "out")({"x": ["b", "z"]})["ids"].to_list() == [[1, -1]]
    for name in ("ids", "hashed"):
        with pytest.raises(tfs.Error, match="0 is the most frequent token or a real bucket"):
            whole(tmp_path / "out", lists="dense", features=name)
    ours = whole(tmp_path / "out", lists="dense", features="ours")["ours"]
    assert to_list(ours) == [[1, 1, 1], [0, 0, 0]]
    with pytest.raises(tfs.Error, match="vocabulary_by_name"):
        tfs.load_vocabulary(tmp_path / "out", "x")
