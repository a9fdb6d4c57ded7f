"""lookup, called eagerly. test_key_encodings.py has it in the job, served and in stock."""

import pytest
import tensorflow as tf

import tft_sparse as tfs
from tests.support import dense, lists, ragged, sparse

ITEMS = "id,price,stock,brand\n7,1.5,3,x\n8,,4,\n"


@pytest.fixture
def items(tmp_path):
    (tmp_path / "items.csv").write_text(ITEMS)
    return tmp_path / "items.csv"


def joined(x, table, columns="price", key="id", **options):
    return {
        n: lists(y) for n, y in tfs.lookup(x, table, key=key, columns=columns, **options).items()
    }


def test_ints_match_their_decimal_text(items, tmp_path):
    assert joined(sparse([["7", "07"], []]), items) == {"price": [[1.5, 0], []]}
    (tmp_path / "text.csv").write_text("id,price\n7,1.5\nguest,2\n")
    assert joined(dense([7, 9]), tmp_path / "text.csv") == {"price": [1.5, 0]}


def test_unknown_keys_and_nulls_take_the_default(items):
    x = ragged([[7, 8, 9]])
    assert joined(x, items, ["price", "stock"], default=-1) == {
        "price": [[1.5, -1, -1]],
        "stock": [[3, 4, -1]],
    }
    assert joined(x, items, ["id", "brand"], default={"brand": "?"}) == {
        "id": [[7, 8, 0]],
        "brand": [["x", "?", "?"]],
    }


def test_a_column_of_lists_gives_a_list_for_each_value(tmp_path):
    (path := tmp_path / "items.jsonl").write_text('{"id": 7, "v": [1, 2]}\n{"id": 8, "v": [3]}\n')
    assert joined(dense([8, 9, 7]), path, "v") == {"v": [[3], [], [1, 2]]}
    assert joined(sparse([[8, 7], []]), path, "v") == {"v": [[[3], [1, 2]], []]}
    assert joined(tf.ragged.constant([[[7], []]]), path, "v") == {"v": [[[[1, 2]], []]]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ITEMS + "7,2,1,y\n", {}, "lists the key 7 2 times"),
        (ITEMS, {"key": "price"}, r'holds floats.*types=\{"price": "int64"\}'),
        (ITEMS, {"columns": ["prices"]}, "reading `table`: .*'prices'"),
        (ITEMS, {"columns": []}, "name the table's columns"),
        (ITEMS, {"columns": "stock", "default": 0.5}, "the column holds ints"),
        (ITEMS, {"columns": ["price", "brand"], "default": 1}, r"default\['brand'\].* a string"),
        (ITEMS, {"default": {"cost": 1}}, r"`default` names \['cost'\]"),
        (ITEMS, {"seperator": ";"}, "no option 'seperator'"),
        ("id,price\n", {}, "no rows"),
    ],
)
def test_mistakes_say_what_to_do(items, content, options, message):
    items.write_text(content)
    with pytest.raises(tfs.Error, match=f"tfs.lookup: .*{message}"):
        joined(ragged([[7]]), items, **options)
