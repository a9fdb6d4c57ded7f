"""Columns and features, and the files that declare them. No TensorFlow here."""
