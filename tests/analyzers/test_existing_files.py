"""apply_vocabulary on files that stock TFT or a person wrote."""

import gzip
import pathlib

import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests.analyzers.stock_pipeline import INT, TEXT, fit
from tests.job.jobs import rows_of, run
from tests.support import lists, ragged, sparse

TOKENS = [["2 a", "<base64>YQ==", "2 a"], ["c", "2 a", "<base64>YQ=="]]
IDS = [[2, 3, 2], [4, 2, 3]]
FORMS = {
    "counts": {"store_frequency": True},
    "records": {"file_format": "tfrecord_gzip"},
    "counted_records": {"store_frequency": True, "file_format": "tfrecord_gzip"},
}


def stock_vocabularies(x):
    paths = {name: tft.vocabulary(x["t"], vocab_filename=name, **FORMS[name]) for name in FORMS}
    outputs = {name: tfs.apply_vocabulary(x["t"], path) for name, path in paths.items()}
    ints = tft.vocabulary(x["n"], store_frequency=True)
    empty = tft.vocabulary(x["t"], frequency_threshold=9)
    size = tfs.vocabulary_size(tfs.apply_vocabulary(x["t"], empty))
    return outputs | {
        "again": tfs.apply_vocabulary(x["t"], paths["counts"]),
        "ints": tfs.apply_vocabulary(x["n"], ints),
        "empty_size": tf.fill(x["t"].dense_shape[:1], size),
    }


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("job"), {"t": TOKENS, "n": [[7, 5], [5]]}, stock_vocabularies
    )


def test_the_result_of_a_stock_vocabulary_in_any_form(output):
    rows = rows_of(output)
    for name in *FORMS, "again":
        assert [row[name] for row in rows] == IDS
        assert tfs.load_vocabulary(output, name).tokens == [None, None, "2 a", "<base64>YQ==", "c"]
    assert [row["ints"] for row in rows] == [[3, 2], [2]]
    assert rows[0]["empty_size"] == 2


def test_the_result_of_a_stock_vocabulary_under_stock_analysis(tmp_path):
    def function(x):
        return {"y": tfs.apply_vocabulary(x["n"], tft.vocabulary(x["n"], store_frequency=True))}

    assert fit(function, {"n": (INT, [[7, 5], [5]]), "t": (TEXT, [])}, tmp_path)["y"] == [
        [3, 2],
        [2],
    ]


def test_the_path_of_a_stock_file_in_any_form(output):
    path_of = tft.TFTransformOutput(str(output)).vocabulary_file_by_name
    assert lists(tfs.apply_vocabulary(ragged(TOKENS), path_of("records"))) == IDS
    for path in path_of("counts"), path_of("counted_records"):
        with pytest.raises(tfs.Error, match=r"b'3 2 a'.* pass store_frequency=True"):
            tfs.apply_vocabulary(ragged(TOKENS), path)
        assert lists(tfs.apply_vocabulary(ragged(TOKENS), path, store_frequency=True)) == IDS


def test_tokens_may_start_with_numbers(tmp_path):
    (path := pathlib.Path(tmp_path, "sizes")).write_text("2 bed\n1 bed\n")
    assert lists(tfs.apply_vocabulary(ragged([["1 bed"]]), path, store_frequency=False)) == [[3]]
    path.write_text("2 bed\n1 bed\nstudio\n")
    assert lists(tfs.apply_vocabulary(ragged([["1 bed"]]), path)) == [[3]]
    with pytest.raises(tfs.Error, match="lines without a count"):
        tfs.apply_vocabulary(ragged([["1 bed"]]), path, store_frequency=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokens", b"a\nb\na\n", "b'a' 2 times"),
        ("tokens", "a\nb\n".encode("utf-16"), "is UTF-16"),
        ("tokens.gz", gzip.compress(b"a\n", mtime=0), "is compressed"),
        ("tokens.tfrecord.gz", b"no records here", "not a gzipped TFRecord"),
        ("tokens", b"a \nb \n", "ends in a space"),
        ("tokens", b"<base64>a\n", "holds no base64"),
    ],
)
def test_a_file_that_would_give_wrong_ids_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tfs.Error, match=message):
        tfs.apply_vocabulary(ragged([["a"]]), tmp_path / name)


@pytest.mark.parametrize(
    "text", [b"a\nb\n", b"a\nb", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb\n", b"\na\n\nb\n\n", b"a\rb"]
)
def test_an_existing_file_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "tokens.txt").write_bytes(text)
    ids = tfs.apply_vocabulary(ragged([["b", "zz"], [], ["a"]]), path)
    assert (lists(ids), tfs.vocabulary_size(ids)) == ([[3, 1], [], [2]], 4)


def test_a_rewritten_file_is_read_again(tmp_path):
    for text, expected in [("a\nb\n", [[2]]), ("b\na\n", [[3]])]:
        (path := tmp_path / "tokens.txt").write_text(text)
        assert lists(tfs.apply_vocabulary(ragged([["a"]]), path)) == expected


def test_existing_files_travel_with_the_transform(tmp_path):
    paths = [tmp_path / folder / "tokens" for folder in "pq"]
    for path, text in zip(paths, ["a\nb\n", "b\n7\na\n"], strict=True):
        path.parent.mkdir()
        path.write_text(text)

    def function(x):
        return {
            "p": tfs.apply_vocabulary(x["t"], paths[0]),
            "q": tfs.apply_vocabulary(x["t"], str(paths[1])),
            "int": tfs.apply_vocabulary(x["n"], paths[1]),
            "own": tfs.compute_and_apply_vocabulary(x["t"], name="tokens"),
        }

    output = run(tmp_path, {"t": [["a"]], "n": [7]}, function)
    for path in paths:
        path.unlink()
    assert rows_of(output) == [{"p": [2], "q": [4], "int": [3], "own": [2]}]
    stock = tft.TFTransformOutput(str(output))
    assert lists(stock.transform_raw_features({"t": sparse([["b"]])})["q"]) == [[2]]
    assert stock.vocabulary_by_name("tokens") == [b"a"]
    assert stock.vocabulary_by_name(str(paths[1])) == [b"b", b"7", b"a"]
