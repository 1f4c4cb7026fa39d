"""Jobs on estimators that are not tuner's."""

import os
import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import tuner
from tests.helpers import blobs, cut, frame, outcomes, python, save
from tests.job.test_categories import soils

X, Y = blobs((40, 40, 40), spread=2)
NEW = blobs((40, 40, 40), spread=2, seed=1)
NEIGHBOURS = {"n_neighbors": {"low": 1, "high": 30}}


def tune(model, space, x=X, y=Y, **keys):
    keys = {"strategies": "random", "budget": 6, "tracking": False, "test": NEW} | keys
    return tuner.tune(x, y, model=model, space=space, **keys)


def test_the_baseline_is_the_estimator_as_given_and_scores_are_scikit_learns():
    given, x = KNeighborsClassifier(3, weights="distance"), X * [1, 100, 0.01]
    result = tune(given, NEIGHBOURS, x, strategies="grid,ga,pso,optuna,sweep", out="result")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for trial in result.trials:
        expected = cross_val_score(clone(given).set_params(**trial.params), x, Y, cv=folds)
        assert trial.fold_scores == pytest.approx(expected)
    assert not hasattr(given, "classes_") and result.models["default"].params == {"n_neighbors": 3}
    expected = given.fit(x, Y).predict_proba(NEW[0])
    assert np.array_equal(tuner.load("result").predict_proba(NEW[0], "default"), expected)
    assert not [path for path in Path("result").rglob("*") if path.suffix in (".pkl", ".joblib")]


def test_ranges_are_whole_only_where_the_estimator_or_the_user_needs_that():
    space = [
        {"kernel": "poly", "degree": {"low": 1, "high": 4}, "C": {"low": 1, "high": 100}},
        {
            "kernel": "rbf",
            "gamma": stats.loguniform(0.01, 1),
            "C": {"low": 1, "high": 9, "integer": True},
        },
    ]
    tried = pd.DataFrame(t.params for t in tune(SVC(), space, budget=30).trials[1:])
    poly, rbf = tried[tried["kernel"] == "poly"], tried[tried["kernel"] == "rbf"]
    assert (
        set(poly["degree"]) <= {1, 2, 3, 4} and (poly["C"] % 1).any() and poly["gamma"].isna().all()
    )
    assert (
        not (rbf["C"] % 1).any()
        and rbf["gamma"].between(0.01, 1).all()
        and rbf["degree"].isna().all()
    )


def test_values_may_be_tuples_and_estimators():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(max_iter=30, solver="lbfgs"))
    space = {"mlpclassifier__hidden_layer_sizes": [(3,), (4, 2)]}
    space["standardscaler"] = [StandardScaler(with_std=False), "passthrough"]
    result = tune(pipeline, space, strategies="grid", budget=None, out="result")
    assert len(result.trials) == 5 and all(trial.score for trial in result.trials)
    assert np.array_equal(tuner.load("result").predict(NEW[0]), result.predict(NEW[0]))


def test_a_job_file_names_an_import_path_and_resumes():
    save(frame())
    Path("job.yaml").write_text(
        "data: {train: train.csv}\n"
        "model: {sklearn.ensemble.ExtraTreesClassifier: {n_estimators: 5}}\n"
        "space: {min_samples_leaf: {low: 1, high: 9}, max_features: {low: 0.2, high: 1}}\n"
        "strategies: ga\nbudget: 4\nfolds: 2\n"
    )
    result = tuner.run("job.yaml", out="result")
    assert len(result.model().predictor.estimator.estimators_) == 5 and result.mlflow
    cut("result", 6)
    assert outcomes(tuner.resume("result", tracking=False)) == outcomes(result)


def test_an_estimator_competes_with_a_family():
    result = tune(
        [Ridge(), "svm"], {"alpha": [1.0, 9.0], "kernel": "rbf"}, y=X[:, 0] * 2, test=None
    )
    assert result.task == "regression" and set(result.leaders) == {
        "sklearn.linear_model.Ridge",
        "svm",
    }
    assert result.best.family == "sklearn.linear_model.Ridge"


def test_a_pipeline_gets_the_table_with_its_names_text_and_gaps():
    table, new = soils(), soils(seed=1)
    x, y = table.drop(columns="class"), table["class"]
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")), (SimpleImputer(), ["rain"])
    )
    for given, space in [
        (make_pipeline(columns, LogisticRegression()), {"logisticregression__C": [0.1, 10]}),
        (HistGradientBoostingClassifier(max_iter=5), {"max_depth": [2, 3]}),
    ]:
        if isinstance(given, HistGradientBoostingClassifier):
            x, new = (one.astype({"soil": "category"}) for one in (x, new))
        result = tune(given, space, x, y, test=(new, new["class"]), out=type(given).__name__)
        found = tuner.load(result.folder).predict_proba(new, "default")
        assert found == pytest.approx(given.fit(x, y).predict_proba(new[x.columns]))


def test_a_pipeline_sees_the_columns_types_and_an_unseen_value_as_such():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {"zone": pd.Categorical(rng.integers(4, size=200)), "wet": rng.random(200) < 0.5}
    )
    x["count"], x["soil"] = rng.integers(9, size=200), rng.choice(["clay", "sand"], 200)
    y = 3.0 * (x["zone"] == 2) + x["wet"] + x["count"] + (x["soil"] == "clay") + rng.random(200)
    text = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    columns = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include=["category", bool])),
        (StandardScaler(), make_column_selector(dtype_include=int)),
        (text, ["soil"]),
    )
    given, new = make_pipeline(columns, Ridge()), x.assign(soil="peat")
    result = tune(given, {"ridge__alpha": [2.0]}, x, y, test=None)
    assert result.predict(new, "default") == pytest.approx(given.fit(x, y).predict(new))
    with pytest.raises(tuner.InputError, match=r"refuses these rows.*training had not"):
        result.predict(x.assign(zone=7))


