"""Functions of one row at a time, built from stock TensorFlow ops."""
