import json
import shutil

import apache_beam as beam
import pytest
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tft_sparse as tfs
from tests.job.jobs import rows_of, write_parquet
from tft_sparse.output.verify import verify

TABLE = {"tags": [["a", "b", "a"], [], ["b", "a"]], "grid": [[[1], [2, 3]], [], [[]]]}
EXPECTED = [
    {"ids": [2, 3], "grid": [[1], [2, 3]]},
    {"ids": [0, 0], "grid": []},
    {"ids": [3, 2], "grid": [[]]},
]


def function(x):
    ids = tfs.compute_and_apply_vocabulary(x["tags"], name="tags")
    return {"ids": tfs.to_dense(ids, 2), "grid": x["grid"]}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    with beam.Pipeline(FnApiRunner()) as pipeline, tft_beam.Context(str(folder / "temp")):
        dataset = pipeline | tfs.beam.ReadTable(write_parquet(folder, TABLE))
        transform_fn = dataset | tft_beam.AnalyzeDataset(function)
        written = (dataset, transform_fn) | tfs.beam.WriteTFRecords(folder / "out")
        assert_that(written | tfs.beam.CheckRoundTrip(), equal_to([3]), label="checked")
        assert_that(written | tfs.beam.ReadTFRecords(), equal_to(EXPECTED), label="read")
    return folder / "out"


def test_the_steps_write_a_whole_output(output):
    assert rows_of(output) == EXPECTED
    assert verify(str(output)).vocabularies["tags"].tokens == 2
    assert not (output / ".tft-sparse").exists()
    with pytest.raises(tfs.Error, match="already exists"):
        tfs.beam.WriteTFRecords(output)


def test_a_saved_transform_on_filtered_batches_counts_its_rows(output, tmp_path):
    pipeline = beam.Pipeline(FnApiRunner())
    batches, config = pipeline | tfs.beam.ReadTable(write_parquet(tmp_path, TABLE))
    dataset = (batches | beam.Map(lambda batch: batch[1:]), config)
    transform_fn = pipeline | tft_beam.ReadTransformFn(str(output))
    (dataset, transform_fn) | tfs.beam.WriteTFRecords(tmp_path / "out", compression="gzip")
    counters = pipeline.run().metrics().query()["counters"]
    assert rows_of(tmp_path / "out") == EXPECTED[1:]
    assert verify(str(tmp_path / "out")).vocabularies["tags"].tokens == 2
    counts = {counter.key.metric.name: counter.result for counter in counters}
    assert (counts["rows_read"], counts["rows_written"]) == (2, 2)


def test_check_round_trip_names_an_altered_feature(output, tmp_path):
    shutil.copytree(output, copy := tmp_path / "copy")
    (shard,) = map(str, (copy / "data").iterdir())
    examples = [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(shard)]
    examples[0].features.feature["ids"].int64_list.value.reverse()
    with tf.io.TFRecordWriter(shard) as writer:
        for example in examples:
            writer.write(example.SerializeToString())
    with pytest.raises(tfs.Error, match="values of 'ids' in"), beam.Pipeline(FnApiRunner()) as p:
        p | tfs.beam.CheckRoundTrip(copy)


def test_transformed_data_is_refused_with_the_right_form(tmp_path):
    pipeline = beam.Pipeline(FnApiRunner())
    dataset = pipeline | tfs.beam.ReadTable(write_parquet(tmp_path, TABLE))
    with pytest.raises(tfs.Error, match=r"takes \(dataset, transform_fn\)"):
        dataset | tfs.beam.WriteTFRecords(tmp_path / "out")


def test_its_output_has_the_vocabularies_ids(output):
    assert tfs.load_vocabulary(output, "ids").tokens == [None, None, "a", "b"]
    (batch,) = tfs.load_dataset(output, batch_size=3, features="ids", lists="dense")
    assert batch["ids"].numpy().tolist() == [row["ids"] for row in EXPECTED]


def write(pipeline, source, transform, output, step=lambda batch: batch, read=(), **options):
    batches, config = pipeline | tfs.beam.ReadTable(source, **dict(read))
    transform_fn = pipeline | tft_beam.ReadTransformFn(str(transform))
    dataset = (batches | beam.Map(step), config)
    (dataset, transform_fn) | tfs.beam.WriteTFRecords(output, **options)


def test_the_output_is_claimed_for_as_long_as_the_pipeline_runs(output, tmp_path):
    source, target = write_parquet(tmp_path, TABLE), tmp_path / "out"

    def rival(batch):
        with pytest.raises(tfs.Error, match="Another run is writing"):
            tfs.run(source, target, overwrite=True)
        return batch

    with pytest.raises(ZeroDivisionError), beam.Pipeline(FnApiRunner()) as pipeline:
        write(pipeline, source, output, target, lambda _: 1 / 0)
    assert not target.exists()
    with beam.Pipeline(FnApiRunner()) as pipeline:
        write(pipeline, source, output, target, rival)
    assert rows_of(target) == EXPECTED


def test_it_splits_and_sets_rows_aside_as_the_job_does(tmp_path):
    lines = [json.dumps({"user": "none" if n == 7 else n}) for n in range(40)]
    (source := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    splits = {"split": "train=3,eval=1", "split_key": "user"}
    by_job = tfs.run(source, tmp_path / "job", max_bad_rows=1, **splits)
    with beam.Pipeline(FnApiRunner()) as p:
        write(p, source, tmp_path / "job", tmp_path / "out", read={"max_bad_rows": 1}, **splits)
    by_steps = verify(tmp_path / "out")
    assert (by_steps.row_counts, by_steps.rows_rejected) == (by_job.row_counts, 1)
    for split in ("train", "eval"):
        assert rows_of(tmp_path / "out", split) == rows_of(tmp_path / "job", split)
    (rejected,) = (tmp_path / "out/rejected").iterdir()
    assert json.loads(rejected.read_text())["row"] == 8
