"""Any TensorFlow function of values, applied to features."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tft_sparse.errors import Error
from tft_sparse.rows import ids, precision, scalars
from tft_sparse.rows.checks import after_check, fail_if, public
from tft_sparse.rows.pairing import pair
from tft_sparse.rows.rows import AnyTensor, as_feature
from tft_sparse.rows.scalars import Scalar

# What TensorFlow raises for a type that an op does not take: while tracing, then eagerly.
_TYPE_ERRORS = (TypeError, ValueError, tf.errors.InvalidArgumentError, tf.errors.NotFoundError)

Types = tuple[tf.DType, ...]


@public
def map_values(fn: Callable[..., tf.Tensor], *features: AnyTensor | Scalar) -> AnyTensor:
    """Applies a TensorFlow function to every value.

    `fn` gets ints as int64, and floats as float64 if any is known that exactly. If it refuses them,
    it is called again with every number as float64, and last with floats in the types that you
    passed.

    Args:
        fn: Takes one vector for each feature, holding the values of the whole batch, and returns
            one vector. It must treat each value on its own.
        *features: Features or single values, paired as in `add`.

    Returns:
        The results of `fn`, in the features' rows. Bools become int64.

    >>> map_values(tf.sqrt, [[4, 9], []]).to_list()
    [[2.0, 3.0], []]
    >>> map_values(tf.maximum, [[1, 5], []], 3).to_list()
    [[3, 5], []]
    """
    if not callable(fn) or not features:
        raise Error("Pass a function and then its features, as in map_values(tf.math.log1p, x).")
    named = {f"features[{place}]": x for place, x in enumerate(features)}
    given = {name: x if scalars.is_scalar(x) else as_feature(x, name) for name, x in named.items()}
    paired = pair(given)
    vectors = [x.values if x.values.dtype.is_bool else precision.standard(x.values) for x in paired]
    values = _call(fn, vectors, _types_to_try(vectors, list(given.values())))
    if not isinstance(values, tf.Tensor) or values.shape.rank not in (1, None):
        raise Error(f"`fn` must return a vector with one value for each given, not {values!r}.")
    values.set_shape([None])
    count, returned = tf.size(vectors[0], out_type=tf.int64), tf.shape(values, out_type=tf.int64)
    check = fail_if(
        tf.not_equal(count, returned),
        "`fn` returned {} values for {}. To drop values, use tfs.boolean_mask.",
        lambda first: [tf.gather(returned, first), count],
    )
    checked = after_check(check, precision.unrounded(values))
    return paired[0].with_values(checked, ids.id_range_of(values)).to_tensor()


def _types_to_try(vectors: Sequence[tf.Tensor], given: Sequence[AnyTensor | Scalar]) -> list[Types]:
    """The types in which to offer the vectors, from the most exact to the least."""
    held = [vector.dtype for vector in vectors]
    floats = tf.float64 if tf.float64 in held else tf.float32
    exact = tuple(floats if dtype.is_floating else dtype for dtype in held)
    no_ints = tuple(dtype if dtype == tf.string else tf.float64 for dtype in held)
    # For a function that mixes its arguments with float32 tensors of its own.
    as_given = tuple(
        tf.float32 if dtype.is_floating and getattr(x, "dtype", None) != tf.float64 else dtype
        for x, dtype in zip(given, held, strict=True)
    )
    return list(dict.fromkeys([exact, no_ints if tf.int64 in held else exact, as_given]))


def _call(
    fn: Callable[..., tf.Tensor], vectors: Sequence[tf.Tensor], choices: Sequence[Types]
) -> tf.Tensor:
    """`fn` of the vectors in the first types that it takes, which only calling it can tell."""
    errors = []
    for dtypes in choices:
        arguments = [tf.cast(vector, dtype) for vector, dtype in zip(vectors, dtypes, strict=True)]
        try:
            return fn(*arguments)
        except _TYPE_ERRORS as error:
            # Eagerly, bad data raises the same error as a bad type, but not on no values.
            is_eager = isinstance(error, tf.errors.OpError)
            if len(choices) == 1 or (is_eager and _takes(fn, [x[:0] for x in arguments])):
                raise
            errors.append(error)
    raise errors[0]


def _takes(fn: Callable[..., tf.Tensor], arguments: Sequence[tf.Tensor]) -> bool:
    try:
        fn(*arguments)
    except _TYPE_ERRORS:
        return False
    return True
