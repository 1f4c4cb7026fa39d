import pytest

from tests.service.running import TOKEN, service


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    limits = "--max-upload", "2MB", "--max-trials", "5000", "--max-queue", "40"
    with service(tmp_path_factory.mktemp("root"), *limits) as running:
        yield running


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("TUNER_TOKEN", TOKEN)
