"""A file system that really fills."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

PAGE = 4096


def _as_root(*command):
    prefix = ["sudo", "-n"] if os.geteuid() and "CI" in os.environ else []
    return subprocess.run([*prefix, *map(str, command)], capture_output=True, text=True)


@contextmanager
def small_disk(size="24m"):
    (folder := Path("disk").resolve()).mkdir()
    mounting = "mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder
    if not shutil.which("mount") or _as_root(*mounting).returncode:
        (pytest.fail if "CI" in os.environ else pytest.skip)("a tmpfs cannot be mounted here")
    try:
        yield folder
    finally:
        _as_root("umount", "--lazy", folder)


@contextmanager
def leaving(disk, free):
    """Fill all but `free` bytes of the disk for a while."""
    with (ballast := disk / "ballast").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - free)
    try:
        yield
    finally:
        ballast.unlink()


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
