import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import config_context, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RandomizedSearchCV,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import tuner
from tests.helpers import blobs, python, skip_below
from tuner import TunerSearchCV
from tuner.models.svm.training import Problem
from tuner.search.registry import STRATEGIES

X, Y = blobs((70, 50, 35), features=5, spread=2)
GRID = {"C": [0.5, 4, 32], "gamma": ["scale", 0.02]}
PIPED = {f"svc__{name}": values for name, values in GRID.items()}
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(Y))


def exact(**options):
    """A tolerance at which no label hangs on where either solver stops."""
    return svm.SVC(tol=1e-5, **options)


def scaled(last=None):
    return Pipeline([("scale", StandardScaler()), ("svc", last or exact())])


def vector_count(estimator, x, y):
    return estimator.score(x, y) - len(estimator[-1].support_) / 1e6


def case(estimator, grid, plain=0, x=X, y=Y, fit=None, **options):
    return estimator, grid, plain, x, y, fit or {}, options


CASES = {
    "bare": case(exact(), GRID),
    "pipeline": case(scaled(), PIPED, return_train_score=True, n_jobs=2),
    "frames": case(
        scaled().set_output(transform="pandas"),
        PIPED,
        x=pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(Y))[::-1]),
        y=pd.Series(np.array(["u", "v", "w"])[Y]),
    ),
    "lists": case(exact(), GRID, x=X.tolist(), y=Y.tolist()),
    "list of grids": case(
        exact(),
        [
            {"kernel": ["linear"], "C": np.array([0.1, 1, 1]), "gamma": [1, 2]},
            {"kernel": ["poly"], "degree": [2, 3], "coef0": [1]},
            {"class_weight": [None, "balanced", {0: 2}]},
        ],
    ),
    "earlier steps": case(
        make_pipeline(StandardScaler(), SelectKBest(k=4), PCA(), exact()),
        {"standardscaler": [MinMaxScaler(), "passthrough"], "pca__n_components": [2, 4]} | PIPED,
    ),
    "groups": case(exact(), GRID, cv=GroupKFold(3), fit={"groups": np.arange(len(Y)) % 7}),
    "shuffled splits": case(exact(), GRID, cv=ShuffleSplit(3, random_state=0)),
    "folds that lack a class": case(exact(), GRID, cv=KFold(4)),
    "weights": case(exact(class_weight="balanced"), GRID, fit={"sample_weight": WEIGHTS}),
    "weights in a pipeline": case(scaled(), PIPED, fit={"svc__sample_weight": WEIGHTS}),
    "a class without weight": case(exact(), GRID, plain=30, fit={"sample_weight": 1.0 * (Y < 2)}),
    "negative weights": case(exact(), GRID, plain=30, fit={"sample_weight": WEIGHTS - 0.3}),
    "precision scorer": case(exact(), GRID, y=1 * (Y == 1), scoring="average_precision"),
    "named scorer": case(scaled(), PIPED, scoring="balanced_accuracy"),
    "made scorer": case(exact(), GRID, scoring=make_scorer(f1_score, average="weighted")),
    "decision scorer": case(scaled(), PIPED, y=Y == 1, scoring="roc_auc"),
    "own scorer": case(scaled(), PIPED, scoring=vector_count),
    "metrics": case(exact(), GRID, scoring=["accuracy", "f1_macro"], refit="f1_macro"),
    "own choice": case(exact(), GRID, refit=lambda results: 1),
    "sigmoid": case(exact(), {"kernel": ["sigmoid", "rbf"]}, plain=5),
    "capped": case(exact(), {"max_iter": [-1, 10**6]}, plain=5),
    "broken ties": case(exact(break_ties=True), GRID),
    "sparse": case(exact(), GRID, x=sparse.csr_array(X)),
    "precomputed": case(exact(kernel="precomputed"), {"C": [0.1, 1]}, x=X @ X.T),
    "other weights": case(scaled(), PIPED, plain=30, fit={"scale__sample_weight": WEIGHTS}),
    "mixed models": case(scaled(), {"svc": [exact(), LogisticRegression()]}, plain=5),
    "tree": case(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, None]}, plain=15),
    "regressor": case(Ridge(), {"alpha": [0.1, 10]}, plain=10, n_jobs=2),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("error:tuner's engine")
