import numpy as np
import pytest
from sklearn import metrics, svm
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.helpers import blobs
from tuner.evaluation.crossvalidation import CrossValidation
from tuner.evaluation.folds import ModelFolds, Subset
from tuner.evaluation.training import Learner
from tuner.models.family import get_family
from tuner.parallel.workers import Workers
from tuner.preprocessing.builtin import Standardise
from tuner.tasks.metrics import built_in
from tuner.tasks.splits import make_folds

REFERENCES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda *labels: metrics.f1_score(*labels, average="macro"),
    "kappa": metrics.cohen_kappa_score,
}


@pytest.mark.parametrize("metric", REFERENCES)
def test_scores_pool_the_predictions_of_models_scaled_inside_each_fold(metric):
    x, y = blobs((80, 40, 13), spread=1.5)
    x[0] = 500  # scaling on all samples would squash the others in this one's fold too
    folds, setting = make_folds(y, range(len(y)), 5, 0), {"kernel": "rbf", "C": 4.0, "gamma": 0.5}
    with Workers() as workers:
        learner, rows = Learner(get_family("svm"), {"scale": Standardise()}), np.arange(len(y))
        held = ModelFolds(
            learner, built_in(metric, range(3), None), Subset(rows, y, None, rows, folds)
        )
        ((trial,),) = CrossValidation(held, x, workers).evaluate([[setting]])
    pooled = cross_val_predict(make_pipeline(StandardScaler(), svm.SVC(**setting)), x, y, cv=folds)
    score = REFERENCES[metric]
    assert trial.score == pytest.approx(score(y, pooled))
    assert trial.fold_scores == pytest.approx([score(y[f.test], pooled[f.test]) for f in folds])


def test_folds_are_kept_only_within_the_budget_and_score_the_same():
    x, y = blobs((200, 200), features=50, spread=8)
    rows, settings = np.arange(len(y)), [{"kernel": "rbf", "C": 1.0, "gamma": g} for g in (0.01, 1)]
    seen = Subset(rows, y, None, rows, make_folds(y, rows, 20, 0))
    learner, found = Learner(get_family("svm"), {"scale": Standardise()}), {}
    for memory in 10**7, 10**9:
        folds = ModelFolds(learner, built_in("accuracy", range(2), None), seen)
        with Workers(2, memory) as workers:
            (trials,) = CrossValidation(folds, x, workers).evaluate([settings])
        found[len(folds._kept)] = [trial.fold_scores for trial in trials]
    few, every = found
    assert 5 * x.nbytes * few <= 10**7 and every == 20 and found[few] == found[every]
