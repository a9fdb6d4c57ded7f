"""Vocabularies. Id 0 is padding, unknown tokens come next, and known tokens follow."""

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tft_sparse.analyzers.arguments import as_tokens
from tft_sparse.analyzers.combining import require_preprocessing_fn
from tft_sparse.analyzers.vocabularies import assets, beam_steps, kept_ids
from tft_sparse.analyzers.vocabularies.vocabulary_lookup import VocabularySource, look_up, source_of
from tft_sparse.analyzers.vocabularies.vocabulary_spec import VocabularySpec
from tft_sparse.errors import Error
from tft_sparse.rows import marks, pairing, rows
from tft_sparse.rows.checks import public
from tft_sparse.rows.rows import AnyTensor


@public
def vocabulary(
    x: AnyTensor | Sequence[AnyTensor],
    *,
    name: str,
    top_k: int | None = None,
    frequency_threshold: float | None = None,
    weights: Any = None,
) -> tf.Tensor:
    """Counts tokens exactly, and lists them in a file, most frequent first.

    Args:
        x: A feature of strings or ints, or a list of features that share the vocabulary.
        name: What `load_vocabulary`, `--keep-ids` and `TFTransformOutput` know it by.
        top_k: Keeps at most this many tokens. The rest are unknown.
        frequency_threshold: Keeps tokens that are counted at least this often.
        weights: Counts by these numbers, one for the row or one for each token. For a list of
            features: one feature for all, or a list.

    Returns:
        The file's path, for `apply_vocabulary`.

    >>> import tft_sparse as tfs
    >>> def to_ids(inputs):
    ...     items = vocabulary(inputs["viewed"], name="items")
    ...     return {"bought": apply_vocabulary(inputs["bought"], items)}
    >>> tfs.testing.transform(to_ids, [{"viewed": ["a", "b", "a"], "bought": ["zz", "a"]}])
    [{'bought': [1, 2]}]
    """
    features = list(x) if isinstance(x, list | tuple) else [x]
    all_weights = weights if isinstance(weights, list | tuple) else [weights] * len(features)
    if not features or len(all_weights) != len(features):
        raise Error(
            f"`x` holds {len(features)} features and `weights` {len(all_weights)}. "
            "Give at least one feature, and weights for each."
        )
    inputs = [_counted(*pair) for pair in zip(features, all_weights, strict=True)]
    if len({(len(tensors), tensors[0].dtype) for tensors in inputs}) > 1:
        raise Error(
            "features that share a vocabulary must be all strings or all integers, and all "
            "weighted or none. Convert integers with tfs.map_values(tf.as_string, x)."
        )
    joined = [tf.concat(list(column), 0) for column in zip(*inputs, strict=True)]
    return _analyze({name: joined}, top_k, frequency_threshold)[0].path


@public
def apply_vocabulary(
    x: AnyTensor,
    vocabulary: tf.Tensor | str | os.PathLike[str],
    *,
    num_oov_buckets: int = 1,
    store_frequency: bool | None = None,
) -> AnyTensor:
    r"""Turns tokens into ids by a vocabulary.

    Args:
        x: A feature of strings or ints.
        vocabulary: The result of `vocabulary` or `tft.vocabulary`. Or the path of an existing
            file, which the saved transform carries, and which needs no `preprocessing_fn`.
        num_oov_buckets: How many ids the unknown tokens are spread over, by hash.
        store_frequency: Whether an existing file has a count before each token, as
            `tft.vocabulary` can write. Needed only if every line starts with a number and a space.

    Returns:
        Ids in the rows of `x`: 0 is padding, unknown tokens come next, and known tokens follow.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "colours.txt")).write_text("red\ngreen\n")
    ...     apply_vocabulary([["green", "blue"], []], path).to_list()
    [[3, 1], []]
    """
    known = source_of(vocabulary, store_frequency)
    return look_up([as_tokens(rows.read(x, nested=True))], [known], num_oov_buckets)[0]


