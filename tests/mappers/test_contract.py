"""The promises of the row model, held against every public function."""

import dataclasses
import functools
import types
from collections.abc import Callable

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tft_sparse as tfs
from tests import support
from tests.support import NAN, assert_same, dense, entries, lists, ragged, sparse
from tft_sparse import coo
from tft_sparse.rows import ids, rows


@dataclasses.dataclass(frozen=True)
class Case:
    call: Callable
    """Takes the features below as attributes, with an int `n` and a float `mean`."""
    gives: str
    """A kind; "same" as given; "resized", which is sparse for dense input; or "positional"."""
    keeps_ids: bool = False


def positional(x):
    return coo.annotate(tfs.to_sparse(x), [1_000_000])


MAPPERS = {
    "left_align": Case(lambda f: tfs.left_align(f.ids), "same", True),
    "to_ragged": Case(lambda f: tfs.to_ragged(f.ids), "ragged", True),
    "to_sparse": Case(lambda f: tfs.to_sparse(f.ids), "sparse", True),
    "pad": Case(lambda f: tfs.pad(f.ids, f.n), "resized", True),
    "truncate": Case(lambda f: tfs.truncate(f.ids, f.n, keep="last"), "resized", True),
    "to_dense": Case(lambda f: tfs.to_dense(f.ids, f.n + 1), "dense", True),
    "from_dense": Case(
        lambda f: tfs.from_dense(tfs.to_dense(f.ids, 4), lengths=f.n), "sparse", True
    ),
    "lengths": Case(lambda f: tfs.lengths(f.text), "dense"),
    "mask": Case(lambda f: tfs.mask(f.text, f.n), "dense"),
    "add": Case(lambda f: tfs.add(tfs.add(f.ids, f.n), f.optional), "same"),
    "subtract": Case(lambda f: tfs.subtract(f.mean, f.floats), "same"),
    "multiply": Case(lambda f: tfs.multiply(f.ids, f.floats), "same"),
    "divide": Case(lambda f: tfs.divide(f.floats, f.n, on_zero="error"), "same"),
    "map_values": Case(lambda f: tfs.map_values(tf.math.floordiv, f.ids, f.n), "same"),
    "boolean_mask": Case(
        lambda f: tfs.boolean_mask(f.ids, tfs.map_values(tf.less, f.ids, f.n)), "resized", True
    ),
    "concat": Case(lambda f: tfs.concat([f.ids, f.ids]), "same", True),
    "unique": Case(lambda f: tfs.unique(f.ids), "resized", True),
    "sort": Case(lambda f: tfs.sort(f.ids, by=f.floats), "same", True),
    "flatten": Case(lambda f: tfs.flatten(f.ids), "same", True),
    "get": Case(lambda f: tfs.get(f.ids, f.n - 1, f.n), "dense", True),
    "contains": Case(lambda f: tfs.contains(f.ids, f.n), "dense"),
    "reduce_sum": Case(lambda f: tfs.reduce_sum(f.ids, default=f.n), "dense"),
    "reduce_mean": Case(lambda f: tfs.reduce_mean(f.floats, default=f.mean), "dense"),
    "reduce_min": Case(lambda f: tfs.reduce_min(f.ids, default=f.n), "dense", True),
    "reduce_max": Case(lambda f: tfs.reduce_max(f.floats, default=f.mean), "dense"),
    "fill_missing": Case(lambda f: tfs.fill_missing(f.optional, f.mean), "dense"),
    "split": Case(lambda f: tfs.split(f.text), "resized"),
    "ngrams": Case(lambda f: tfs.ngrams(f.text, [1, 2]), "resized"),
    "slice": Case(lambda f: tfs.slice(f.ids, 1 - f.n, tfs.lengths(f.text)), "resized", True),
    "reverse": Case(lambda f: tfs.reverse(f.ids), "same", True),
    "shift": Case(lambda f: tfs.shift(f.ids, f.n - 2, value=f.n), "same", True),
    "diff": Case(lambda f: tfs.diff(f.ids, first=f.mean), "same"),
    "cumsum": Case(lambda f: tfs.cumsum(f.floats), "same"),
    "positions": Case(lambda f: tfs.positions(f.text), "same"),
    "is_first": Case(lambda f: tfs.is_first(f.ids), "same"),
    "isin": Case(lambda f: tfs.isin(f.ids, f.floats), "same"),
    "value_for_key": Case(lambda f: tfs.value_for_key(f.ids, f.ids, f.n + 1), "resized", True),
    "time_part": Case(lambda f: tfs.time_part(f.ids, "day", unit="d"), "same"),
    "hash": Case(lambda f: tfs.hash(f.text, 4), "same", True),
    "cross": Case(lambda f: tfs.cross([f.ids, tfs.get(f.text, 0, "")], 4), "same", True),
    "bucketize, given edges": Case(lambda f: tfs.bucketize(f.floats, [0, 1, 2]), "same", True),
    "multi_hot, given a size": Case(
        lambda f: tfs.multi_hot(tfs.add(f.ids, 0), size=1000), "positional"
    ),
    "coo.add": Case(lambda f: coo.add(positional(f.ids), tfs.to_sparse(f.optional)), "positional"),
    "coo.multiply": Case(
        lambda f: coo.multiply(tfs.to_sparse(f.ids), positional(f.optional)), "positional"
    ),
    "coo.divide": Case(
        lambda f: coo.divide(positional(f.ids), positional(f.optional), on_zero=f.mean),
        "positional",
    ),
    "coo.to_lists": Case(lambda f: coo.to_lists(tfs.to_sparse(f.ids))[1], "sparse", True),
    "coo.from_lists": Case(
        lambda f: coo.from_lists([tfs.unique(f.ids)], tfs.unique(f.ids), [f.n + 3]),
        "positional",
        True,
    ),
    "coo.annotate": Case(
        lambda f: coo.annotate(tfs.truncate(tfs.to_sparse(f.ids), f.n), [f.n]), "positional", True
    ),
}