def test_an_estimator_that_takes_only_numbers_gets_those():
    table = soils()
    result = tune(SVC(), {"C": [1, 10]}, table.drop(columns="class"), table["class"], test=None)
    assert result.best.test.overall_accuracy > 0.85


def test_decisions_become_probabilities_and_class_weights_go_by_label():
    names, weights = np.array(["a", "b", "c"]), {"c": 0.01}
    result = tune(LinearSVC(class_weight=weights), {"C": [0.1]}, y=names[Y], test=None)
    expected = LinearSVC(class_weight=weights).fit(X, names[Y]).predict(NEW[0])
    assert list(result.predict(NEW[0], "default")) == list(expected)
    assert list(names[result.predict_proba(NEW[0], "default").argmax(axis=1)]) == list(expected)


class Nearest(ClassifierMixin, BaseEstimator):
    def __init__(self, power=2):
        self.power = power

    def fit(self, x, y):
        self.means_ = np.array([x[y == code].mean(axis=0) for code in np.unique(y)])
        return self

    def predict(self, x):
        return (np.abs(x[:, None] - self.means_) ** self.power).sum(axis=2).argmin(axis=1)


def test_another_process_loads_foreign_code_only_if_it_is_trusted():
    tune(Nearest(), {"power": [1, 3]}, out="result")
    code = "import tuner\ntry: print(tuner.load_model('result').predict([[0, 0, 0]]))\n"
    code += "except tuner.InputError as error: print(error)"
    assert "set TUNER_TRUSTED=tests." in python(code).stdout
    trusting = {"TUNER_TRUSTED": "tests", "PYTHONPATH": str(Path(__file__).parents[2])}
    assert python(code, env=os.environ | trusting).stdout.startswith("[")


@pytest.mark.parametrize("trusted", ["", "own"])
def test_a_model_whose_package_is_missing_says_so(trusted, monkeypatch, tmp_path):
    (home := tmp_path / "packages").mkdir()
    (home / "own.py").write_text(f"from {__name__} import Nearest\nclass Own(Nearest): pass")
    monkeypatch.syspath_prepend(home)
    tune(pkgutil.resolve_name("own.Own")(), {"power": [1, 3]}, out="result")
    code = "import tuner\ntry: tuner.load_model('result')\n"
    code += "except tuner.InputError as error: print(error)"
    said = python(code, env=os.environ | {"TUNER_TRUSTED": trusted}).stdout
    assert "own" in said
    assert "Install the versions that saved it" in said


def test_another_process_trusts_the_compiled_parts_of_scikit_learn():
    result = tune("boosting", {"max_iter": [3]}, out="result")
    code = "import tuner; print(tuner.load_model('result').predict([[0, 0, 0]]))"
    assert python(code).stdout.strip() == str(result.predict([[0, 0, 0]]))


@pytest.mark.parametrize(
    ("model", "space", "keys", "message"),
    [
        (SVC(), {"c": [1]}, {}, "Unknown parameter 'c'. Did you mean 'C'"),
        (SVC(), {"n_estimators": [1]}, {}, "Unknown parameter 'n_estimators'"),
        (SVC(), None, {}, "SVC needs a space"),
        (SVC(), {"C": {"low": 9, "high": 1}}, {}, "low is above high"),
        (SVC(), {"C": [-1, -2]}, {}, "No trial succeeded.*'C' parameter of SVC"),
        (SVC(kernel="round"), {"C": [1, 2]}, {}, "No trial succeeded.*'kernel' parameter"),
        (SVC(), {"C": [1]}, {"task": "regression"}, "SVC is not for regression"),
        ("sklearn.svm.SVX", {"C": [1]}, {}, "sklearn.svm.SVX cannot be imported"),
        ("os.system", {"C": [1]}, {}, "os.system is not an estimator"),
        ({"sklearn.svm.SVC": {"c": 1}}, {"C": [1]}, {}, "unexpected keyword argument 'c'"),
        (len, {"C": [1]}, {}, "is not an estimator"),
        (
            make_pipeline(FunctionTransformer(lambda x: x), SVC()),
            {"svc__C": [1]},
            {"out": "o"},
            "cannot be stored",
        ),
    ],
)
def test_what_cannot_be_tuned_gets_a_clear_message(model, space, keys, message):
    with pytest.raises(tuner.InputError, match=message):
        tune(model, space, **keys)


def test_a_stopped_job_goes_on_only_with_the_same_estimator():
    keys = {"space": NEIGHBOURS, "strategies": "random", "budget": 4, "tracking": False}
    result = tuner.run(save(frame()), model=KNeighborsClassifier(), out="result", **keys)
    cut("result", 5)
    with pytest.raises(tuner.InputError, match="got its estimator from Python"):
        tuner.resume("result")
    with pytest.raises(tuner.InputError, match="already holds something else"):
        tuner.run("train.csv", model=KNeighborsClassifier(p=1), out="result", **keys)
    again = tuner.run("train.csv", model=KNeighborsClassifier(), out="result", **keys)
    assert outcomes(again) == outcomes(result)