@public
def compute_and_apply_vocabulary(
    x: AnyTensor | Sequence[AnyTensor] | Mapping[str, AnyTensor],
    *,
    name: str | None = None,
    top_k: int | None = None,
    frequency_threshold: float | None = None,
    weights: Any = None,
    num_oov_buckets: int = 1,
) -> Any:
    """Learns a vocabulary and turns tokens into its ids: `vocabulary`, then `apply_vocabulary`.

    Args:
        x: A feature of strings or ints; a list of features that share one vocabulary; or a dict,
            for one vocabulary per key, named by it, which is the quickest on a wide table.
        name: As in `vocabulary`. A dict takes none.
        top_k: As in `vocabulary`.
        frequency_threshold: As in `vocabulary`.
        weights: As in `vocabulary`. For a dict: one feature for all, or a dict.
        num_oov_buckets: As in `apply_vocabulary`.

    Returns:
        A feature of ids, or a list or dict of them, as `x` is.

    >>> import tft_sparse as tfs
    >>> rows = [{"cast": ["x", "y", "y"], "genres": ["drama"]}]
    >>> tfs.testing.transform(lambda inputs: compute_and_apply_vocabulary(inputs, top_k=1), rows)
    [{'cast': [1, 2, 2], 'genres': [2]}]
    """
    if isinstance(x, Mapping):
        if name is not None:
            raise Error("a dict's vocabularies are named by its keys, so leave out `name`.")
        return _for_each(x, top_k, frequency_threshold, weights, num_oov_buckets)
    if name is None:
        raise Error('give the vocabulary a `name`, such as name="items".')
    path = vocabulary(
        x, name=name, top_k=top_k, frequency_threshold=frequency_threshold, weights=weights
    )
    if isinstance(x, list | tuple):
        return [apply_vocabulary(each, path, num_oov_buckets=num_oov_buckets) for each in x]
    return apply_vocabulary(x, path, num_oov_buckets=num_oov_buckets)


@public
def vocabulary_size(ids: AnyTensor) -> tf.Tensor:
    """The number of ids, padding and unknown included: an embedding's `input_dim`.

    Args:
        ids: The result of a vocabulary, `bucketize` or `hash`, also after `pad` and the like.

    Returns:
        An int64 scalar.

    >>> import tft_sparse as tfs
    >>> int(vocabulary_size(tfs.to_dense(tfs.hash([["a"], []], 100), 2)))
    101
    """
    id_range = rows.read(ids, "ids", nested=True).id_range
    if id_range is None:
        raise Error(
            "`ids` carries no id range. Pass the result of tfs.apply_vocabulary, or of tfs "
            "functions applied to it; plain TensorFlow ops lose the range."
        )
    if tf.is_symbolic_tensor(id_range.high):
        return id_range.high + 1
    with tf.init_scope():
        return id_range.high + 1


def _for_each(
    features: Mapping[str, AnyTensor],
    top_k: int | None,
    frequency_threshold: float | None,
    weights: Any,
    num_oov_buckets: int,
) -> dict[str, AnyTensor]:
    if not features:
        return {}
    if not isinstance(weights, Mapping):
        weights = dict.fromkeys(features, weights)
    if strays := set(weights) - set(features):
        raise Error(f"`weights` has keys that `x` lacks: {sorted(strays)}.")
    # Sorted, because TFT matches results to analyzers by their order.
    names = sorted(features)
    tokens = [as_tokens(rows.read(features[name], name, nested=True), name) for name in names]
    inputs = {name: _counted(features[name], weights.get(name)) for name in names}
    ids = look_up(tokens, _analyze(inputs, top_k, frequency_threshold), num_oov_buckets)
    ids_by_name = dict(zip(names, ids, strict=True))
    return {name: ids_by_name[name] for name in features}


def _counted(x: AnyTensor, weights: Any) -> list[tf.Tensor]:
    """The analyzer's inputs for one feature: its tokens, then any weights."""
    if weights is None:
        return [as_tokens(rows.read(x, nested=True)).checked_values()]
    tokens, paired = pairing.pair({"x": x, "weights": weights})
    if paired.values.dtype == tf.string:
        raise Error("`weights` holds strings, but must hold numbers.")
    return [as_tokens(tokens).checked_values(), tf.cast(paired.values, tf.float64)]


def _analyze(
    inputs: Mapping[str, list[tf.Tensor]], top_k: int | None, frequency_threshold: float | None
) -> list[VocabularySource]:
    require_preprocessing_fn()
    if top_k is not None and not (isinstance(top_k, numbers.Integral) and top_k >= 0):
        raise Error(f"`top_k` is {top_k!r}, but must be a whole number, 0 or more, or None.")
    if frequency_threshold is not None and not (
        isinstance(frequency_threshold, numbers.Real) and frequency_threshold >= 0
    ):
        raise Error(f"`frequency_threshold` is {frequency_threshold!r}, but must be 0 or more.")
    specs = [
        VocabularySpec(
            assets.claim_filename(name),
            ("token", "count")[: len(tensors)],
            tensors[0].dtype == tf.int64,
            top_k,
            frequency_threshold,
            kept_ids.earlier_vocabulary(name),
        )
        for name, tensors in inputs.items()
    ]
    # A scope made of the names pairs each analyzer with its result in whatever order it is traced.
    with tf.name_scope(assets.short_hash(repr(list(inputs)))):
        paths = beam_steps.analyze(specs, [each for some in inputs.values() for each in some])
    for path, name, spec in zip(paths, inputs, specs, strict=True):
        holds_ints = spec.holds_ints and (spec.earlier is None or spec.earlier.holds_ints)
        marks.of(path).vocabulary = VocabularySource(path, name, holds_ints, spec)
    return [marks.of(path).vocabulary for path in paths]