def own_ids(f):
    return tfs.compute_and_apply_vocabulary(f.text, name=f"{f.name}_ids")


ANALYZERS = {
    "max_length": Case(lambda f: tfs.mask(f.text, tfs.max_length(f.text)), "dense"),
    "length_quantile": Case(lambda f: tfs.mask(f.text, tfs.length_quantile(f.text, 0.75)), "dense"),
    "statistics": Case(
        lambda f: tfs.fill_missing(f.optional, tfs.statistics(f.optional).mean), "dense"
    ),
    "quantile": Case(lambda f: tfs.subtract(f.floats, tfs.quantile(f.floats, 0.5)), "same"),
    "scale_to_z_score": Case(lambda f: tfs.scale_to_z_score(f.floats), "same"),
    "scale_to_0_1": Case(lambda f: tfs.scale_to_0_1(f.floats, key=tfs.get(f.ids, 0, 0)), "same"),
    "bucketize": Case(lambda f: tfs.bucketize(f.floats, 3), "same", True),
    "vocabulary": Case(
        lambda f: tfs.apply_vocabulary(
            f.ids, tfs.vocabulary(f.ids, name=f.name, weights=f.optional)
        ),
        "same",
        True,
    ),
    "apply_vocabulary": Case(
        lambda f: tfs.apply_vocabulary(
            f.text, tfs.vocabulary(f.text, name=f"{f.name}_top", top_k=1)
        ),
        "same",
        True,
    ),
    "compute_and_apply_vocabulary": Case(lambda f: tfs.to_dense(f.own_ids, 2), "dense", True),
    "vocabulary_size": Case(
        lambda f: tfs.mask(f.text, tfs.vocabulary_size(tfs.pad(f.own_ids, 2))), "dense"
    ),
    "multi_hot": Case(lambda f: tfs.multi_hot(f.own_ids), "positional"),
    "count_encode": Case(lambda f: tfs.count_encode(f.text), "same"),
    "target_encode": Case(
        lambda f: tfs.target_encode(f.text, tfs.lengths(f.floats), fold=tfs.lengths(f.text)), "same"
    ),
    "lookup": Case(
        lambda f: tfs.lookup(f.ids, [{"id": 1, "v": 2.5}], key="id", columns=["v"])["v"], "same"
    ),
    "tfidf": Case(lambda f: tfs.tfidf(f.own_ids), "positional"),
}
CASES = MAPPERS | ANALYZERS
TAKE_NO_FEATURES = {"Error", "beam", "compare", "coo", "run", "testing"}

