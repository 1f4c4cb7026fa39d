"""The model families, by the name that a job gives."""

from tuner._common.errors import unknown
from tuner.models.family import Family
from tuner.models.lssvm import LssvmFamily
from tuner.models.rvm.family import RvmFamily
from tuner.models.svm.family import SvmFamily
from tuner.models.trees.family import CartFamily, ForestFamily

FAMILIES: dict[str, Family] = {
    "svm": SvmFamily(),
    "lssvm": LssvmFamily(),
    "rvm": RvmFamily(),
    "random_forest": ForestFamily(),
    "cart": CartFamily(),
}


def get_family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("model", name, FAMILIES)
    return FAMILIES[name]
