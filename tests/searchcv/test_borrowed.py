"""scikit-learn's tests of SVC, SVR and its searches, on ours. borrowed.py has the exceptions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import sklearn

from tests.helpers import ROOT

FILES = "model_selection/tests/test_search.py", "svm/tests/test_svm.py", "svm/tests/test_sparse.py"


def test_scikit_learns_own_tests_pass():
    files = [str(Path(sklearn.__file__).parent / file) for file in FILES]
    plugins = ["-p", "tests.searchcv.borrowed", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-c", os.devnull, *plugins, *files],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 200
