"""The private TensorFlow name that serving one row quickly relies on."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops


def eager_tensor(array: np.ndarray, dtype: tf.DType) -> tf.Tensor:
    """As `tf.constant`, whose layers of Python take several times as long as a small copy."""
    return ops.EagerTensor(array, "", dtype.as_datatype_enum)
