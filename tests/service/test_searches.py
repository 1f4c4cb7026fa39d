"""Ask and tell over HTTP."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mlflow import MlflowClient

import tuner
from tests.helpers import free_port, wait_until
from tests.service.running import service
from tuner.service.connection import Connection
from tuner.tracking.location import resolve_uri

SPACE = {"x": {"low": -2, "high": 2}, "n": {"low": 1, "high": 9, "integer": True}, "k": ["a", None]}


def loss(params):
    return (params["x"] - 1) ** 2 + abs(params["n"] - 4) + (params["k"] == "a")


def started(api, **more):
    answer = api("POST", "/searches", json={"space": SPACE, "tracking": False} | more)
    assert answer.status_code == 201, answer.text
    return f"/searches/{answer.json()['id']}"


def work(address, route, receipts):
    service = Connection(address)
    while not (asked := service.call("POST", f"{route}/ask").json())["done"]:
        if asked["trial"] is None:
            time.sleep(0.02)
            continue
        told = {"trial": asked["trial"], "score": loss(asked["params"])}
        receipts.append((asked, service.call("POST", f"{route}/tell", json=told).json()))


@pytest.mark.parametrize("strategy", ["grid", "random", "ga", "pso", "optuna", "sweep"])
def test_three_workers_try_what_a_local_search_does(api, strategy):
    terms = {"strategy": strategy, "budget": 32, "direction": "minimize", "seed": 3}
    route = started(api, **terms)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: work(api.address, route, []), range(3)))
    local = tuner.optimize(loss, SPACE, tracking=False, **terms)
    trials = sorted(api("GET", f"{route}/trials").json(), key=lambda trial: trial["trial"])
    assert [(t["params"], t["score"]) for t in trials] == [
        (t.params, t.score) for t in local.trials
    ]
    assert api("GET", route).json()["best"]["params"] == local.best.params


def test_an_untold_trial_comes_again_and_a_second_tell_does_not_count(api):
    route = started(api, strategy="random", budget=2, lease=2)
    lost, kept, none = (api("POST", f"{route}/ask").json() for _ in range(3))
    assert none == {"trial": None, "params": None, "done": False}
    failed = {"trial": kept["trial"], "error": "diverged"}
    assert api("POST", f"{route}/tell", json=failed).json() == {"counted": True, "done": False}
    wait_until(lambda: api("POST", f"{route}/ask").json() == lost)
    tells = [
        api("POST", f"{route}/tell", json={"trial": lost["trial"], "score": s}) for s in (1, 2)
    ]
    assert [tell.json()["counted"] for tell in tells] == [True, False]
    assert [(t["score"], t["error"]) for t in api("GET", f"{route}/trials").json()] == [
        (None, "diverged"),
        (1, None),
    ]
    assert api("POST", f"{route}/tell", json={"trial": 7, "score": 1}).status_code == 422
    assert api("DELETE", route).ok and api("POST", f"{route}/ask").status_code == 404
    assert not (api.root / route[1:]).exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"space": {"x": {"low": 2, "high": 1}}}, "x"),
        ({"strategy": "gird"}, "grid"),
        ({"budget": 6000}, "limit"),
    ],
)
def test_a_wrong_search_is_refused(api, more, cause):
    answer = api("POST", "/searches", json={"space": SPACE} | more)
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)


@pytest.mark.parametrize(("strategy", "budget"), [("random", 400), ("ga", 100)])
def test_a_kill_loses_no_told_trial_and_mlflow_gets_each_once(strategy, budget):
    root, port, receipts = Path("root").resolve(), free_port(), []
    with ThreadPoolExecutor(8) as pool:
        with service(root, port=port) as first:
            route = started(first, strategy=strategy, budget=budget, tracking=True, lease=20)
            workers = [pool.submit(work, first.address, route, receipts) for _ in range(8)]
            while len(receipts) < budget / 3:
                time.sleep(0.001)
            first.process.kill()
            assert len(receipts) < budget
        with service(root, port=port) as second:
            assert [worker.result() for worker in workers] == [None] * 8
            trials = {one["trial"]: one for one in second("GET", f"{route}/trials").json()}
            wait_until((root / route[1:] / "logged").exists, 300)
    counted = [asked["trial"] for asked, receipt in receipts if receipt["counted"]]
    assert len(counted) == len(set(counted)) and sorted(trials) == list(range(budget))
    assert all(trials[asked["trial"]]["params"] == asked["params"] for asked, _ in receipts)
    assert all(one["score"] == loss(one["params"]) for one in trials.values())
    runs = MlflowClient(resolve_uri(str(root / "mlruns"))).search_runs(["1"])
    logged = [run.data.metrics["score"] for run in runs if run.data.tags["tuner.kind"] == "trial"]
    assert sorted(logged) == sorted(one["score"] for one in trials.values())
    assert (len(runs), {run.info.status for run in runs}) == (budget + 2, {"FINISHED"})
