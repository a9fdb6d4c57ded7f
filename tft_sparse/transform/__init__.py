"""Tracing a preprocessing_fn, saving it with its analyzers' results, and loading it again."""
