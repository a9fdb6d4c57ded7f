"""Packs this package, as installed, into a wheel that Beam installs on a cluster's workers."""

import base64
import hashlib
import importlib.metadata
import pathlib
import zipfile

from tft_sparse import __version__


def build_wheel(folder: str) -> str:
    """Writes the wheel into a local folder and returns its path.

    The launcher may have neither the source tree nor a build tool. The wheel requires what this
    package does, so a stock Beam worker installs TensorFlow Transform along with it.
    """
    package = pathlib.Path(__file__).parents[1]
    members = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    name = f"tft_sparse-{__version__}"
    members[f"{name}.dist-info/METADATA"] = _lines(
        "Metadata-Version: 2.1",
        "Name: tft-sparse",
        f"Version: {__version__}",
        *(f"Requires-Dist: {requirement}" for requirement in _requirements()),
    )
    members[f"{name}.dist-info/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"
    )
    record = f"{name}.dist-info/RECORD"
    members[record] = _lines(*map(_record_line, members, members.values()), f"{record},,")

    wheel = pathlib.Path(folder, f"{name}-py3-none-any.whl")
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return str(wheel)


def _requirements() -> list[str]:
    return [line for line in importlib.metadata.requires("tft-sparse") or [] if "extra" not in line]


def _record_line(member: str, content: bytes) -> str:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{member},sha256={checksum},{len(content)}"


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
