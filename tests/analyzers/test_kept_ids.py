"""--keep-ids: an id never moves from one night to the next."""

import collections
import pathlib
import random
import shutil

import pytest
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.job.jobs import rows_of, run

FORMAT_1 = pathlib.Path(__file__).parents[1] / "stored" / "format-1"


def items(**options):
    return lambda x: {"items": tfs.compute_and_apply_vocabulary(x["t"], name="items", **options)}


def test_new_tokens_follow_the_earlier_ones(tmp_path):
    first = run(tmp_path, {"t": [["a", "a", "b"]]}, items())
    second = run(tmp_path, {"t": [["c", "c", "c", "b"]]}, items(), keep_ids=first, overwrite=True)
    assert rows_of(second) == [{"items": [4, 4, 4, 3]}]
    vocabulary = tfs.load_vocabulary(second, "items")
    assert vocabulary.tokens == [None, None, "a", "b", "c"]
    assert list(vocabulary.counts) == [0, 0, 0, 1, 3]


def test_five_nights_from_a_released_output(tmp_path):
    choose, earlier = random.Random(0), FORMAT_1
    known = ["tea", "two\nlines", "jam"]
    for night in range(5):
        # On one night the tokens are ints, beside earlier ones that are not.
        on_sale = [*range(night * 3, night * 3 + 9)]
        on_sale = on_sale if night == 2 else [*map(str, on_sale), "jam", "two\nlines"]
        rows = [choose.choices(on_sale, k=5) for _ in range(8)]
        function = items(top_k=5, frequency_threshold=2)
        output = run(tmp_path / str(night), {"t": rows}, function, keep_ids=earlier)

        counts = collections.Counter(str(token) for row in rows for token in row)
        top = sorted(counts, key=lambda token: (counts[token], token), reverse=True)[:5]
        known += [token for token in top if counts[token] >= 2 and token not in known]
        vocabulary = tfs.load_vocabulary(output, "items")
        assert vocabulary.tokens == [None, None, *known]
        unknown = counts.total() - sum(counts[token] for token in known)
        assert list(vocabulary.counts) == [0, unknown, *(counts[token] for token in known)]
        ids = {token: id for id, token in enumerate(known, 2)}
        assert rows_of(output) == [{"items": [ids.get(str(t), 1) for t in row]} for row in rows]
        earlier = output
    assert len(known) > 12


def test_a_dict_keeps_each_vocabulary_by_its_key():
    rows = [{"items": ["rye", "rye", "jam"], "new": ["jam"]}]
    results = tfs.testing.transform(tfs.compute_and_apply_vocabulary, rows, keep_ids=FORMAT_1)
    assert results == [{"items": [5, 5, 4], "new": [2]}]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (items(num_oov_buckets=2), "`num_oov_buckets` is 2, but was 1 .* every id would move"),
        (tfs.compute_and_apply_vocabulary, "would keep no id.*items"),
        (
            lambda x: {"y": tft.compute_and_apply_vocabulary(x["t"], vocab_filename="items")},
            "would keep no id",
        ),
    ],
)
def test_a_function_whose_ids_would_move_is_refused(function, message):
    with pytest.raises(tfs.Error, match=message):
        tfs.testing.transform(function, [{"t": ["tea"]}], keep_ids=FORMAT_1)


def test_an_altered_vocabulary_is_refused(tmp_path):
    path = shutil.copytree(FORMAT_1, tmp_path / "copy") / "transform_fn/assets/items"
    path.write_bytes(path.read_bytes().replace(b"tea", b"tee"))
    with pytest.raises(tfs.Error, match="altered"):
        tfs.testing.transform(items(), [{"t": ["tea"]}], keep_ids=tmp_path / "copy")


def test_the_ids_of_a_plain_stock_vocabulary_are_refused_rather_than_moved(tmp_path):
    def stock(x):
        return {"y": tft.compute_and_apply_vocabulary(x["t"], vocab_filename="t")}

    def ours(x):
        return {"y": tfs.compute_and_apply_vocabulary(x["t"], name="t")}

    tfs.run([{"t": ["a", "b"]}], tmp_path, stock)
    with pytest.raises(tfs.Error, match="which stock TFT made"):
        tfs.testing.transform(ours, [{"t": ["a"]}], keep_ids=tmp_path)
