"""What is said when a store cannot be used. No secret of its address is part of that."""

import re
import shlex
from pathlib import Path

from tuner._common.addresses import censored, without_passwords


class OtherSchema(Exception):
    """The database belongs to another version of MLflow, or to another program."""


def describe_failure(error: Exception, uri: str, *artifact_uris: str) -> str:
    """The store's address, and the cause in brackets."""
    cause = str(error) or type(error).__name__
    if not isinstance(error, OtherSchema):
        lines = censored(cause, uri, *artifact_uris).strip().splitlines()
        # SQLAlchemy may put advice for programmers above the driver's own words.
        cause = next((line for line in lines if "no_autoflush" not in line), lines[0])
    if getattr(error, "error_code", None) == "PERMISSION_DENIED":
        cause += "; --experiment can name an experiment of your own"
    if isinstance(error, ImportError) and error.name == "sqlalchemy.pool":
        cause = "this MLflow is too old for SQLAlchemy 2.1: upgrade it, or install 'sqlalchemy<2.1'"
    return f"{without_passwords(uri)} ({cause})"


def how_to_resume(error: Exception, uri: str, folder: Path) -> str:
    command = f"tuner resume {shlex.quote(str(folder))}"
    if isinstance(error, OtherSchema):
        return (
            f"`{command} --tracking-uri URI` logs it to another store, or to the address of an "
            "`mlflow server` that you run on this one"
        )
    if without_passwords(uri) != uri or re.search(r"password|\b401\b", str(error)):
        return f"`{command} --tracking-uri URI` logs the rest later, as no password is saved"
    return f"`{command}` logs the rest later"
