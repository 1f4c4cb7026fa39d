"""A real service, and calls to it."""

import os
from contextlib import contextmanager

import requests

from tests.helpers import TUNER, frame, server, wait_until

TOKEN = "a token"
JOB = {"strategies": "grid", "budget": 2, "space": {"kernel": "rbf"}, "folds": 2}


class Service:
    def __init__(self, address, process, root):
        self.address, self.process, self.root = address, process, root

    def __call__(self, method, path, **options):
        options["headers"] = {"Authorization": f"Bearer {TOKEN}"} | options.get("headers", {})
        return requests.request(method, self.address + path, timeout=60, **options)

    def table(self, sizes=(30, 30, 30)):
        content = frame(sizes).to_csv(index=False)
        path = self("PUT", f"/files/{sizes[0]}/train.csv", data=content).json()["path"]
        return {"train": path, "test": path}

    def submit(self, **job):
        answer = self("POST", "/jobs", json=JOB | job)
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def status(self, job):
        return self("GET", f"/jobs/{job}").json()

    def outcome(self, job):
        wait_until(lambda: self.status(job)["state"] not in ("queued", "running"))
        return self.status(job)


@contextmanager
def service(root, *options, port=None, **more):
    command = *TUNER, "serve", "--root", str(root), *options
    environment = os.environ | {"TUNER_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
    with server(*command, port=port, env=environment, **more) as started:
        yield Service(*started, root)
