import math
import os
import shutil

import pytest
from hypothesis import settings

import tuner.tracking  # noqa: F401  turns MLflow's telemetry off before any test imports it
from tuner.models.svm.training import prepare_engine
from tuner.records.job import Cuts

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _engine():
    prepare_engine()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with no store chosen by the environment."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("MLFLOW_TRACKING", "MLFLOW_EXPERIMENT")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _no_forecast(monkeypatch):
    """Whether a job says how long it will take must not depend on how busy the machine is."""
    monkeypatch.setattr("tuner.job.pace.EARLY", math.inf)


@pytest.fixture
def spread(monkeypatch):
    """A job with a timeout expects its searches to be cut short, and cuts nothing else."""
    monkeypatch.setattr("tuner.job.pace.Pace.cuts", lambda *_: Cuts(paths=1))
    monkeypatch.setattr("tuner.job.pace.SHORTEST", 3600)


@pytest.fixture
def page():
    """A tab in headless Chromium that reaches nothing beyond this machine."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not on the PATH")
    off = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = [f"--disable-{feature}" for feature in off]
    flags.append("--host-resolver-rules=MAP ui.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 1600, "height": 1000})
        tab.set_default_timeout(90_000)
        yield tab
        browser.close()
