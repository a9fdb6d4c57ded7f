"""Loading the user's preprocessing_fn, and packing it so that it works on any worker."""

import importlib
import os
import site
import sys
import sysconfig
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from tft_sparse.errors import Error

DEFAULT_NAME = "preprocessing_fn"


def locate(spec: str) -> tuple[str, str]:
    """The file or module, and the name in it, of `FILE.py[:NAME]` or `MODULE:NAME`."""
    place, name = spec.rsplit(":", 1) if ":" in spec else (spec, DEFAULT_NAME)
    if _is_file(place) and not os.path.isfile(place):
        raise Error(f"--preprocessing: there is no file {place}.")
    return place, name


def load(place: str, name: str) -> Callable[..., Any]:
    # As under `python`, the file can import its neighbours, and a module can be in this folder.
    folder = os.path.dirname(os.path.abspath(place)) if _is_file(place) else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)
    module = _run_file(os.path.abspath(place)) if _is_file(place) else _import(place)
    function = getattr(module, name, None)
    if not callable(function):
        raise Error(
            f"--preprocessing: {place} defines no function {name!r}. Define it, or name another "
            f"as {place}:NAME."
        )
    return function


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


def is_users(path: str) -> bool:
    """Whether a source file is the user's own, and so not installed on workers."""
    libraries = (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        os.path.dirname(os.path.dirname(__file__)),
    )
    return not path.startswith(tuple(os.path.join(folder, "") for folder in libraries))


def pack(function: Callable[..., Any]) -> bytes:
    """Pickles the function along with whatever it uses of the user's own modules."""
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType
        and name == module.__name__
        and name not in registered
        and (path := str(vars(module).get("__file__"))).endswith(".py")
        and "site-packages" not in path
        and is_users(path)
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        raise Error(
            f"preprocessing_fn cannot be pickled for the workers: {error}. "
            "Create that object inside the function."
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
