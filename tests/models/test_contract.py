"""Every built-in family passes the tests that plug-ins inherit, and faulty ones do not."""

import numpy as np
import pytest

from tuner.models.family import FAMILIES
from tuner.models.trees.family import CartFamily
from tuner.testing import FamilyContract


class TestBuiltIn(FamilyContract):
    @pytest.fixture(autouse=True, params=FAMILIES.built_in)
    def _each(self, request):
        self.name = request.param


class Unseeded(CartFamily):
    def trainer(self, x, y, seed):
        return super().trainer(x, y, np.random.randint(100))


class Meddling(CartFamily):
    def trainer(self, x, y, seed):
        x += 1
        return super().trainer(x, y, seed)


class Forgetful(CartFamily):
    def restore(self, setting, arrays, features, classes):
        return super().restore(
            setting, arrays | {"classes": 0 * arrays["classes"]}, features, classes
        )


@pytest.mark.parametrize(
    ("family", "check"),
    [
        (Unseeded, lambda contract, _: contract.test_the_seed_decides_and_the_threads_do_not()),
        (Meddling, lambda contract, _: contract.test_it_leaves_its_input_alone()),
        (Forgetful, FamilyContract.test_a_saved_model_gives_the_same_answers),
    ],
)
def test_a_faulty_family_fails(family, check, monkeypatch, tmp_path):
    monkeypatch.setattr(FAMILIES, "_loaded", {"faulty": family})
    with pytest.raises(AssertionError):
        check(type("Contract", (FamilyContract,), {"name": "faulty"})(), tmp_path)
