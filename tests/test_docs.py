from pathlib import Path

import pytest

from tests.helpers import blocks, python
from tuner.job.reading import read_job


@pytest.mark.parametrize("page", ["python.md", "mlflow.md"])
def test_the_examples_run(page):
    assert python("\n".join(blocks(page, "python"))).stdout


def test_the_job_file_is_valid():
    Path("job.yaml").write_text(blocks("jobs.md", "yaml")[0])
    assert list(read_job("job.yaml").strategies) == ["grid", "ga"]


def test_the_features_example_is_valid():
    Path("job.yaml").write_text(blocks("features.md", "yaml")[0])
    assert len(read_job("job.yaml").data.features) == 3
