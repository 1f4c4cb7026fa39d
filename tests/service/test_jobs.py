import json
import re
import shlex
import signal
import sqlite3
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from mlflow import MlflowClient

import tuner
from tests.helpers import (
    QUICK_OPTIONS,
    TUNER,
    background,
    check_mirrored,
    cli,
    cut,
    essence,
    frame,
    free_port,
    lines_in,
    save,
    wait_until,
)
from tests.scenes import UTM, bands, raster, read, squares, truth
from tests.service.running import JOB, service
from tuner.service.connection import Connection


def test_upload_submit_follow_and_fetch(api):
    job = api.submit(name="<b>", data=api.table())
    status = api.outcome(job)
    assert (status["state"], status["steps"]) == (
        "finished",
        {"grid trials": {"done": 2, "total": 2}},
    )
    assert {"id": job, "name": "<b>"}.items() <= api("GET", "/jobs").json()[0].items()
    report = api("GET", f"/jobs/{job}/report")
    assert (report.headers["content-type"][:9], "<h1>&lt;b&gt;" in report.text) == (
        "text/html",
        True,
    )
    for part in "folder", "model":
        Path(f"{part}.zip").write_bytes(api("GET", f"/jobs/{job}/{part}").content)
        zipfile.ZipFile(f"{part}.zip").extractall(part)
    result = tuner.load("folder")
    assert api("GET", f"/jobs/{job}/result").json() == json.loads(result.to_json())
    for path in "model", "model.zip", "folder", "folder.zip":
        assert list(tuner.load_model(path).predict(frame())) == list(result.predict(frame()))
    assert api("GET", f"/jobs/{job}/model?use=../..").status_code == 422
    check_mirrored(result)
    assert cli("resume", job, "--server", api.address, "--out", "again").exit_code == 0
    assert (essence("again"), api.status(job)) == (essence("folder"), status)


def test_the_client_prints_what_a_local_run_does(api):
    arguments = "run", save(frame().assign(note="text"), "my table #1.csv"), *QUICK_OPTIONS, "--out"
    here, there = cli(*arguments, "here"), cli(*arguments, "there", "--server", api.address)
    assert essence("there") == essence("here")
    untimed = [re.sub(r"\d+\.\d \n", "", done.stdout) for done in (here, there)]
    assert untimed[0] == untimed[1]
    notes = [re.findall("Note: .*", done.stderr) for done in (here, there)]
    assert notes[0] == notes[1] != []
    assert "grid trials: 24/24" in there.stderr
    here, there = (
        cli(*arguments, "bad", "--label", "x", *more) for more in ([], ["--server", api.address])
    )
    assert (there.exit_code, there.stderr.splitlines()[-1]) == (2, here.stderr.strip())
    assert "already holds" in cli(*arguments, "there", "--server", api.address).stderr


def test_the_client_sends_a_scene_with_its_sidecars_and_the_result_maps_it(api):
    files = [raster(f"B{n}.bil", band, driver="ENVI") for n, band in enumerate(bands())]
    shapes, labels = zip(*squares(), strict=True)
    fields = [np.array(labels, object)], ["class"]
    pyogrio.raw.write("a.shp", shapely.to_wkb(shapes), *fields, geometry_type="Polygon", crs=UTM)
    options = "--labels", "a.shp", "--nodata", "nan", "--server", api.address, "--out", "out"
    done = cli("run", "--image", *files, *options, *QUICK_OPTIONS)
    assert done.exit_code == 0, done.stderr
    tuner.predict_map("out", None, "map.tif")
    assert np.mean(read("map.tif", 1) == truth() + 1) > 0.99


def test_a_geopackage_with_changes_that_are_not_yet_in_it_is_not_sent(api):
    with closing(sqlite3.connect("a.gpkg", isolation_level=None)) as editor:
        editor.executescript("PRAGMA journal_mode=WAL; CREATE TABLE edit (x)")
        options = "--labels", "a.gpkg", "--server", api.address
        assert "Close it there" in cli("run", "--image", raster("s.tif", bands()), *options).stderr


def test_ctrl_c_cancels_the_job_and_the_printed_command_finishes_it(api):
    arguments = "run", save(frame((200, 200, 200))), "--test", "train.csv", "--no-tracking"
    arguments += "--strategy", "random", "--budget", "600", "--out"
    command = [*TUNER, *arguments, "out", "--server", api.address]
    with background(command, stderr=subprocess.PIPE, text=True) as client:
        job = client.stderr.readline().split()[1]
        wait_until(lambda: lines_in(api.root / "jobs" / job / "result") > 1)
        client.send_signal(signal.SIGINT)
        said = client.communicate(timeout=30)[1]
    assert (client.returncode, api.status(job)["state"]) == (130, "cancelled")
    assert api("GET", f"/jobs/{job}/result").status_code == 409
    done = cli(*shlex.split(re.search("To go on: tuner (.*)", said)[1]))
    assert "Going on from the" in done.stderr
    assert cli(*arguments, "local").exit_code == 0
    assert essence("out") == essence("local")


def test_a_default_job_that_was_begun_before_the_vote_goes_on_as_it_was(api):
    job = api.submit(data=api.table(), space=None, plain=True, tracking=False)
    assert api.outcome(job)["state"] == "finished"
    (folder,) = (path.parent for path in api.root.rglob("job.yaml") if job in str(path))
    expected, info = essence(folder), json.loads((folder / "resume.json").read_text())
    del info["terms"]["vote"]
    (folder / "resume.json").write_text(json.dumps(info))
    cut(folder, 1)
    with closing(sqlite3.connect(api.root / "jobs.db")) as queue, queue:
        change = "UPDATE jobs SET content = json_remove(content, '$.plain') WHERE id = ?"
        queue.execute(change, [job])
    api("POST", f"/jobs/{job}/resume").raise_for_status()
    assert api.outcome(job)["state"] == "finished"
    assert essence(folder) == expected


def test_fifty_jobs_of_eight_clients_finish_once_each_though_the_service_is_killed():
    root, port = Path("root").resolve(), free_port()

    def submit(first):
        client = Connection(f"127.0.0.1:{port}")
        for seed in range(first, 50, 8):
            client.post_once("/jobs", JOB | {"data": data, "seed": seed, "name": f"job {seed}"})
            time.sleep(1)

    def count(running, state):
        return len(running("GET", f"/jobs?state={state}").json())

    with ThreadPoolExecutor(8) as pool:
        with service(root, "--jobs", "2", port=port) as first:
            data = first.table()
            clients = [pool.submit(submit, number) for number in range(8)]
            wait_until(lambda: count(first, "queued") > 20)
            first.process.kill()  # while clients are still submitting
        with service(root, "--jobs", "2", port=port) as second:
            wait_until(lambda: count(second, "finished") >= 15, 400)
            assert count(second, "running") <= 2
            second.process.kill()  # and this time its jobs' processes are left to themselves
            with service(root, "--jobs", "2", port=port) as third:
                assert [client.result() for client in clients] == [None] * 8
                wait_until(lambda: count(third, "queued") + count(third, "running") == 0, 600)
                jobs = third("GET", "/jobs").json()
    assert sorted((job["name"], job["state"]) for job in jobs) == sorted(
        (f"job {seed}", "finished") for seed in range(50)
    )
    for job in jobs:
        check_mirrored(result := tuner.load(root / "jobs" / job["id"] / "result"))
        assert len(result.trials) == 3
    assert len(MlflowClient(result.mlflow.tracking_uri).search_runs(["1"])) == 50 * (1 + 2 + 3)
