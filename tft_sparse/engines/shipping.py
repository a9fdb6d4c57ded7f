"""Packs this package, as installed, into a wheel for a cluster's workers."""

import importlib.metadata
import pathlib

from wheel.wheelfile import WheelFile


def build_wheel(folder: str) -> str:
    """Writes the wheel into a local folder and returns its path.

    The launcher may have neither the source tree nor a build tool. The wheel requires what this
    package does, so a stock Beam worker installs TensorFlow Transform along with it.
    """
    installed = importlib.metadata.distribution("tft-sparse")
    package, name = pathlib.Path(__file__).parents[1], f"tft_sparse-{installed.version}"
    members = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for file in ("METADATA", "WHEEL"):
        text = installed.read_text(file) or ""
        members[f"{name}.dist-info/{file}"] = text.encode()
    path = str(pathlib.Path(folder, f"{name}-py3-none-any.whl"))
    with WheelFile(path, "w") as wheel:
        for member, content in members.items():
            wheel.writestr(member, content)
    return path
