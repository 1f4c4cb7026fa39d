"""Metrics of probabilities, scikit-learn's scorers and users' functions."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import tuner
from tests.helpers import blobs, tune
from tests.job.test_regression import friedman

NAMES = np.array(["rare", "usual", "third"])


def samples(classes, seed=0):
    x, y = blobs((40, 120, 60)[:classes], spread=2.5, seed=seed)
    return x, NAMES[y]


def expected(name, y, chances, classes):
    marks = y[:, None] == np.array(classes)
    if name == "log_loss":
        return metrics.log_loss(y, chances, labels=classes)
    if len(classes) == 2:
        marks, chances = marks[:, 0], chances[:, 0]
    return getattr(metrics, f"{name}_score")(marks, chances)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "log_loss"])
def test_the_figures_are_those_of_the_saved_models_probabilities(name, classes):
    new, truth = samples(classes, seed=1)
    keys = {"metric": name, "budget": 6, "strategies": "random", "tracking": False, "out": "result"}
    result = tuner.tune(*samples(classes), test=(new, truth), **keys)
    for model, score in result.scores.items():
        chances = tuner.load("result").predict_proba(new, model)
        assert score.value == pytest.approx(expected(name, truth, chances, result.classes))
        assert score.interval[0] < score.value < score.interval[1]
        assert list(result.predict(new, model)) == [result.classes[c] for c in chances.argmax(1)]
    assert f"{result.scores['default'].value:.4f}" in result.verdict
    assert (result.best.cv_score < 0) == result.lower_is_better == (name == "log_loss")


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "log_loss"])
def test_a_trials_score_is_that_of_the_pooled_probabilities_ties_included(name):
    (x, y), tree = samples(3), DecisionTreeClassifier(random_state=0)
    result = tune(
        x, y, model=tree, kernel=None, space={"max_depth": [2, 3]}, metric=name, test=samples(3, 1)
    )
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for trial in result.trials:
        chances = cross_val_predict(
            tree.set_params(**trial.params), x, y, cv=folds, method="predict_proba"
        )
        assert abs(trial.score) == pytest.approx(expected(name, y, chances, result.classes))


@pytest.mark.parametrize("model", ["svm", "lssvm", "random_forest"])
def test_held_out_probabilities_do_not_flatter_noise(model):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(400, 5)), rng.integers(0, 2, 400)
    assert tune(x, y, metric="log_loss", model=model, budget=2).scores["grid"].value > 0.66


def test_a_model_that_always_votes_for_one_class_still_ranks():
    # With much more overlap the optimum would be flat, and any ranking only the solver's noise.
    x, y = blobs((30, 600), spread=1.0)
    test = blobs((300, 300), spread=1.0, seed=1)
    result = tune(x, y, metric="roc_auc", space={"C": 0.01, "gamma": 0.01}, test=test)
    model = result.model("grid")
    assert len(set(model.classifier.predict(model.preprocessing(test[0])))) == 1
    assert result.scores["grid"].value > 0.9


@pytest.mark.parametrize(
    "name", ["matthews_corrcoef", "f1_weighted", "neg_log_loss", "roc_auc_ovo"]
)
def test_a_scorers_name_gives_that_scorers_value(name):
    (x, y), test, given = samples(3), samples(3, 1), LogisticRegression()
    result = tune(x, y, model=given, kernel=None, space={"C": [0.01]}, metric=name, test=test)
    assert result.scores["default"].value == pytest.approx(
        metrics.get_scorer(name)(given.fit(x, y), *test)
    )
    assert name in result.verdict and not result.lower_is_better


def test_a_scorer_of_one_class_takes_the_rarer_and_says_so():
    new, truth = samples(2, 1)
    result = tune(*samples(2), metric="recall", test=(new, truth))
    found = metrics.recall_score(truth, result.predict(new), pos_label="rare")
    assert result.scores[result.best_name].value == pytest.approx(found)
    assert "The recall is that of the class 'rare'." in result.notes


def test_a_function_gets_the_labels_and_shows_which_way_is_better():
    def cost(truth, predicted):
        return np.mean((truth != predicted) * np.where(truth == "rare", 10, 1))

    def brier(truth, probabilities):
        return np.mean((probabilities - (truth == "usual")) ** 2)

    new, truth = samples(2, 1)
    space = {"class_weight": ["none", "balanced"], "C": 1, "gamma": 0.1}
    result = tune(*samples(2), metric=cost, space=space, test=(new, truth))
    assert result.lower_is_better and result.best.params["class_weight"] == "balanced"
    assert result.scores["grid"].value == pytest.approx(cost(truth, result.predict(new)))
    assert "significantly better" in result.verdict and "(cost " in result.verdict
    result = tune(*samples(2), metric=brier, test=(new, truth))
    assert result.scores["grid"].value == pytest.approx(
        brier(truth, result.predict_proba(new, "grid")[:, 1])
    )


def test_the_default_job_takes_a_function_without_weights():
    def errors(truth, predicted):
        return np.mean(truth != predicted)

    result = tuner.tune(*samples(2), samples(2, 1), metric=errors, budget=3, tracking=False)
    assert result.scores["vote"].value == pytest.approx(1 - result.best.test.overall_accuracy)
    with pytest.raises(tuner.InputError, match=r"errors fails .*sample_weight"):
        tune(*blobs((500, 500, 5)), metric=errors, max_samples=60)


def test_a_loss_that_a_constant_has_none_of_is_still_minimised():
    (x, y), test = friedman(100), friedman(100, 1)
    assert tune(x, y, test=test, metric=lambda a, b: 1 - np.corrcoef(a, b)[0, 1]).lower_is_better


def test_scikit_learns_functions_settle_the_task():
    x, y = friedman(200)
    for metric in metrics.mean_absolute_error, metrics.make_scorer(metrics.r2_score):
        assert tune(x, (y // 100).astype(int), metric=metric, budget=1).task == "regression"


def test_a_stopped_job_goes_on_only_with_the_same_function():
    def cost(price):
        return lambda truth, predicted: np.mean((truth != predicted) * price)

    tune(*samples(2), metric=cost(1), out="result")
    with pytest.raises(tuner.InputError, match="already holds something else"):
        tune(*samples(2), metric=cost(50), out="result")
    assert tune(*samples(2), metric=cost(1), out="result")


def test_functions_and_scorers_serve_a_regression():
    (x, y), (new, truth) = friedman(100), friedman(100, 1)
    worst = metrics.make_scorer(metrics.max_error, greater_is_better=False)
    for metric, sign in (metrics.max_error, 1), (worst, -1), ("neg_max_error", -1):
        result = tune(x, y, metric=metric, test=(new, truth))
        found = metrics.max_error(truth, result.predict(new))
        assert result.scores[result.best_name].value == pytest.approx(sign * found)
        assert result.best.cv_score == max(trial.score for trial in result.trials) < 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": "roc_acu"}, "Did you mean 'roc_auc'"),
        ({"metric": lambda truth, predicted: 1.0}, "cannot tell which is better"),
        ({"metric": "precision"}, "there are 3. Use precision_macro or precision_weighted"),
        ({"metric": "positive_likelihood_ratio"}, "ratio fails on these labels"),
        ({"metric": lambda model, x, y: model.predict(x[:5])}, "may only pass X"),
        ({"metric": "log_loss", "model": "lssvm", "folds": "loo"}, "loo gives no probabilities"),
        ({"metric": "roc_auc", "test": (np.eye(3), ["rare"] * 3)}, "can have no ROC AUC"),
    ],
)
def test_a_metric_that_cannot_work_is_refused_before_the_search(keys, message):
    with pytest.raises(tuner.InputError, match=message):
        tune(*samples(3), **keys)
