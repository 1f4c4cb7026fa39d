"""A pytest plug-in that points scikit-learn's own tests at our estimators."""

import inspect
import re
from functools import partial

import numpy as np
import pytest
from sklearn import model_selection, svm

import tuner
import tuner.searchcv.estimator  # which has to meet scikit-learn's classes before they are replaced

# These match scikit-learn's exact messages. They run without the patterns, and must pass.
WORDING = {
    "test_callable_multimetric_error_on_invalid_key",
    "test_empty_cv_iterator_error",
    "test_hasattr_predict_proba",
    "test_libsvm_convergence_warnings",
    "test_negative_sample_weights_mask_all_samples",
    "test_negative_weights_svc_leave_just_one_label",
    "test_random_search_bad_cv",
    "test_refit_callable_invalid_type",
    "test_refit_callable_out_bound",
    "test_svc_nonfinite_params",
    "test_timeout",
}
# These ask for a coefficient of 0.25 to the last bit, where the solver's float32 steps end within
# 10^-8 of it. They run with equality to seven digits, and must pass.
LAST_BITS = {"test_libsvm_parameters", "test_precomputed"}
# These must fail.
EXCEPTIONS = {
    "test_custom_run_search": "private: subclasses BaseSearchCV, which has no n_plain_fits_",
    "test_gamma_scale": "private: reads _gamma",
    "test_svc_raises_error_internal_representation": "private: writes _n_support",
    "test_tweak_params": "private: writes _dual_coef_",
    "test_no_refit": "message: looks for its words in an error's cause",
    "test_probability_raises_futurewarning": "message: we do not deprecate probability",
    "test_svc_nusvc_probA_probB_deprecated": "message: nor probA_ and probB_",
    "test_svr_errors": "a kernel of the wrong shape is refused by fit, not only by predict",
}
REPLACED = re.compile(r"\b(SV[CR]|GridSearchCV|RandomizedSearchCV|TunerSearchCV)\b")


def pytest_configure():
    svm.SVC, svm.SVR = tuner.SVC, tuner.SVR
    model_selection.GridSearchCV = model_selection.RandomizedSearchCV = tuner.TunerSearchCV


def _meets_ours(item):
    """Tests of the other estimators in those files are left out."""
    given = repr(item.callspec.params) if hasattr(item, "callspec") else ""
    source = inspect.getsource(item.function)
    body = source[source.index("def test") :]
    return REPLACED.search(given) or (REPLACED.search(body) and "NuSV" not in given)


def pytest_collection_modifyitems(items):
    items[:] = filter(_meets_ours, items)
    for item in items:
        if reason := EXCEPTIONS.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def _without_pattern(expect):
    return lambda kind, match=None: expect(kind)


@pytest.fixture(autouse=True)
def _allowances(request, monkeypatch):
    if request.node.originalname in WORDING:
        monkeypatch.setattr(pytest, "raises", _without_pattern(pytest.raises))
        monkeypatch.setattr(pytest, "warns", _without_pattern(pytest.warns))
    if request.node.originalname in LAST_BITS:
        close = partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-7)
        monkeypatch.setattr(request.module, "assert_array_equal", close)
