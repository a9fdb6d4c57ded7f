"""One synthetic job for every runner, and a way to compare what each wrote."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

import tft_sparse as tfs
from tests.job.jobs import rows_of
from tests.steps import cases
from tft_sparse.output.verify import verify
from tft_sparse.storage import files

ROWS = 6000

# Workers cannot import this file, so its helper and its constant must travel with the function.
FEATURES = """
import tensorflow_transform as tft
import tft_sparse as tfs

LENGTH = 5

def last(ids):
    return tfs.to_dense(ids, LENGTH, keep="last")

def preprocessing_fn(inputs):
    items = tfs.compute_and_apply_vocabulary(inputs["items"], name="items", top_k=300)
    return {
        "id": inputs["id"],
        "items": last(items),
        "chained": tfs.scale_to_0_1(tfs.reduce_sum(items)),
        "most": tfs.lengths(items) + tft.max(tfs.lengths(inputs["clicks"])),
        "nothing": tfs.compute_and_apply_vocabulary(inputs["nothing"], name="nothing"),
        "user": tft.compute_and_apply_vocabulary(inputs["user"], vocab_filename="user"),
        "rate": tfs.divide(inputs["clicks"], inputs["views"]),
        "price": tfs.fill_missing(tfs.scale_to_z_score(inputs["price"]), 0.0),
    }
"""


def write_input(folder):
    """Writes the rows as four Parquet files, and the preprocessing file."""
    draw = random.Random(0)
    rows = [
        {
            "id": number,
            "user": f"u{draw.randrange(400)}",
            "items": [f"i{int(draw.paretovariate(0.4))}" for _ in range(draw.randrange(9))],
            "clicks": [draw.randrange(5) for _ in range(number % 4)],
            "views": [draw.randrange(5) for _ in range(number % 4)],
            "price": draw.choice([None, draw.uniform(0, 100)]),
            "ballast": draw.randbytes(600),  # Makes the files large enough to be read in parts.
        }
        for number in range(ROWS)
    ]
    table = pa.Table.from_pylist(rows)
    table = table.append_column("nothing", pa.array([[]] * ROWS, pa.list_(pa.string())))
    (folder / "in").mkdir()
    for number in range(4):
        pq.write_table(table.slice(number * ROWS // 4, ROWS // 4), folder / f"in/{number}.parquet")
    (folder / "features.py").write_text(FEATURES)


def arguments(folder, output, *options, input=None):
    job = ["run", input or folder / "in", output, "--preprocessing", folder / "features.py"]
    splits = ["--split", "train=80,eval=20", "--split-key", "user", "--compression", "gzip"]
    return list(map(str, [*job, *splits, *options]))


def check_steps(folder, **engine):
    """Seeded combinations of the steps, the first with every step, against plain Python."""
    for number, case in enumerate(cases.cases(3)):
        manifest = tfs.run(case.table, output := folder / f"{number}", **case.options, **engine)
        assert {name: getattr(manifest, name) for name in case.counts} == case.counts
        for split, rows in case.splits.items():
            assert cases.in_one_order(rows_of(output, split)) == cases.in_one_order(rows)


def written(output):
    """The rows of each split, as stock TensorFlow reads them, and the vocabulary files."""
    import tensorflow as tf

    manifest = verify(output)
    with files.on_disk(str(output)) as local:
        found = {
            name: files.read(f"{local}/{vocabulary.path}")
            for name, vocabulary in manifest.vocabularies.items()
        }
        for split in manifest.splits:
            shards = tf.io.gfile.glob(f"{local}/{split}/part-*")
            records = tf.data.TFRecordDataset(shards, "GZIP").batch(ROWS).get_single_element()
            found[split] = sorted(
                tf.train.Example.FromString(record).SerializeToString(deterministic=True)
                for record in records.numpy()
            )
    assert len(found["train"]) + len(found["eval"]) == ROWS
    return found
