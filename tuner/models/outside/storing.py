"""Fitted estimators as bytes, in skops' format, which loads only the types that it is told to."""

import os
import pkgutil
import re
import sys
from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from tuner._common.errors import InputError, listed

TRUSTED = "TUNER_TRUSTED"  # the variable that lists further packages
WITH_SCIKIT_LEARN = {"numpy.dtype", "functools.partial", "sklearn.utils.validation.check_array"}

_trusted: set[str] = set()


def trust(names: Iterable[str]) -> None:
    """Types, or whole packages, for the rest of this process."""
    _trusted.update(names)


def _is_of_scikit_learn(module: str) -> bool:
    """By where it was loaded from, since a compiled module may go by a name without its package."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return spec is not None and spec.name.startswith("sklearn.")


def _is_trusted(name: str) -> bool:
    known = (
        _trusted | WITH_SCIKIT_LEARN | set(os.environ.get(TRUSTED, "").replace(",", " ").split())
    )
    if name in known or name.partition(".")[0] in known:
        return True
    if not (name.startswith("sklearn.") or _is_of_scikit_learn(name.rpartition(".")[0])):
        return False
    found = pkgutil.resolve_name(name)  # a module of its own may have imported anything
    return isinstance(found, type) and _is_of_scikit_learn(found.__module__)


def foreign_types(content: bytes) -> list[str]:
    import skops.io

    return list(skops.io.get_untrusted_types(data=content))


def packages_in(content: bytes) -> set[str]:
    """Their names in an `import`. It reads the archive's index, as skops takes seconds to load."""
    with ZipFile(BytesIO(content)) as archive:
        index = archive.read("schema.json").decode()
    return set(re.findall(r'"__module__": "(\w+)', index)) - sys.stdlib_module_names


def dumped(estimator: Any) -> bytes:
    """What a program has stored, it may load."""
    import skops.io

    content: bytes = skops.io.dumps(estimator)
    trust(foreign_types(content))
    return content


def _is_installed(name: str) -> bool:
    package = name.partition(".")[0]
    return package in sys.modules or find_spec(package) is not None


def _from_elsewhere(cause: str) -> InputError:
    return InputError(
        f"The model's estimator does not load with scikit-learn {version('scikit-learn')} and the "
        f"packages installed here ({cause}). Install the versions that saved it, or run the job "
        "again. The job's result.json records the version of scikit-learn."
    )


def loaded(content: bytes) -> Any:
    import skops.io

    names = foreign_types(content)
    try:
        doubtful = [name for name in names if not _is_trusted(name)]
        if not doubtful:
            return skops.io.loads(content, trusted=names)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise _from_elsewhere(str(error)) from error
    if missing := [name for name in doubtful if not _is_installed(name)]:
        raise _from_elsewhere(f"it needs {listed(missing)}") from ModuleNotFoundError(missing)
    packages = ",".join(dict.fromkeys(name.partition(".")[0] for name in doubtful))
    raise InputError(
        f"The model holds {listed(doubtful)}, and loading it would run that code. If you "
        f"trust its source, set {TRUSTED}={packages}."
    ) from PermissionError(packages)
