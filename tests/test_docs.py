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


def test_the_examples_of_families_and_feature_groups_are_valid():
    Path("job.yaml").write_text("".join(blocks("models.md", "yaml")))
    job = read_job("job.yaml")
    assert job.families == [part["model"] for part in job.space] == ["svm", "random_forest"]
    assert list(job.feature_groups) == ["texture", "thermal", "winter"]
