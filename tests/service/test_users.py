"""Named tokens, each confined to its own; TLS; and what is removed."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import requests

import tuner
from tests.helpers import ROOT, TUNER, background, cli, frame, free_port, wait_until
from tests.service.running import JOB, TOKEN, service
from tuner.service.access import User
from tuner.service.queue import Queue
from tuner.service.settings import Settings
from tuner.service.storage import Sweeper

SEARCH = {"space": {"x": [1, 2, 3]}, "strategy": "grid", "tracking": False}


def test_a_second_token_can_neither_see_nor_change_the_firsts_on_any_route(api):
    first, second, keyed = api.user(), api.user(), {"headers": {"Idempotency-Key": "same"}}
    data = first.table()
    job = first("POST", "/jobs", json=JOB | {"data": data, "tracking": False}, **keyed).json()["id"]
    first.outcome(job)
    task = first("POST", f"/jobs/{job}/predict", json={"input": data["train"]}).json()["id"]
    search = first("POST", "/searches", json=SEARCH, **keyed).json()["id"]
    first.outcome(task), first("POST", f"/searches/{search}/ask")

    def state():
        routes = f"/jobs/{job}", f"/jobs/{task}", f"/searches/{search}"
        return [first("GET", route).json() for route in routes], first("GET", "/files").json()[0][
            "files"
        ]

    before, paths = state(), requests.get(f"{api.address}/openapi.json").json()["paths"]
    bodies = {"tell": {"trial": 0, "score": 1}, "predict": {}}
    for path, methods in paths.items():
        for method, job_id in ((m, j) for m in methods.keys() - {"put"} for j in (job, task)):
            name = "predicted.csv" if "outputs" in path else "train.csv"
            route = path.format(job_id=job_id, search_id=search, folder="30", name=name)
            if route != path:
                options = {"json": bodies.get(path.split("/")[-1]), "params": {"owner": first.name}}
                assert second(method, route, **options).status_code == 404, (method, route)
    assert [second("GET", route).json() for route in ("/jobs", "/files", "/searches")] == [[]] * 3

    theirs = f"users/{first.name}/{data['train']}"
    assert second("PUT", "/files/30/train.csv", data="mine").ok
    own = second(
        "POST", "/jobs", json=JOB | {"data": second.table((20, 20, 20)), "tracking": False}, **keyed
    ).json()
    assert own["id"] != job and second.outcome(own["id"])["state"] == "finished"
    assert second("POST", "/searches", json=SEARCH, **keyed).json()["id"] != search
    for path in (
        theirs,
        api.root / theirs,
        f"../{first.name}/{data['train']}",
        api.root / "users/*/uploads/*/*",
    ):
        for route, body in {
            "/jobs": {"data": str(path)},
            "/preview": {"train": str(path)},
            f"/jobs/{own['id']}/predict": {"input": str(path)},
        }.items():
            assert second("POST", route, json=body).status_code == 422, (route, path)
    assert state() == before

    for admin in api, api.user("--admin"):
        assert admin.status(job)["owner"] == first.name and admin("GET", f"/searches/{search}").ok
        assert theirs in json.dumps(admin("GET", "/files").json())


def test_tokens_are_stored_as_hashes_and_end_when_revoked(api):
    user = api.user()
    job = user.submit(data=user.table(), tracking=False)
    assert not any(user.token.encode() in file.read_bytes() for file in api.root.glob("*.db"))
    assert f"{user.name}\tuser" in cli("token", "list", "--root", api.root).stdout
    for name in user.name, "admin", "../up", "":
        assert cli("token", "add", name, "--root", api.root).exit_code == 2
    user.revoke()
    assert user("GET", "/jobs").status_code == 401
    user.token = cli("token", "add", user.name, "--root", api.root).stdout.strip()
    assert user.outcome(job)["state"] == "finished"


def test_a_running_job_is_deleted_with_its_process_and_keeps_its_files_until_then(api):
    user = api.user()
    job = user.submit(
        data=user.table((300, 300, 300)), strategies="random", budget=5000, tracking=False
    )
    wait_until(lambda: user("GET", f"/jobs/{job}/trials").json())
    assert user("DELETE", "/files/300").status_code == 409
    assert user("DELETE", f"/jobs/{job}").status_code == 204
    assert user("GET", f"/jobs/{job}").status_code == 404
    wait_until(lambda: not (api.root / "jobs" / job).exists())
    assert user("DELETE", "/files/300").status_code == 204
    assert user.outcome(user.submit(data=user.table(), tracking=False))["state"] == "finished"
    assert not (api.root / "jobs" / job).exists()


def test_cancelling_a_finished_job_that_was_resumed_keeps_its_result(api):
    api.outcome(job := api.submit(data=api.table(), tracking=False))
    busy = api.submit(
        data=api.table((300, 300, 300)), strategies="random", budget=5000, tracking=False
    )
    wait_until(lambda: api.status(busy)["state"] == "running")
    assert api("POST", f"/jobs/{job}/resume").json()["state"] == "queued"
    assert api("GET", f"/jobs/{job}/report").ok
    assert api("POST", f"/jobs/{job}/cancel").json()["state"] == "finished"
    assert api("GET", f"/jobs/{job}/result").ok and api("DELETE", f"/jobs/{busy}").ok
    task = api("POST", f"/jobs/{job}/predict", json={"input": api.table()["train"]}).json()["id"]
    api.outcome(task)
    for step in "resume", "cancel":
        assert api("POST", f"/jobs/{task}/{step}").json()["outputs"] == ["predicted.csv"]


def test_a_root_of_format_1_keeps_its_jobs_until_they_are_old():
    shutil.copytree(ROOT / "tests/formats/1/table", "root/jobs/abc/result")
    with closing(sqlite3.connect("root/jobs.db")) as queue, queue:
        queue.execute(
            "CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT UNIQUE, key TEXT UNIQUE, "
            "name TEXT, state TEXT, submitted TEXT, content TEXT)"
        )
        values = "abc", "k", "old", "finished", "2020-01-01T00:00:00+00:00", '{"data": "t.csv"}'
        queue.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
    with service(root := Path("root").resolve()) as api:
        again = api("POST", "/jobs", json={"data": api.table()}, headers={"Idempotency-Key": "k"})
        assert again.json()["id"] == "abc" and api.user()("GET", "/jobs").json() == []
        client = tuner.Client(api.address, TOKEN)
        assert client.result("abc").classes and client.predict("abc", frame(), "out")[0].exists()
    with service(root, "--keep", "4s") as api:
        wait_until(lambda: not any((root / "jobs").iterdir()) and not api("GET", "/files").json())
        assert api("GET", "/jobs").json() == []


def test_beyond_a_size_the_oldest_go_but_nothing_that_is_needed():
    settings = Settings(Path.cwd(), 1, 1, 1, "", 1, 1, 9, keep_size=4500)
    queue, jobs = Queue(Path("jobs.db"), 9), {}
    for age, name in enumerate(["new", "fresh", "running", "unused", "old"]):
        (folder := Path("uploads", name)).mkdir(parents=True)
        (folder / "t.csv").write_bytes(bytes(1000))
        os.utime(folder, (time.time() - 9000 * age * (name != "fresh"),) * 2)
    for name in "running", "old", "new":
        jobs[name] = queue.add(
            name, {"data": f"uploads/{name[:-1]}?/t.csv"}, User("admin", True), None
        ).id
        queue.move(jobs[name], ["queued"], "running" if name == "running" else "finished")
        settings.folder(jobs[name]).mkdir(parents=True)
        (settings.folder(jobs[name]) / "a").write_bytes(bytes(500))
    Sweeper(settings, queue).sweep()
    assert {job.name for job in queue.newest(None)} == {"running", "new"}
    assert {folder.name for folder in Path("uploads").iterdir()} == {"new", "fresh", "running"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls():
    make = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(["openssl", *make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    assert "belong together" in cli("serve", "--root", "root", "--tls-cert", "cert.pem").stderr
    address = f"https://127.0.0.1:{(port := free_port())}"
    options = (
        "--root",
        "root",
        "--port",
        str(port),
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
    )

    def answers():
        with suppress(tuner.InputError):
            return tuner.Client(address, TOKEN, verify="cert.pem").jobs() == []

    with background([*TUNER, "serve", *options]):
        wait_until(answers)
        with pytest.raises(tuner.InputError, match="not trusted"):
            tuner.Client(address, TOKEN)
        given = {"json": {"token": TOKEN}, "headers": {"X-Tuner-Page": "1"}, "verify": "cert.pem"}
        assert "Secure" in requests.post(f"{address}/session", **given).headers["set-cookie"]
