"""Setting up the command's own process. No library call may do any of this to its host."""

import contextlib
import ctypes
import gc
import importlib
import io
import logging
import os
import signal
import sys
import warnings

_NOISY_LOGGERS = ("", "absl", "apache_beam", "py4j", "tensorflow")

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3

_hides_native_logs = False
_is_ours = False


def take_over(verbose: bool) -> None:
    """For the rest of the process: stop cleanly when told to, print UTF-8, and hide log noise."""
    global _is_ours, _hides_native_logs
    _is_ours, _hides_native_logs = True, not verbose
    # Schedulers stop a job with SIGTERM, which should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8 in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # TFT sets this too, but only after TensorFlow has spent a second on loading Keras 3.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    _keep_freed_memory()
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        warnings.filterwarnings("ignore", module=r"(apache_beam|google|pyspark|tensorflow|tfx_bsl)")
        for logger in map(logging.getLogger, _NOISY_LOGGERS):
            logger.setLevel(logging.CRITICAL)
            # These libraries reset their own levels as they load.
            logger.addFilter(lambda record: record.levelno >= logging.CRITICAL)
        logging.getLogger("tft_sparse").setLevel(logging.WARNING)


def _keep_freed_memory() -> None:
    """Otherwise each batch's buffers go back to the system, and are faulted in for the next."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10000")  # Arrow's, in milliseconds.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_TOP_PAD, 16 << 20)


def load_tensorflow(module: str = "tensorflow") -> None:
    """Imports a module that needs TensorFlow, whose native code logs past every setting."""
    with contextlib.ExitStack() as restore:
        if _hides_native_logs:
            standard_error = os.dup(2)
            restore.callback(os.close, standard_error)
            restore.callback(os.dup2, standard_error, 2)
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        if _is_ours:
            # Importing makes a million objects and no garbage, which no collection need walk.
            gc.disable()
            restore.callback(gc.enable)
            restore.callback(gc.freeze)
        importlib.import_module(module)
        sys.modules["tensorflow"].config.list_physical_devices()
