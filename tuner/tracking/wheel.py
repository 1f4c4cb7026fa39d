"""The running tuner as a wheel, since a logged model cannot ask PyPI for it."""

import base64
import hashlib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
NAME = "svm-tuner"
TAG = "py3-none-any"


def wheel_name() -> str:
    return f"svm_tuner-{distribution(NAME).version}-{TAG}.whl"


def _files() -> dict[str, bytes]:
    """Without the example data, which no model needs."""
    installed, left_out = distribution(NAME), {"__pycache__", "examples"}
    info = f"svm_tuner-{installed.version}.dist-info"
    paths = (path.relative_to(PACKAGE.parent) for path in sorted(PACKAGE.rglob("*.*")))
    files = {
        path.as_posix(): (PACKAGE.parent / path).read_bytes()
        for path in paths
        if left_out.isdisjoint(path.parts) and (PACKAGE.parent / path).is_file()
    }
    for name in "METADATA", "entry_points.txt", "licenses/LICENSE":
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    header = f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: true\nTag: {TAG}\n"
    files[f"{info}/WHEEL"] = header.encode()
    record = [
        f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()
    ]
    return files | {f"{info}/RECORD": "".join([*record, f"{info}/RECORD,,\n"]).encode()}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def write_wheel(folder: Path) -> None:
    folder.mkdir()
    with zipfile.ZipFile(
        folder / wheel_name(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as wheel:
        for name, content in _files().items():
            wheel.writestr(name, content)
