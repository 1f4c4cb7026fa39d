"""MLflow's own servers: its UI in a browser, its tracking server, and a served model."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.request import Request, urlopen

import mlflow.pyfunc
import requests
from mlflow import MlflowClient

import tuner
from tests.helpers import (
    QUICK_OPTIONS,
    TUNER,
    background,
    check_mirrored,
    cli,
    frame,
    free_port,
    lines_in,
    run,
    runs_of,
    save,
    server,
    wait_until,
)

MLFLOW = sys.executable, "-m", "mlflow"
TRACKING_SERVER = *MLFLOW, "server", "--workers", "1", "--backend-store-uri", "sqlite:///server.db"


def test_the_printed_link_leads_to_curves_parallel_coordinates_and_the_report(page):
    assert cli("ui").exit_code == 2
    options = "--strategy", "grid,ga", "--budget", "9", "--kernel", "rbf", "--out", "out"
    done = cli("run", save(frame()), "--test", save(frame(seed=1), "test.csv"), *options)
    link, result = re.search(r"MLflow: \S+5000(\S+)", done.stderr)[1], tuner.load("out")

    @contextmanager
    def follow(text):
        with page.expect_popup() as opened:
            page.get_by_role("link", name=text, exact=True).click()
        opened.value.set_default_timeout(90_000)
        yield opened.value
        opened.value.close()

    with server(*TUNER, "ui") as (address, _):
        page.goto(address + link)
        page.get_by_text(result.verdict).first.wait_for()
        page.get_by_text(f"train.csv ({result.digest[:32]})").first.wait_for()
        with follow("Curves") as tab:
            lines = "document.querySelector('.js-plotly-plot')?.data?.filter(line => line.y.length)"
            tab.wait_for_function(f"new Set({lines}?.map(line => line.name)).size == 3")
            drawn = dict(tab.evaluate(f"{lines}.map(line => [line.name, line.y.at(-1)])"))
            assert drawn == {name: model.cv_score for name, model in result.models.items()}
        with follow("Side by side") as tab:
            tab.get_by_text("Comparing 3 Runs").first.wait_for()
            tab.get_by_role("cell", name="ga", exact=True).first.wait_for()
        with follow("Parallel coordinates") as tab:
            tab.get_by_text("Comparing 19 Runs").first.wait_for()
            for axis in "C", "gamma", "cv_score":
                tab.locator(".js-plotly-plot").get_by_text(axis, exact=True).wait_for()
        with follow("All trials") as tab:
            tab.get_by_text("19 matching runs").wait_for()
            for column in "cv_score", "C", "gamma":
                tab.get_by_role("columnheader", name=column, exact=True).first.wait_for()
        with follow("Report") as tab:
            tab.frame_locator("iframe").first.get_by_role("heading", name="F1 by class").wait_for()


def test_from_another_host_the_printed_link_lists_all_jobs_to_compare(page):
    for name, budget in ("first", 2), ("second", 120):
        table, options = save(frame(), f"{name}.csv"), ["--budget", budget, "--max-samples", 80]
        done = cli("run", table, "--test", table, "--strategy", "random", "--out", name, *options)
    link, best = re.search(r"All jobs: \S+5000(\S+)", done.stderr)[1], tuner.load(name)
    with server(*TUNER, "ui", "--allowed-hosts", "ui.test") as (address, _):
        page.goto(address.replace("127.0.0.1", "ui.test") + link)
        page.get_by_text("2 matching runs").wait_for()
        page.get_by_role("columnheader", name="assessed/best").first.wait_for()
        for name in "first", "second":
            row = page.get_by_role("row").filter(has=page.get_by_text(name, exact=True))
            row.get_by_label("row selection").check()
        page.get_by_role("button", name="Compare").click()
        page.get_by_text("Comparing 2 Runs").first.wait_for()
        foreign = {"Origin": "http://elsewhere.test"}
        assert (
            requests.post(f"{address}/api/2.0/mlflow/runs/search", headers=foreign).status_code
            == 403
        )
    (job,) = runs_of(best, "job")
    assert next(key for key in job.data.metrics if "best_cv" not in key) == "assessed/best"
    assert job.data.metrics["assessed/best"] == best.best.test.overall_accuracy
    assert (
        job.data.params["max_samples"] == "80"
        and "gamma" in json.loads(job.data.params["space"])[0]
    )


def test_a_job_logs_to_a_tracking_server_whose_model_can_be_served():
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    # MLflow starts the model's server by name.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    with server(*TRACKING_SERVER, env=environment) as (address, _):
        result = run(save(frame()), tracking=True, tracking_uri=address, out="out")
        assert len(runs_of(result, "trial")) == 5
        (job,) = runs_of(result, "job")
        assert job.info.status == "FINISHED"
        assert job.inputs.dataset_inputs[0].dataset.digest == result.digest
        copy = MlflowClient(address).download_artifacts(job.info.run_id, "report.html", ".")
        assert Path(copy).read_bytes() == Path("out/report.html").read_bytes()

        model = *MLFLOW, "models", "serve", "-m", result.mlflow.model_uri, "--env-manager", "local"
        with server(*model, env=environment | {"MLFLOW_TRACKING_URI": address}) as (served, _):
            new = frame(seed=1)[["swir", "red", "nir"]]
            for given in (
                {"dataframe_records": new.to_dict("records")},
                {"inputs": new.to_dict("list")},
            ):
                headers = {"Content-Type": "application/json"}
                request = Request(f"{served}/invocations", json.dumps(given).encode(), headers)
                assert json.load(urlopen(request))["predictions"] == list(result.predict(new))


def test_a_server_that_is_down_freezes_or_dies_costs_nothing_and_is_filled_in_later():
    port, options = (
        free_port(),
        {"env": os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}},
    )
    command = *TUNER, "run", save(frame()), "--test", "train.csv", "--strategy", "random"
    command += "--budget", "100", "--tracking-uri", f"http://127.0.0.1:{port}", "--out"
    done = subprocess.run([*command, "down"], capture_output=True, text=True, check=True)
    assert f"tuner resume {Path('down').resolve()}" in done.stderr
    with server(*TRACKING_SERVER, port=port, **options) as (address, process):
        client = MlflowClient(address)
        for name, number in ("frozen", signal.SIGSTOP), ("dead", signal.SIGKILL):
            query = f"tags.tuner.kind = 'trial' and start_time > {int(1000 * time.time())}"
            with background([*command, name], stderr=subprocess.PIPE, text=True) as job:
                wait_until(lambda: lines_in(name) > 0 and client.search_runs(["1"], query))  # noqa: B023
                os.killpg(process.pid, number)
                # MLflow's client would go on trying for minutes.
                assert job.communicate(timeout=60)[1].count("MLflow cannot log") == 1
            assert job.returncode == 0
            if number == signal.SIGSTOP:
                os.killpg(process.pid, signal.SIGCONT)
    with server(*TRACKING_SERVER, port=port, **options):
        for name in "down", "frozen", "dead", "dead":
            before = Path(name, "trials.jsonl").read_bytes()
            assert cli("resume", name).exit_code == 0
            assert Path(name, "trials.jsonl").read_bytes() == before
            check_mirrored(tuner.load(name))
        assert len(client.search_runs(["1"])) == 3 * (1 + 3 + 101)


def test_a_moved_store_opens_with_its_artifacts_and_its_model(monkeypatch):
    result = run(save(frame()), tracking=True, tracking_uri="old place/mlruns", out="out")
    shutil.move("old place", "new place")
    with server(*TUNER, "ui", cwd="new place") as (address, _):
        page = urlopen(f"{address}/get-artifact?path=report.html&run_id={result.mlflow.run_id}")
        assert page.read() == Path("out/report.html").read_bytes()
    shutil.move("new place/mlruns", "mlruns")
    moved = tuner.resume("out")
    assert moved.mlflow.run_id == result.mlflow.run_id
    assert tuner.load("out").mlflow.tracking_uri == f"sqlite:///{Path.cwd()}/mlruns/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", moved.mlflow.tracking_uri)
    model = mlflow.pyfunc.load_model(moved.mlflow.model_uri)
    assert list(model.predict(frame())) == list(result.predict(frame()))


@contextmanager
def proxy_to(address, refusals):
    """A server that gives a status of its own for each route with one of these words."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = next((refusals[w] for w in refusals if w in self.path), None), b""
            if status is None:
                headers = {"Content-Type": self.headers.get("Content-Type")}
                url = address + self.path
                answer = requests.request(self.command, url, data=body, headers=headers)
                status, content = answer.status_code, answer.content
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_a_server_without_mlflow_3s_routes_gets_the_whole_job_and_prints_no_links(monkeypatch):
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    refusals = dict.fromkeys(["logged-models", "runs/outputs", "log-inputs"], 404)
    with (
        server(*TRACKING_SERVER, env=environment) as (address, _),
        proxy_to(address, refusals) as older,
    ):
        options = *QUICK_OPTIONS, "--tracking-uri", older, "--json", "--out"
        done = cli("run", save(frame()), *options, "out")
        result = tuner.load("out")
        assert json.loads(done.stdout)["verdict"] == result.verdict
        assert "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT" not in os.environ
        assert runs_of(result, "job")[0].info.status == "FINISHED"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", older)
        model = mlflow.pyfunc.load_model(result.mlflow.model_uri)
        assert list(model.predict(frame())) == list(result.predict(frame()))

        refusals["api/"] = 500  # as when its database is down, while /health is well
        assert "(it answers 500)" in cli("run", "train.csv", *options, "other").stderr