def test_gives_what_grid_search_gives(name):
    estimator, grid, plain, x, y, fit, options = CASES[name]
    ours = TunerSearchCV(estimator, grid, **options).fit(x, y, **fit)
    theirs = GridSearchCV(estimator, grid, **options).fit(x, y, **fit)
    assert ours.n_plain_fits_ == plain
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for column, expected in theirs.cv_results_.items():
        if column.startswith("param"):
            assert repr(ours.cv_results_[column]) == repr(expected)
        elif "time" not in column:
            assert ours.cv_results_[column] == pytest.approx(expected, abs=2e-6), column
    assert ours.best_index_ == theirs.best_index_
    assert repr(ours.best_estimator_) == repr(theirs.best_estimator_)
    assert np.array_equal(ours.predict(x), theirs.predict(x))
    assert np.array_equal(
        pickle.loads(pickle.dumps(ours.best_estimator_)).predict(x), theirs.predict(x)
    )
    assert ours.score(x, y) == pytest.approx(theirs.score(x, y), abs=2e-6)


@pytest.mark.parametrize("y", [Y, Y == 1])
def test_the_best_estimator_is_a_whole_scikit_learn_svc(y):
    ours = TunerSearchCV(exact(kernel="linear"), {"C": [0.1]}).fit(X, y).best_estimator_
    theirs = exact(kernel="linear", C=0.1).fit(X, y)
    assert vars(ours).keys() == vars(theirs).keys()
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


def test_scikit_learns_svc_is_fitted_only_when_asked_for_and_on_the_samples_as_they_were(
    monkeypatch,
):
    x, fit, calls = X.copy(), svm.SVC.fit, []
    monkeypatch.setattr(svm.SVC, "fit", lambda *given: calls.append(1) or fit(*given))
    found = TunerSearchCV(exact(), GRID).fit(x, Y)
    assert found.score(X, Y) == np.mean(found.predict(X) == Y)
    assert (found.decision_function(X).shape, calls) == ((len(Y), 3), [])
    x[:] = 0
    expected = exact(**found.best_params_).fit(X, Y)
    assert np.array_equal(found.best_estimator_.dual_coef_, expected.dual_coef_)


def test_the_search_follows_a_best_estimator_that_is_fitted_again_or_replaced():
    found = TunerSearchCV(scaled(), PIPED).fit(X, Y)
    found.best_estimator_.fit(X, 2 - Y)
    assert np.array_equal(found.predict(X), found.best_estimator_.predict(X))
    found.best_estimator_ = tree = DecisionTreeClassifier().fit(X, Y)
    assert np.array_equal(found.predict(X), tree.predict(X))


def test_a_second_fit_keeps_nothing_of_the_first():
    found = TunerSearchCV(exact(), GRID).fit(X, Y)
    found.set_params(param_grid={"C": [1]}, scoring=["accuracy", "f1_macro"], refit=False).fit(X, Y)
    assert not any(hasattr(found, name) for name in ("best_params_", "best_estimator_", "predict"))


def test_a_scorers_error_is_not_blamed_on_the_engine():
    def picky(estimator, x, y):
        return estimator.score(x, y) + 0 / (estimator.C != 4)

    with pytest.warns(UserWarning, match="Scoring failed|non-finite") as caught:
        TunerSearchCV(exact(), GRID, scoring=picky).fit(X, Y)
    assert not any("engine" in str(warning.message) for warning in caught)


