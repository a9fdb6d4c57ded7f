"""Loading the user's preprocessing_fn, and packing it so that it works on any worker."""

import functools
import importlib
import inspect
import io
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from tft_sparse.errors import Error
from tft_sparse.transform import user_modules

DEFAULT_NAME = "preprocessing_fn"
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


def locate(spec: str) -> tuple[str, str]:
    """The file or module, and the name in it, of `FILE.py[:NAME]` or `MODULE:NAME`."""
    place, name = spec.rsplit(":", 1) if ":" in spec else (spec, DEFAULT_NAME)
    if _is_file(place) and not os.path.isfile(place):
        raise Error(f"--preprocessing: there is no file {place}.")
    return place, name


def load(place: str, name: str) -> Callable[..., Any]:
    # A file can import its neighbours, and anything can import from the project's root.
    folders = [os.path.dirname(os.path.abspath(place))] if _is_file(place) else []
    folders.append(os.getcwd())
    with user_modules.importing_from(folders):
        module = _run_file(os.path.abspath(place)) if _is_file(place) else _import(place)
    function = getattr(module, name, None)
    if not callable(function):
        raise Error(
            f"--preprocessing: {place} defines no function {name!r}. Define it, or name another "
            f"as {place}:NAME."
        )
    return _WithNeighbours(function, folders)


class _WithNeighbours:
    """A loaded function, whose body can import what the top of its file could."""

    def __init__(self, function: Callable[..., Any], folders: list[str]) -> None:
        self.__wrapped__, self._folders = function, folders

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with user_modules.importing_from(self._folders):
            return self.__wrapped__(*args, **kwargs)


def with_config(function: Callable[..., Any], custom_config: Any) -> Callable[..., Any]:
    """Gives `custom_config` to a function that takes it, as TFX does. None means not given."""
    try:
        parameter = inspect.signature(function).parameters.get("custom_config")
    except ValueError:  # A built-in, such as `dict`.
        parameter = None
    if parameter is None and custom_config is not None:
        raise Error(
            "--custom-config was given, but the function does not take it. Define it as "
            "preprocessing_fn(inputs, custom_config)."
        )
    if parameter is None or (custom_config is None and parameter.default is not parameter.empty):
        return function
    return functools.partial(function, custom_config={} if custom_config is None else custom_config)


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py") or os.sep in place


def _run_file(path: str) -> types.ModuleType:
    module = types.ModuleType("tft_sparse_preprocessing")
    module.__file__ = path
    sys.modules[module.__name__] = module
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), vars(module))
    return module


def _import(name: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise Error(f"--preprocessing: there is no module {name!r}. A file ends in .py.") from None


class _Pickler(cloudpickle.Pickler):
    """Also takes what Beam's pickler does, and so what stock functions may hold."""

    def reducer_override(self, value: Any) -> Any:
        if make_lock := _LOCKS.get(type(value)):
            return make_lock, ()
        # Workers have not parsed the launcher's command line.
        if (flags := sys.modules.get("absl.flags")) and isinstance(value, flags.FlagValues):
            return functools.partial(types.SimpleNamespace, **value.flag_values_dict()), ()
        return super().reducer_override(value)


def pack(function: Callable[..., Any]) -> bytes:
    """Pickles the function along with whatever it uses of the user's own modules."""
    with user_modules.lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        own = [module for name, module in user_modules.imported().items() if name not in registered]
        own = [module for module in own if vars(module).get("__file__")]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(packed := io.BytesIO()).dump(function)
            return packed.getvalue()
        except Exception as error:
            raise Error(
                f"preprocessing_fn cannot be pickled for the workers: {error}. "
                "Create that object inside the function."
            ) from None
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
