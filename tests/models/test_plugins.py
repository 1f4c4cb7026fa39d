"""The manual's model family, installed as a package of its own, and its preprocessing step."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import svm
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

import tuner
from tests import scenes
from tests.helpers import TUNER, blobs, blocks, install_package, tune
from tuner.models.family import FAMILIES
from tuner.preprocessing.step import STEPS

FAMILY, CONTRACT, STEP = blocks("model-plugins.md", "python")


@pytest.fixture
def call(tmp_path):
    (project,) = blocks("model-plugins.md", "toml")
    files = {"tuner_bayes.py": FAMILY, "pyproject.toml": project}
    install_package(tmp_path / "bayes", files, tmp_path / "site")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    return lambda *command: subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture
def defined(monkeypatch):
    """The manual's classes, which no other test sees."""
    for registry in FAMILIES, STEPS:
        monkeypatch.setattr(registry, "_loaded", {})
    exec(FAMILY + STEP, names := {"__name__": "manual"})
    return names


def test_an_installed_family_is_tuned_compared_saved_loaded_and_mapped(call, caplog):
    assert len(FAMILY.splitlines()) < 60
    Path("job.json").write_text(json.dumps(scenes.job(scenes.bands(noise=300))))
    options = "--model", "bayes,svm", "--budget", "6", "--strategy", "ga", "--out", "out"
    done = call(*TUNER, "run", "job.json", *options, "--json")
    result = json.loads(done.stdout)
    assert result["models"]["bayes.ga"]["trials"] == 6
    assert ("bayes.ga", "svm.ga") in {(pair["a"], pair["b"]) for pair in result["comparisons"]}
    assert "MLflow cannot" not in done.stderr
    alone = call(*TUNER, "run", "job.json", "--model", "bayes", "--budget", "2")
    assert alone.returncode == 0
    needs = [file.read_text() for file in Path("mlruns").rglob("requirements.txt")]
    assert any("tuner-bayes==1.0" in text for text in needs)
    assert call(*TUNER, "predict", "out", "--use", "bayes", "--out", "map.tif").returncode == 0
    assert np.mean(scenes.read("map.tif", 1) == scenes.truth() + 1) > 0.97

    without = tuner.load("out")
    assert len(without.predict(scenes.SPECTRA.T, "svm")) == 3
    with pytest.raises(tuner.InputError, match="needs the plug-in 'bayes'"):
        without.model("bayes")


def test_the_manuals_family_passes_the_contract(call):
    Path("test_bayes.py").write_text(CONTRACT)
    done = call(sys.executable, "-m", "pytest", "-q", "test_bayes.py")
    assert done.returncode == 0, done.stdout


def test_a_family_may_keep_its_own_probabilities(defined):
    @tuner.register_model("raw")
    class Raw(defined["Bayes"]):
        def calibrate(self, held):
            return None

    x, y = blobs()
    tune(x, y, model="raw", kernel=None, out="out")
    scaled = StandardScaler().fit_transform(x)
    expected = GaussianNB(var_smoothing=1e-4).fit(scaled, y).predict_proba(scaled)
    assert tuner.load("out").predict_proba(x, "default") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("space", "said"),
    [({"priors": "equl"}, "Did you mean 'equal'"), ({"smoothing": [(1, 2)]}, "must be a number")],
)
def test_a_plug_ins_values_are_checked_before_the_search(defined, space, said):
    tuner.register_model("bayes")(defined["Bayes"])
    with pytest.raises(tuner.InputError, match=said):
        tune(*blobs(), model="bayes", kernel=None, space=space)


def test_a_step_is_searched_fitted_inside_the_folds_and_saved(defined):
    x, y = blobs((100, 100, 100), spread=0.8)
    x[::40] = 1e4  # which squash all the others unless they are clipped
    space = {"C": 1, "gamma": 0.3, "tail": [0, 0.05]}
    options = {"preprocessing": "clip, standardise", "space": space, "budget": 2, "out": "out"}
    result = tune(x + np.arange(300)[:, None] / 1e3, y, test=blobs(seed=1), **options)
    assert result.best.params["tail"] == 0.05
    assert result.best.cv_score > result.models["default"].cv_score + 0.2
    assert "clipped at their tails and standardised" in result.methods

    x, new = x + np.arange(300)[:, None] / 1e3, blobs(seed=2)[0]
    bounds = np.quantile(x, [0.05, 0.95], axis=0)
    scale = StandardScaler().fit(x.clip(*bounds)).transform
    expected = svm.SVC(gamma=0.3).fit(scale(x.clip(*bounds)), y).predict(scale(new.clip(*bounds)))
    assert np.array_equal(tuner.load("out").predict(new), expected)


@pytest.mark.parametrize("key", ["task", "preprocessing", "model"])
def test_an_unknown_name_gets_the_choices(key):
    with pytest.raises(tuner.InputError, match=r"Unknown .* 'pca'.*Choices"):
        tune(*blobs(), **{key: "pca"})
