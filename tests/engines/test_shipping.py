import importlib.metadata
import pathlib
import subprocess
import sys

import tft_sparse
from tft_sparse.engines.shipping import build_wheel


def test_pip_installs_the_wheel_with_every_module_and_the_requirements(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    target = tmp_path / "site"
    subprocess.run([*pip, "--no-compile", "--target", target, build_wheel(tmp_path)], check=True)

    def modules(package):
        return {path.relative_to(package) for path in package.rglob("*.py")}

    assert modules(target / "tft_sparse") == modules(pathlib.Path(tft_sparse.__file__).parent)
    (installed,) = importlib.metadata.distributions(path=[str(target)])
    assert installed.version == tft_sparse.__version__
    assert any(line.startswith("tensorflow-transform") for line in installed.requires)
    assert (target / "tft_sparse/__init__.pyi").exists()
