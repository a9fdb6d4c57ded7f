import pytest

import tft_sparse as tfs
from tests.job.jobs import run
from tests.loading.shop import to_list


def preprocessing_fn(inputs):
    ids = tfs.compute_and_apply_vocabulary(inputs["tags"], name="tags")
    return {"ids": ids, "hot": tfs.multi_hot(ids)}


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    return run(tmp_path_factory.mktemp("monday"), {"tags": [["a", "a", "b"]]}, preprocessing_fn)


def test_outputs_whose_vocabulary_only_grew_are_read_as_one(monday, tmp_path):
    tags = [["c", "c", "c"], ["b", "b", "a"]]
    tuesday = run(tmp_path, {"tags": tags}, preprocessing_fn, keep_ids=monday, compression="gzip")
    (batch,) = tfs.load_dataset([monday, tuesday], batch_size=9)
    assert to_list(batch["ids"]) == [[2, 2, 3], [4, 4, 4], [3, 3, 2]]
    assert to_list(batch["hot"].dense_shape) == [3, 5]
    (batch,) = tfs.load_dataset([tuesday, monday], batch_size=9, shard=(1, 2))
    assert to_list(batch["ids"]) == [[3, 3, 2], [2, 2, 3]]


def test_outputs_whose_ids_or_features_disagree_are_refused(monday, shop, tmp_path):
    tuesday = run(tmp_path, {"tags": [["b", "b", "a"]]}, preprocessing_fn)
    for features in ("ids", "hot"):
        with pytest.raises(tfs.Error, match=r"'tags' gives other ids.*`keep_ids`"):
            tfs.load_dataset([monday, tuesday], batch_size=1, features=features)
    with pytest.raises(tfs.Error, match="has no feature 'price'"):
        tfs.load_dataset([shop, monday], batch_size=1, features="price")
