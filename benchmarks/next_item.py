"""Hit@10 of pipelines/next_item.py on Amazon's video games, beside ranking by popularity.

    python -m benchmarks.next_item Video.txt.gz FOLDER [--test]

As in the SASRec paper (Kang and McAuley, 2018), whose repository has the file, each user's held-out
item is ranked among 100 that the user never had. The last event but one chooses the epoch and any
other setting. The last is read only with --test.
"""

import argparse
import collections
import gzip
import pathlib

import keras
import numpy as np

import tft_sparse as tfs
from pipelines import next_item

SAMPLED = 100


def with_user(inputs):
    return {**next_item.preprocessing_fn(inputs), "user": tfs.to_dense(inputs["user"], 1)}


class HeldOut:
    """One split's histories, each with its label and the sampled items, as ids."""

    def __init__(self, output, split, log):
        had = collections.defaultdict(set)
        for user, item in log.tolist():
            had[user].add(item)
        tokens = tfs.load_vocabulary(output, "items").tokens
        ids = np.ones(log[:, 1].max() + 1, np.int64)  # An item that training never saw is unknown.
        ids[np.array(tokens[2:], np.int64)] = np.arange(2, len(tokens))
        (batch,) = tfs.load_dataset(output, split, batch_size=len(had)).as_numpy_iterator()
        items, random = np.unique(log[:, 1]), np.random.default_rng(0)
        sampled = []
        for user in batch["user"][:, 0].tolist():
            drawn = random.choice(items, SAMPLED + len(had[user]), replace=False).tolist()
            sampled.append([item for item in drawn if item not in had[user]][:SAMPLED])
        self.histories = batch["history"]
        self.candidates = np.concatenate([batch["label"], ids[sampled]], axis=1)

    def hit_rate(self, score):
        """`score` gives every id's score for some histories. A tie counts against the label."""
        hits = 0
        for start in range(0, len(self.histories), 1024):
            rows = slice(start, start + 1024)
            scores = np.take_along_axis(score(self.histories[rows]), self.candidates[rows], axis=1)
            hits += ((scores[:, 1:] >= scores[:, :1]).sum(axis=1) < 10).sum()
        return hits / len(self.histories)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input")
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--test", action="store_true", help="also rank each user's last event")
    arguments = parser.parse_args()
    output = arguments.folder / "records"
    # The file has no times: each user's lines are in order.
    steps = {**next_item.STEPS, "order_by": None}
    reading = {"format": "csv", "separator": " ", "column_names": "user,item"}
    manifest = tfs.run(arguments.input, output, with_user, overwrite=True, **reading, **steps)
    print(manifest.row_counts)
    with gzip.open(arguments.input) as lines:
        log = np.loadtxt(lines, np.int64)

    keras.utils.set_random_seed(0)
    items = tfs.load_vocabulary(output, "items").size
    model, valid = next_item.build_model(items), HeldOut(output, "valid", log)
    train = tfs.load_dataset(
        output, "train", batch_size=1024, label="label", features=["history"], shuffle=True, seed=0
    )

    def by_model(histories):
        return model.predict_on_batch({"history": histories})

    best, weights = 0, None
    for epoch in range(1, arguments.epochs + 1):
        model.fit(train, shuffle=False, verbose=0)
        print(
            f"epoch {epoch}: Hit@10 {(rate := valid.hit_rate(by_model)):.3f} on valid", flush=True
        )
        if rate > best:
            best, weights = rate, model.get_weights()
    model.set_weights(weights)

    labels = np.concatenate([label[:, 0] for _, label in train.as_numpy_iterator()])
    popularity = np.bincount(labels, minlength=items)

    def by_popularity(histories):
        return np.broadcast_to(popularity, (len(histories), items))

    split = "test" if arguments.test else "valid"
    held_out = HeldOut(output, split, log) if arguments.test else valid
    print(
        f"Hit@10 on {split}, {len(held_out.histories):,} users: model "
        f"{held_out.hit_rate(by_model):.3f}, popularity {held_out.hit_rate(by_popularity):.3f}"
    )


if __name__ == "__main__":
    main()
