"""The parts that time grids for regression, for sparse text and with probabilities."""

import warnings

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_friedman1
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import scale

import tuner
from benchmarks.page import Ratio, check, seconds
from benchmarks.peers import CORES, FOLDS, as_grid, scaled, timed
from benchmarks.searches import GRID_48, combinations, powers
from benchmarks.workloads import load
from tuner.searchcv.space import as_grids


def regression_tables():
    x, _ = load("statlog")
    yield "Statlog, one band from the rest", np.delete(x, 17, axis=1), x[:, 17]
    yield "Friedman's first function", *make_friedman1(3000, noise=1, random_state=0)
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(1500, 8))
    x = hidden @ rng.normal(size=(8, 200)) + rng.normal(size=(1500, 200))
    y = np.tanh(hidden[:, 0]) + hidden[:, 1] * hidden[:, 2] / 2 + 0.2 * rng.normal(size=1500)
    yield "Synthetic spectra", x, y


def regression_grid(d):
    return combinations(
        gamma=[g / d for g in powers(-4, 2)], epsilon=[0.05, 0.1, 0.2], C=powers(-2, 4)
    )


def documents(count=1500, words=30_000, topics=4):
    """TF-IDF of texts whose words follow Zipf's law, with a tenth of them from their topic."""
    rng = np.random.default_rng(0)
    y, shares = rng.integers(topics, size=count), 1 / np.arange(10, words + 10)
    texts = np.repeat(np.arange(count), rng.integers(40, 200, count))
    drawn = rng.choice(words, len(texts), p=shares / shares.sum())
    vocabularies = np.array([rng.permutation(words) for _ in range(topics)])
    drawn = np.where(rng.random(len(texts)) < 0.1, vocabularies[y[texts], drawn], drawn)
    places = texts.astype(np.int32), drawn.astype(np.int32)
    counts = sparse.csr_array((np.ones(len(texts)), places), (count, words))
    return TfidfTransformer().fit_transform(counts), y


def _compared(title, estimator, grid, x, y, stride=1, allowed=0.002, **options):
    """With a `stride`, GridSearchCV does only every so many settings and no refit: an estimate."""
    options = {"cv": FOLDS, "n_jobs": CORES} | options
    search = tuner.TunerSearchCV(estimator, grid, tracking=False, **options)
    sample = grid[::stride]
    peer = GridSearchCV(estimator, sample, refit=stride == 1, **options)
    ours, theirs = (timed(lambda s=s: s.fit(x, y))[0] for s in (search, peer))
    scores = search.cv_results_["mean_test_score"][::stride]
    gap = np.abs(scores - peer.cv_results_["mean_test_score"]).max()
    check(gap <= allowed and not search.n_plain_fits_, f"{title}: scores differ")
    return {
        "": title,
        "samples × features": f"{x.shape[0]:,} × {x.shape[1]:,}",
        "settings": str(len(grid)),
        "tuner": seconds(ours),
        "scikit-learn": Ratio(theirs * len(grid) / len(sample) / ours, stride > 1),
        "score gap": f"{gap:.4f}",
    }


def svr(options):
    folds = KFold(5, shuffle=True, random_state=0)
    for title, x, y in regression_tables():
        grid = as_grid(regression_grid(x.shape[1]))
        yield _compared(title, scaled(svm.SVR()), grid, x, scale(y), cv=folds)


def text(options):
    x, y = documents()
    rbf = combinations(gamma=[0.25, 0.5, 1], C=powers(-2, 4))
    yield _compared("RBF", svm.SVC(), as_grids(rbf), x, y, stride=5)
    linear = combinations(kernel=["linear"], C=powers(-4, 6))
    yield _compared("Linear", svm.SVC(), as_grids(linear), x, y, stride=3)


def probability(options):
    x, y = (values[::2] for values in load("statlog"))
    estimator, grid = scaled(svm.SVC(probability=True)), as_grid(combinations(**GRID_48))
    # Each draws folds of its own for the sigmoids, so log losses differ as between two seeds.
    for scoring, allowed in ("accuracy", 0.002), ("neg_log_loss", 0.15):
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            row = _compared(scoring, estimator, grid, x, y, 7, allowed, scoring=scoring)
        yield row
