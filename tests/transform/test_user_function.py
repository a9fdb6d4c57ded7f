"""Loading a function from its file, with its neighbours, and packing it for the workers."""

import importlib
import pickle
import sys
import threading

import pytest
from absl import flags

import tft_sparse as tfs
from tests.job.jobs import rows_of, run
from tft_sparse.transform import user_function


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder / "features.py")


def packed(path):
    return user_function.pack(user_function.load(path, "preprocessing_fn"))


def test_two_functions_each_get_their_own_neighbour_of_one_name(tmp_path):
    features = (
        "import common, tft_sparse as tfs\n"
        "def preprocessing_fn(x):\n    return {'y': tfs.add(x['n'], common.STEP)}\n"
    )
    path = list(sys.path)
    for step in (1, 100):
        folder = tmp_path / str(step)
        file = project(folder, {"features.py": features, "common.py": f"STEP = {step}"})
        assert rows_of(run(folder, {"n": [1]}, file)) == [{"y": [1 + step]}]
    assert sys.path == path
    assert not {"common", "tft_sparse_preprocessing"} & sys.modules.keys()


def test_the_hosts_module_of_that_name_is_neither_used_nor_replaced(tmp_path, monkeypatch):
    project(tmp_path / "host", {"common.py": "WHOSE = 'host'"})
    monkeypatch.syspath_prepend(tmp_path / "host")
    monkeypatch.setitem(sys.modules, "common", None)  # So that it is removed afterwards.
    del sys.modules["common"]
    hosts = importlib.import_module("common")
    features = (
        "import common\n"
        "def preprocessing_fn(_):\n    import common as late\n    return common.WHOSE, late.WHOSE\n"
    )
    file = project(tmp_path / "own", {"features.py": features, "common.py": "WHOSE = 'own'"})
    assert pickle.loads(packed(file))(None) == ("own", "own")
    assert sys.modules["common"] is hosts


def test_a_function_takes_its_own_modules_to_the_workers(tmp_path):
    files = {
        "job/features.py": (
            "import dataclasses, os, sys\n"
            "sys.path.insert(0, os.path.dirname(__file__) + '/../lib')\n"
            "import far, bare.inner, package.inner\n"
            "@dataclasses.dataclass\nclass Sizes:\n    last: 'int' = 4\n"
            "def preprocessing_fn(_):\n"
            "    return far.N, bare.inner.N, package.inner.n(), Sizes().last\n"
        ),
        "lib/far.py": "N = 1",
        "job/bare/inner.py": "N = 2",
        "job/package/__init__.py": "",
        "job/package/inner.py": "def n():\n    return 3",
    }
    project(tmp_path, files)
    path, modules = list(sys.path), set(sys.modules)
    function = packed(str(tmp_path / "job/features.py"))
    assert (sys.path, set(sys.modules) - modules) == (path, set())
    for name in files:
        (tmp_path / name).unlink()
    assert pickle.loads(function)(None) == (1, 2, 3, 4)


def test_a_file_in_a_package_can_import_from_the_current_folder(tmp_path, monkeypatch):
    text = "from models import sizes\ndef preprocessing_fn(_):\n    return sizes.N"
    project(tmp_path, {"models/features.py": text, "models/sizes.py": "N = 2"})
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(packed("models/features.py"))(None) == 2


def test_a_file_that_fails_leaves_nothing_behind(tmp_path):
    file = project(tmp_path, {"features.py": "import common\n1 / 0", "common.py": ""})
    path = list(sys.path)
    with pytest.raises(ZeroDivisionError):
        packed(file)
    assert sys.path == path
    assert "common" not in sys.modules


def test_custom_config(tmp_path):
    text = "def preprocessing_fn(inputs, custom_config):\n    return custom_config"
    loaded = user_function.load(project(tmp_path, {"features.py": text}), "preprocessing_fn")
    assert user_function.with_config(loaded, {"k": 1})(None) == {"k": 1}
    assert user_function.with_config(loaded, None)(None) == {}
    assert user_function.with_config(lambda _, custom_config=5: custom_config, None)(None) == 5
    assert user_function.with_config(dict, None) is dict
    with pytest.raises(tfs.Error, match="does not take it"):
        user_function.with_config(lambda inputs: inputs, {})


def test_a_function_may_hold_locks_and_absl_flags():
    values, lock = flags.FlagValues(), threading.Lock()
    flags.DEFINE_integer("width", 1, "", flag_values=values)
    values(["program", "--width=3"])

    def function(_):
        with lock:
            return values.width

    assert pickle.loads(user_function.pack(function))(None) == 3
