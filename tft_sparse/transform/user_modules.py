"""The user's own modules: importing them from a folder, and leaving no trace of that."""

import contextlib
import functools
import importlib.machinery
import os
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterator

lock = threading.RLock()
"""Held while `sys.modules` holds one function's modules, or is searched for them."""


@contextlib.contextmanager
def importing_from(folders: list[str]) -> Iterator[None]:
    """Imports look in `folders` first, as under `python FILE`, and are forgotten afterwards.

    So two functions can each have a neighbour of the same name. Folders that the code inside adds
    to `sys.path` move to `folders`.
    """
    with lock:
        path = list(sys.path)
        shadowed = {name for name, module in imported().items() if _is_shadowed(module, folders)}
        hidden = {n: sys.modules.pop(n) for n in list(sys.modules) if n.split(".")[0] in shadowed}
        before = set(sys.modules)
        sys.path[:0] = folders
        try:
            yield
        finally:
            added = [folder for folder in sys.path if folder not in path or folder in folders]
            folders[:] = dict.fromkeys(map(os.path.abspath, added))
            below = tuple(os.path.join(folder, "") for folder in folders)
            for name, module in imported().items():
                if name not in before and _place(module).startswith(below):
                    del sys.modules[name]
            sys.modules.update(hidden)
            sys.path[:] = path


def imported() -> dict[str, types.ModuleType]:
    """The user's own Python modules and packages in `sys.modules`."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType and name == module.__name__
        if (place := _place(module)).endswith((".py", os.sep)) and is_users(place)
    }


def is_users(path: str) -> bool:
    """Whether a source file is the user's own, and so not installed on workers."""
    return not path.startswith(_library_folders()) and "site-packages" not in path


@functools.cache
def _library_folders() -> tuple[str, ...]:
    ours = os.path.dirname(os.path.dirname(__file__))
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return tuple(os.path.join(folder, "") for folder in (*folders, ours))


def _place(module: types.ModuleType) -> str:
    """Its file or, for a package without one, its folder with a closing separator."""
    # Not getattr, which would make a lazy module load.
    if isinstance(file := vars(module).get("__file__"), str):
        return file
    spec = vars(module).get("__spec__")
    if spec is None or not isinstance(spec.loader, importlib.machinery.NamespaceLoader):
        return ""
    with contextlib.suppress(KeyError, StopIteration):  # Its parent or its folder has gone.
        return os.path.join(next(iter(spec.submodule_search_locations)), "")
    return ""


def _is_shadowed(module: types.ModuleType, folders: list[str]) -> bool:
    if "." in module.__name__ or module.__name__ == "__main__":
        return False
    spec = importlib.machinery.PathFinder.find_spec(module.__name__, folders)
    if spec is None or spec.origin is None:
        return False
    return os.path.realpath(spec.origin) != os.path.realpath(_place(module))
