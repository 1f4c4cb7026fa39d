"""`tuner.Client`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tuner
from tests.helpers import QUICK, blocks, essence, frame, python, save
from tests.scenes import bands, box, job, raster, read, truth, vectors


@pytest.fixture
def client(api):
    return tuner.Client(api.address, api.user().token)


def test_data_frames_give_the_result_of_a_local_run(client):
    train, test = frame(), frame(seed=1)
    sent = client.submit(train, test=test, **QUICK)
    streamed, there = list(client.trials(sent)), client.result(sent)
    here = tuner.run(save(train), test=save(test, "test.csv"), **QUICK)
    assert streamed == there.trials and there.verdict == here.verdict
    assert there.predictions.astype(str).equals(here.predictions.astype(str))
    assert list(there.predict(test)) == list(here.predict(test))
    (table, chances) = client.predict(sent, test, "out", probabilities=True)
    assert list(pd.read_parquet(table)["predicted"]) == list(here.predict(test))
    assert np.allclose(pd.read_parquet(chances), here.predict_proba(test))
    assert [one.id for one in client.jobs("finished")] == [sent]
    client.delete(sent)
    assert client.jobs() == []
    with pytest.raises(tuner.InputError, match="no such job"):
        client.delete(sent)


def test_a_scene_is_trained_and_mapped_there(client):
    sent = client.submit(content := job(), **QUICK)
    client.result(sent, "there"), tuner.run(content, out="here", **QUICK)
    assert essence("there") == essence("here")
    assert Path("a/map.tif") in client.predict(sent, None, "a")
    area = vectors("area.geojson", [(box(0, 0, 30), "")])
    client.predict(sent, raster("later.tif", bands(seed=1)), "b", aoi=area, min_unit="4")
    assert np.array_equal(read("a/map.tif", 1), truth() + 1)
    assert np.array_equal(read("b/map.tif", 1), truth(30) + 1)
    with pytest.raises(tuner.InputError, match="does not fit the model"):
        client.predict(sent, raster("two.tif", bands()[:2]), "c")


def test_waiting_cancelling_and_failing(client):
    quick = client.submit(frame(), **QUICK)
    slow = client.submit(frame((300,) * 3), strategies="random", budget=5000, tracking=False)
    assert next(client.trials(slow)).name == "default"
    assert client.predict(quick, frame(), "out"), "a prediction does not wait for a search"
    with pytest.raises(TimeoutError):
        client.wait(slow, timeout=0.1)
    assert client.cancel(slow).state == "cancelled"
    with pytest.raises(tuner.Outage, match="was cancelled"):
        client.result(slow)
    with pytest.raises(tuner.InputError, match=r"Unknown column 'cover'"):
        client.wait(client.submit(save(frame()), label="cover", tracking=False))


def test_the_manuals_examples(api):
    save(frame()), save(frame(seed=1), "new.csv")
    code = "\n".join(blocks("service.md", "python"))
    assert python(code.replace("http://127.0.0.1:8000", api.address)).stdout
