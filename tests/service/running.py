"""A real service, and calls to it."""

import os
import secrets
from contextlib import contextmanager

import requests

from tests.helpers import TUNER, cli, frame, server, wait_until

TOKEN = "a token"
JOB = {"strategies": "grid", "budget": 2, "space": {"kernel": "rbf"}, "folds": 2}


class Service:
    def __init__(self, address, process, root, token=TOKEN, name="admin"):
        self.address, self.process, self.root = address, process, root
        self.token, self.name = token, name

    def user(self, *options):
        """The same service, called with a new named token."""
        name = f"user{secrets.token_hex(4)}"
        token = cli("token", "add", name, "--root", self.root, *options).stdout.strip()
        return Service(self.address, self.process, self.root, token, name)

    def revoke(self):
        assert cli("token", "revoke", self.name, "--root", self.root).exit_code == 0

    def __call__(self, method, path, **options):
        options["headers"] = {"Authorization": f"Bearer {self.token}"} | options.get("headers", {})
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