DTYPES = {"ids": tf.int64, "floats": tf.float32, "text": tf.string, "optional": tf.float32}
VARIED = {
    "ids": [[0, 1, 0], [], [4], [2, 0], [], []],
    "floats": [[2.0, NAN, 0.0], [], [-1.0], [4.0, 0.5], [], []],
    "text": [["a b", "", "a"], [], ["c"], ["a", "c"], [], []],
    "optional": [[2.0], [1.0], [], [0.0], [], []],
}
EVEN = {
    "ids": [[0, 1], [4, 4], [2, 0]],
    "floats": [[2.0, NAN], [0.0, -1.0], [4.0, 0.5]],
    "text": [["a b", ""], ["c", "c"], ["a", "c"]],
    "optional": [[2.0], [0.0], [1.0]],
}
KINDS = ("sparse", "ragged", "dense")
N, MEAN = 3, 1.5


def test_every_public_function_has_a_case():
    names = {name for name in tfs.__all__ if not name.startswith("load_")} - TAKE_NO_FEATURES
    assert {name.partition(",")[0] for name in CASES} == names | {
        f"coo.{name}" for name in coo.__all__
    }


def table(kind):
    return EVEN if kind == "dense" else VARIED


@functools.cache
def batch(kind, numbers=None):
    """The features of these rows of the table."""
    tensors = {}
    for name, column in table(kind).items():
        chosen = column if numbers is None else [column[number] for number in numbers]
        tensor = (sparse if kind == "sparse" else ragged)(chosen, DTYPES[name])
        if kind == "dense":
            tensor = tf.reshape(tensor.values, [-1] if name == "optional" else [-1, 2])
        tensors[name] = tensor
    return tensors


def apply(name, features, n=N, mean=MEAN):
    return MAPPERS[name].call(types.SimpleNamespace(**features, n=n, mean=mean))


def as_rows(name, tensor):
    if CASES[name].gives != "positional":
        return lists(tensor)
    return [[[list(key), value] for key, value in row.items()] for row in entries(tensor)]


@functools.cache
def graph(name, kind):
    return support.trace(functools.partial(apply, name), batch(kind))


def feature_spec(kind):
    def spec(name, dtype):
        if kind == "dense":
            return tf.io.FixedLenFeature([] if name == "optional" else [2], dtype)
        if kind == "sparse":
            return tf.io.VarLenFeature(dtype)
        return tf.io.RaggedFeature(dtype, f"{kind}_{name}", row_splits_dtype=tf.int64)

    return {f"{kind}_{name}": spec(name, dtype) for name, dtype in DTYPES.items()}


def run_stock(preprocessing_fn, kinds, folder, variants):
    examples = [{"row": number} for number in range(6)]
    spec = {"row": tf.io.FixedLenFeature([], tf.int64)}
    for kind in kinds:
        spec |= feature_spec(kind)
        for name, column in table(kind).items():
            for number, example in enumerate(examples):
                row = column[number % len(column)]
                example[f"{kind}_{name}"] = row[0] if (kind, name) == ("dense", "optional") else row
    return support.run_stock(preprocessing_fn, examples, spec, folder, variants)


@pytest.fixture(scope="module")
def analyzed(tmp_path_factory):
    """Every analyzer on every kind, under stock tft_beam."""

    def preprocessing_fn(inputs):
        outputs = {"row": inputs["row"]}
        for kind in KINDS:
            f = types.SimpleNamespace(name=kind, **{n: inputs[f"{kind}_{n}"] for n in DTYPES})
            f.own_ids = own_ids(f)
            outputs |= {f"{kind}_{name}": case.call(f) for name, case in ANALYZERS.items()}
        return outputs

    variant = (True, 100)
    output, parsed = run_stock(preprocessing_fn, KINDS, tmp_path_factory.mktemp("fit"), [variant])
    layer = output.transform_features_layer()

    def serve(kind, features):
        return layer({f"{kind}_{name}": tensor for name, tensor in features.items()})

    served = functools.cache(lambda kind, numbers: serve(kind, batch(kind, numbers)))
    return types.SimpleNamespace(output=output, written=parsed[variant], serve=serve, served=served)


