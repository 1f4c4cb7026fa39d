"""Sending a job's files to a service, and fetching its result."""

import hashlib
import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from tuner._common.errors import InputError
from tuner._common.files import existing, replacing, split_part
from tuner.geo.products.kinds import is_stac
from tuner.geo.products.metadata import metadata_files, product_name
from tuner.job.config.reading import IMAGES
from tuner.job.config.schema import Job, job_yaml
from tuner.records.files import JOB, RESULT
from tuner.result.folder import load
from tuner.result.result import Result
from tuner.service.connection import Connection
from tuner.service.settings import UPLOADS

WORLD_FILES = (".tfw", ".pgw", ".jgw", ".j2w", ".wld")
SIDECARS = (".hdr", ".aux.xml", ".aux", ".msk", ".vat.dbf", ".vat.cpg")
COMPANIONS = (".shx", ".dbf", ".prj", ".cpg", *SIDECARS, *WORLD_FILES)


def _put(service: Connection, file: Path, folder: str) -> str:
    """Its path on the server. `folder` must tell it from other files of its name."""
    path = f"/files/{folder}/{quote(file.name, safe='')}"
    if not service.call("GET", path, allowed=404).ok:
        service.call("PUT", path, body=file)
    return f"{UPLOADS}/{folder}/{file.name}"


def upload(service: Connection, path: Path, is_image: bool) -> str:
    """With what is read beside it, into a folder that is named for their content."""
    if is_image and (is_stac(path) or path.is_dir()):
        raise InputError(f"The service takes files, and follows no links. Give {path} as a zip.")
    file, part = existing(path)
    if (pending := file.with_name(f"{file.name}-wal")).exists() and pending.stat().st_size:
        raise InputError(f"{file} is open in a program that holds changes to it. Close it there.")
    names = {f"{base}{end}".casefold() for base in (file.stem, file.name) for end in COMPANIONS}
    files = sorted(other for other in file.parent.iterdir() if other.name.casefold() in names)
    files += [*metadata_files(path), file] if is_image else [file]
    # A folder's name may be all that says which product a band is of.
    product = f"_{name}" if is_image and (name := product_name(file)) else ""
    digest = hashlib.sha256()
    try:
        for member in files:
            with member.open("rb") as content:
                digest.update(os.fsencode(member.name))
                digest.update(hashlib.file_digest(content, "sha256").digest())
        uploaded = [_put(service, member, digest.hexdigest()[:32] + product) for member in files]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}).") from error
    return uploaded[-1] + (f"#{part}" if part else "")


def send(service: Connection, job: Job) -> tuple[dict[str, Any], dict[str, str]]:
    """The job as the service takes it, and the local path of each file that it names."""
    content, local = json.loads(job.model_dump_json(exclude={"out"})), {}
    # A stack that is also the mask must arrive as one file.
    images = {split_part(p)[0] for key in IMAGES for p in getattr(job.source, key, ())}

    def moved(path: Path) -> str:
        local[remote := upload(service, path, split_part(path)[0] in images)] = str(path)
        return remote

    for key, value in job.source:
        if isinstance(value, Path):
            content["data"][key] = moved(value)
        elif isinstance(value, list) and all(isinstance(item, Path) for item in value):
            content["data"][key] = list(map(moved, value))
    return content, local


def check_vacant(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Choose another --out.")


def _localise(path: Path, local: dict[str, str]) -> None:
    """So that `tuner predict` finds the job's own scene."""

    def here(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(here, value))
        return next((local[remote] for remote in local if str(value).endswith(remote)), value)

    heading, _, text = path.read_text("utf-8").partition("\n")
    content = yaml.safe_load(text)
    content["data"] = {key: here(value) for key, value in content["data"].items()}
    path.write_text(f"{heading}\n{job_yaml(content)}", "utf-8")


def fetch(service: Connection, route: str, folder: Path, local: dict[str, str]) -> Result:
    check_vacant(folder)
    with replacing(folder / RESULT) as last, tempfile.TemporaryFile(dir=folder) as archive:
        service.call("GET", route, into=archive)
        zipfile.ZipFile(archive).extractall(last.parent)
        _localise(last.with_name(JOB), local)
    return load(folder)
