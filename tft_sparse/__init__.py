"""List features for TensorFlow Transform: left-aligned, checked and fast."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names load on first use, because importing TensorFlow takes seconds.
_NAMES_BY_MODULE = {
    "errors": "Error",
    "mappers.layout": (
        "left_align to_ragged to_sparse pad truncate to_dense from_dense lengths mask"
    ),
    "mappers.arithmetic": "add subtract multiply divide map_values",
    "mappers.lists": "boolean_mask concat unique sort flatten",
    "mappers.reductions": "get contains reduce_sum reduce_mean reduce_min reduce_max fill_missing",
    "mappers.text": "split ngrams",
    "analyzers.lengths": "max_length length_quantile",
    "analyzers.statistics": "statistics",
    "analyzers.quantiles": "quantile bucketize",
    "analyzers.scaling": "scale_to_z_score scale_to_0_1",
    "analyzers.vocabularies.vocabulary": (
        "vocabulary apply_vocabulary compute_and_apply_vocabulary vocabulary_size"
    ),
    "analyzers.encodings": "multi_hot tfidf",
    "job.launcher": "run",
    "loading.dataset": "load_dataset",
    "loading.transform": "load_transform",
    "loading.vocabulary": "load_vocabulary",
}
_MODULE_BY_NAME = {
    name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()
}
_SUBMODULES = ("beam", "coo", "testing")

__all__ = sorted([*_MODULE_BY_NAME, *_SUBMODULES])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