@pytest.fixture
def result(request, name):
    """Gives the function's result in a graph, for a kind and the numbers of some rows."""
    if name in MAPPERS:
        return lambda kind, numbers=None: graph(name, kind)(batch(kind, numbers))
    served = request.getfixturevalue("analyzed").served
    return lambda kind, numbers=None: served(kind, numbers)[f"{kind}_{name}"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CASES)
def test_the_result_has_the_promised_kind_and_a_writable_type(name, kind, result):
    resized = "sparse" if kind == "dense" else kind
    gives = CASES[name].gives
    gives = {"same": kind, "resized": resized, "positional": "sparse"}.get(gives, gives)
    classes = {"sparse": tf.SparseTensor, "ragged": tf.RaggedTensor, "dense": tf.Tensor}
    assert isinstance(result(kind), classes[gives])
    assert result(kind).dtype in (tf.int64, tf.float32, tf.string)
    if name in MAPPERS:
        shape = graph(name, kind).structured_outputs.shape
        assert shape[0] is None
        if gives == "dense" or CASES[name].gives == "positional":
            assert shape[1:].is_fully_defined()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CASES)
def test_a_row_does_not_depend_on_its_batch(name, kind, result):
    whole = as_rows(name, result(kind))
    assert len(whole) == len(table(kind)["ids"])
    all_empty = (len(whole) - 1,) * 2
    for numbers in [(), all_empty, (2, 0), *((number,) for number in range(len(whole)))]:
        assert_same(as_rows(name, result(kind, numbers)), [whole[number] for number in numbers])


@pytest.mark.parametrize("name", CASES)
def test_sparse_and_ragged_input_give_the_same_rows(name, result):
    assert_same(as_rows(name, result("sparse")), as_rows(name, result("ragged")))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MAPPERS)
def test_a_graph_of_stateless_stock_ops_agrees_with_eager(name, kind, result):
    assert_same(as_rows(name, apply(name, batch(kind))), as_rows(name, result(kind)))
    for op in graph(name, kind).graph.get_operations():
        assert not op.op_def.is_stateful, op.name
        assert "PyFunc" not in op.type and "While" not in op.type


def test_mappers_work_in_a_session_fed_sparse_tensor_values():
    values = [
        tf.compat.v1.SparseTensorValue(x.indices.numpy(), x.values.numpy(), x.dense_shape.numpy())
        for x in batch("sparse").values()
    ]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        features = {name: tf.compat.v1.sparse_placeholder(dtype) for name, dtype in DTYPES.items()}
        fetches = {name: apply(name, features) for name in MAPPERS}
        results = session.run(fetches, dict(zip(features.values(), values, strict=True)))
    for name, result in results.items():
        assert_same(as_rows(name, result), as_rows(name, graph(name, "sparse")(batch("sparse"))))


def with_indices(change):
    return {
        name: tf.SparseTensor(change(x.indices), x.values, tf.add(x.dense_shape, [0, 1]))
        for name, x in batch("sparse").items()
    }


FAULTS = {"gap": lambda indices: tf.add(indices, [0, 1]), "disorder": lambda indices: indices[::-1]}
NOT_ALIGNED = r"tfs\.\w+: `.+` is not left-aligned.* row \d, position \d.*left_align.*tfs\.coo"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", [name for name in MAPPERS if name != "left_align"])
def test_a_mapper_refuses_a_tensor_that_is_not_left_aligned(name, fault):
    for run in (functools.partial(apply, name), graph(name, "sparse")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=NOT_ALIGNED):
            run(with_indices(FAULTS[fault]))


@pytest.mark.parametrize("name", ANALYZERS)
def test_a_saved_analyzer_refuses_a_gap(name, analyzed):
    gapped = with_indices(FAULTS["gap"])
    only_this = support.trace(lambda x: analyzed.serve("sparse", x)[f"sparse_{name}"], gapped)
    with pytest.raises(tf.errors.InvalidArgumentError, match=NOT_ALIGNED):
        only_this(gapped)


