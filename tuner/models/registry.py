"""The model families, by the name that a job gives."""

from tuner.errors import unknown
from tuner.models.family import Family
from tuner.models.svm.family import SvmFamily

FAMILIES: dict[str, Family] = {"svm": SvmFamily()}


def get_family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    return FAMILIES[name]
