"""Hiding TensorFlow's and Beam's log noise."""

import contextlib
import gc
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator

_NOISY_LOGGERS = ("", "absl", "apache_beam", "tensorflow")


@contextlib.contextmanager
def quiet(verbose: bool) -> Iterator[None]:
    if verbose:
        yield
        return
    levels = {logger: logger.level for logger in map(logging.getLogger, _NOISY_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
        logger.addFilter(_is_critical)  # These libraries reset their own levels as they load.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(apache_beam|google|tensorflow|tfx_bsl)")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
            logger.removeFilter(_is_critical)


def _is_critical(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL


def load_tensorflow(verbose: bool, module: str = "tensorflow") -> None:
    """Imports a module that needs TensorFlow, whose native code logs past every setting."""
    with contextlib.ExitStack() as restore:
        if not verbose and "tensorflow" not in sys.modules:
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
            standard_error = os.dup(2)
            restore.callback(os.close, standard_error)
            restore.callback(os.dup2, standard_error, 2)
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        if "tensorflow" not in sys.modules:
            # TFT sets this too, but only after TensorFlow has spent a second on loading Keras 3.
            os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
        if gc.isenabled():
            # Importing makes a million objects and no garbage, so collecting only wastes time.
            gc.disable()
            restore.callback(gc.enable)
            restore.callback(gc.unfreeze)  # Freezing and thawing ages them without a collection.
            restore.callback(gc.freeze)
        importlib.import_module(module)
        sys.modules["tensorflow"].config.list_physical_devices()