@functools.cache
def skewed():
    """As a matrix, each of these would have ten billion cells."""
    count = 100_000
    lengths = tf.one_hot(7, count, np.int64(count), np.int64(0))
    features = {
        name: tf.RaggedTensor.from_row_lengths(
            tf.fill([count], dense(column[0][:1], DTYPES[name])[0]), lengths
        )
        for name, column in VARIED.items()
    }
    return {
        name: x.to_sparse()
        for name, x in (features | {"optional": features["optional"][:, :1]}).items()
    }


@pytest.mark.parametrize("name", MAPPERS)
def test_a_mapper_does_not_densify(name):
    assert rows.values_of(graph(name, "sparse")(skewed())).shape.num_elements() <= 400_000


def test_saved_analyzers_do_not_densify(analyzed):
    for output in analyzed.serve("sparse", skewed()).values():
        assert rows.values_of(output).shape.num_elements() <= 1_000_000


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MAPPERS)
def test_an_id_range_follows_the_ids_and_nothing_else(name, kind):
    features = tf.nest.map_structure(tf.identity, batch(kind), expand_composites=True)
    known = ids.IdRange(*tf.constant([0, 4], tf.int64))
    ids.set_id_range(rows.values_of(features["ids"]), known)
    output = apply(name, features)
    assert bool(ids.id_range_of(rows.values_of(output))) == MAPPERS[name].keeps_ids
    if MAPPERS[name].keeps_ids and MAPPERS[name].gives != "positional":
        assert int(tfs.vocabulary_size(output)) == 5


def int_domain(output, name):
    keys = (name, f"{name}$ragged_values", f"{name}$sparse_values")
    (feature,) = (each for each in output.transformed_metadata.schema.feature if each.name in keys)
    return (
        (feature.int_domain.min, feature.int_domain.max) if feature.HasField("int_domain") else None
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ANALYZERS)
def test_an_analyzer_writes_what_it_serves(name, kind, analyzed, result):
    served = as_rows(name, result(kind))
    assert_same(as_rows(name, analyzed.written[f"{kind}_{name}"])[: len(served)], served)
    assert bool(int_domain(analyzed.output, f"{kind}_{name}")) == ANALYZERS[name].keeps_ids


VARIANTS = [(False, 1), (True, 100)]


def checksums(outputs):
    values = [rows.values_of(output) for output in outputs.values()]
    values = [tf.strings.length(each) if each.dtype == tf.string else each for each in values]
    values = tf.concat([tf.reshape(tf.cast(each, tf.float32), [-1]) for each in values], axis=0)
    return tf.where(tf.math.is_nan(values), 0.0, values)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Every mapper under stock tft_beam, between an analyzer before it and one after it."""

    def preprocessing_fn(inputs):
        features = {name: inputs[f"sparse_{name}"] for name in DTYPES}
        ids.set_id_range(
            features["ids"].values, ids.IdRange(*tf.unstack(tf.constant([0, 4], tf.int64)))
        )
        n = tft.max(tfs.lengths(features["ids"]))
        mean = tft.mean(features["optional"]) + 0.5
        outputs = {name: apply(name, features, n, mean) for name in MAPPERS}
        total = tf.fill(tf.shape(inputs["row"]), tft.sum(checksums(outputs)))
        return outputs | {"row": inputs["row"], "total": total}

    return run_stock(preprocessing_fn, ["sparse"], tmp_path_factory.mktemp("map"), VARIANTS)


@pytest.mark.parametrize("name", MAPPERS)
def test_a_mapper_writes_the_same_rows_under_stock_tft(name, mapped, result):
    output, parsed = mapped
    for written in parsed.values():
        assert_same(as_rows(name, written[name]), as_rows(name, result("sparse")))
        if MAPPERS[name].gives == "positional":
            assert lists(written[name].dense_shape) == lists(result("sparse").dense_shape)
    assert int_domain(output, name) == ((0, 4) if MAPPERS[name].keeps_ids else None)


def test_an_analyzer_after_the_mappers_sees_their_final_values(mapped):
    outputs = {name: graph(name, "sparse")(batch("sparse")) for name in MAPPERS}
    total = mapped[1][VARIANTS[0]]["total"][0]
    assert float(total) == pytest.approx(float(tf.reduce_sum(checksums(outputs))))