def test_a_pickle_predicts_and_holds_no_samples_but_the_support_vectors():
    found = TunerSearchCV(exact(), {"C": [1]}).fit(X, Y)
    saved = pickle.dumps(found)
    assert np.array_equal(pickle.loads(saved).predict(X), found.predict(X))
    idle = np.delete(X, found.best_estimator_.support_, axis=0)[0]
    assert idle[0].tobytes() not in saved


def test_copies_that_cross_the_folds_are_pointed_out(caplog):
    TunerSearchCV(exact(), {"C": [1]}).fit(X, Y)
    assert not caplog.text
    TunerSearchCV(exact(), {"C": [1]}).fit(np.tile(X, (2, 1)), np.tile(Y, 2))
    assert "100% of the first fold's test samples train too" in caplog.text


def test_our_svc_takes_the_engine_with_the_sigmoid_kernel_too():
    found = TunerSearchCV(scaled(tuner.SVC(kernel="sigmoid", coef0=-1)), PIPED).fit(X, Y)
    assert (found.n_plain_fits_, type(found.best_estimator_[-1])) == (0, tuner.SVC)
    assert found.score(X, Y) > 0.7


def test_nests_in_cross_val_score():
    ours, theirs = (
        cross_val_score(s(scaled(), PIPED, cv=3), X, Y) for s in (TunerSearchCV, GridSearchCV)
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("strategy", list(STRATEGIES))
def test_every_strategy_searches_distributions_and_odd_values(strategy):
    space = {
        "svc__C": stats.loguniform(0.1, 100),
        "svc__gamma": stats.expon(scale=0.1),
        "svc__degree": stats.randint(2, 4),
        "svc__class_weight": [None, {0: 2}],
    }
    first, second = (
        TunerSearchCV(scaled(), space, strategy, budget=20, random_state=0).fit(X, Y)
        for _ in range(2)
    )
    settings = first.cv_results_["params"]
    assert settings == second.cv_results_["params"]
    assert 8 <= len(settings) <= 20
    assert all(0.1 <= s["svc__C"] <= 100 and s["svc__degree"] in (2, 3) for s in settings)
    expected = cross_val_score(scaled().set_params(**first.best_params_), X, Y).mean()
    assert (first.best_score_, first.n_plain_fits_) == (pytest.approx(expected), 0)


def same_scores(estimator, grid, x=X, fit=None, **options):
    """The search, once its scores are known to be GridSearchCV's."""
    ours, theirs = (
        kind(estimator, grid, **options).fit(x, Y, **fit or {})
        for kind in (TunerSearchCV, GridSearchCV)
    )
    for column in (column for column in theirs.cv_results_ if column.startswith("split")):
        assert ours.cv_results_[column] == pytest.approx(theirs.cv_results_[column]), column
    return ours


@pytest.mark.parametrize("fit_weighted", [False, True])
@pytest.mark.parametrize("metrics", ["own", "one", "several"])
@pytest.mark.parametrize("piped", [False, True])
def test_metadata_is_routed_as_grid_search_routes_it(piped, metrics, fit_weighted):
    if piped and metrics == "own":
        skip_below("scikit-learn", "1.7", "refuses this in GridSearchCV too")
    with config_context(enable_metadata_routing=True):
        estimator = exact().set_fit_request(sample_weight=fit_weighted)
        estimator.set_score_request(sample_weight=True)
        if piped:
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            estimator = make_pipeline(scaler, estimator)
        scorers = {
            name: get_scorer(name).set_score_request(sample_weight=name == "accuracy")
            for name in ("accuracy", "f1_macro")
        }
        scoring = {"own": None, "one": scorers["accuracy"], "several": scorers}[metrics]
        grid, fit = PIPED if piped else GRID, {"sample_weight": WEIGHTS}
        found = same_scores(estimator, grid, fit=fit, scoring=scoring, refit="accuracy")
    assert found.n_plain_fits_ == 30 * (piped and fit_weighted)


def test_the_engines_threads_have_the_callers_settings():
    def strict(estimator, x, y):
        return estimator.score(x, y) * (np.geterr()["divide"] == "raise")

    by_name = make_column_transformer((MinMaxScaler(), ["a", "c"]))
    pipeline = make_pipeline(StandardScaler(), by_name, exact())
    with config_context(transform_output="pandas"), np.errstate(divide="raise"):
        found = same_scores(pipeline, PIPED, pd.DataFrame(X, columns=[*"abcde"]), scoring=strict)
    assert found.n_plain_fits_ == 0


def test_distributions_are_drawn_as_randomized_search_draws_them():
    space = {"C": stats.uniform(0, 10), "gamma": stats.loguniform(1e-3, 1), "coef0": [0, 1]}
    ours = TunerSearchCV(exact(), space, budget=12, random_state=3).fit(X, Y)
    theirs = RandomizedSearchCV(exact(), space, n_iter=12, random_state=3).fit(X, Y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert (ours.best_params_, ours.n_plain_fits_) == (theirs.best_params_, 0)


def test_a_fault_of_the_engine_is_seen(monkeypatch):
    monkeypatch.setattr(Problem, "fit_path", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="engine failed with ZeroDivisionError") as caught:
        assert same_scores(exact(), GRID).n_plain_fits_ == 30
    assert len(caught) == 1
    with pytest.raises(ZeroDivisionError):
        TunerSearchCV(exact(), GRID, error_score="raise").fit(X, Y)


def test_a_strategy_reaches_every_grid_of_a_list():
    grids = [{"C": [1]}, {"C": [1], "gamma": [0.5]}]
    found = TunerSearchCV(exact(), grids, {"random": {"batch": 4}}, random_state=0).fit(X, Y)
    assert sorted(map(len, found.cv_results_["params"])) == [1, 2]


def test_failures_follow_error_score():
    with pytest.warns(UserWarning, match="non-finite"), pytest.warns(FitFailedWarning):
        found = TunerSearchCV(exact(), {"C": [-1, 1]}).fit(X, Y)
    assert np.isnan(found.cv_results_["mean_test_score"]).tolist() == [True, False]
    with pytest.raises(ValueError, match="'C' parameter"):
        TunerSearchCV(exact(), {"C": [-1, 1]}, error_score="raise").fit(X, Y)
    with pytest.raises(ValueError, match="6 settings, but the budget is 2"):
        TunerSearchCV(exact(), GRID, budget=2).fit(X, Y)


TRACKED = """
import os, sys, numpy as np, tuner
from sklearn.svm import SVC
x = np.random.default_rng(0).normal(size=(60, 2))
def fit(**options):
    grid = {"C": [1, 2], "kernel": ["rbf", "sigmoid"]}
    tuner.TunerSearchCV(SVC(), grid, **options).fit(x, x[:, 0] > 0)
fit()
assert "mlflow" not in sys.modules and not os.listdir()
fit(tracking=True)
import mlflow
mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
mlflow.sklearn.autolog()
fit()
fit(tracking=False)
runs = mlflow.search_runs(search_all_experiments=True)
print(sorted(runs["tags.tuner.kind"].value_counts(dropna=False).items()), set(runs["status"]))
"""


def test_logs_when_asked_or_when_the_program_has_a_store():
    assert (
        python(TRACKED).stdout.strip() == "[('job', 2), ('search', 2), ('trial', 8)] {'FINISHED'}"
    )


@parametrize_with_checks(
    [
        tuner.SVC(),
        TunerSearchCV(tuner.SVC(), {"C": [0.5, 2]}, cv=2, error_score="raise"),
        TunerSearchCV(svm.SVC(), {"C": [0.5, 2]}, cv=2),
        TunerSearchCV(LogisticRegression(), {"C": [0.5, 2]}, "random", cv=2, random_state=0),
    ]
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
