import json
import os
import re
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import rasterio.shutil
import requests
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tuner
from tests import scenes
from tests.helpers import TUNER, cli, frame, save, server
from tests.scenes import bands, raster, squares, vectors
from tests.service.running import JOB, TOKEN, service
from tuner._common.errors import InputError
from tuner.geo.scene.source import SceneSource
from tuner.job.config.schema import Job
from tuner.service.confinement import admit
from tuner.service.settings import Settings


def test_every_route_but_health_and_docs_refuses_a_missing_or_wrong_token(api, monkeypatch):
    paths = requests.get(f"{api.address}/openapi.json").json()["paths"]
    assert requests.get(f"{api.address}/docs").ok
    assert requests.get(f"{api.address}/health").ok
    routes = [(method, path) for path in paths.keys() - {"/health"} for method in paths[path]]
    assert len(routes) == 26
    for method, path in *routes, ("get", "/nowhere"), ("get", "/health/%2e%2e/jobs"):
        for given_as in None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}é":
            url = api.address + re.sub("{.*?}", "x", path)
            answer = requests.request(method, url, data="{", headers={"Authorization": given_as})
            assert answer.status_code == 401
    monkeypatch.setenv("TUNER_TOKEN", "wrong")
    done = cli("run", save(frame()), "--server", api.address)
    assert (done.exit_code, "refuses the token" in done.stderr) == (2, True)


@pytest.mark.parametrize("model", ["this.Zen", "svm,this:Zen", {"this.Zen": {"a": 1}}])
def test_no_import_path_is_run(api, model):
    answer = api("POST", "/jobs", json=JOB | {"data": api.table(), "model": model})
    assert answer.status_code == 422 and "the service imports no this.Zen" in answer.text


def test_a_first_start_makes_a_private_token_and_listens_on_loopback_alone(monkeypatch):
    monkeypatch.delenv("TUNER_TOKEN")
    with server(*TUNER, "serve", "--root", "root") as (address, process):
        token = Path("root/token").read_text().strip()
        assert (len(token), stat.S_IMODE(Path("root/token").stat().st_mode)) == (43, 0o600)
        assert requests.get(f"{address}/jobs", headers={"Authorization": f"Bearer {token}"}).ok
        listening = [
            c for c in psutil.Process(process.pid).net_connections() if c.status == "LISTEN"
        ]
        assert [c.laddr.ip for c in listening] == ["127.0.0.1"]
        assert "Another service is using" in cli("serve", "--root", "root").stderr


@pytest.fixture
def outside(api):
    """A table and a scene beyond the root, and things under it that point at them."""
    table, scene = Path(save(frame())).resolve(), Path(raster("scene.tif", bands())).resolve()
    folder = api.root / Path.cwd().name
    folder.mkdir()
    (folder / "link.csv").symlink_to(table)
    (folder / "folder").symlink_to(Path.cwd())
    rasterio.shutil.copy(scene, folder / "virtual.tif", driver="VRT")
    for name in "plain", "masked", "described":
        raster(folder / f"{name}.tif", bands())
    rasterio.shutil.copy(scene, folder / "masked.tif.msk", driver="VRT")
    (folder / "described.tif.aux.xml").symlink_to(table)
    vectors(folder / "labels.geojson", squares())
    return folder.name


def test_no_path_leads_outside_the_root(api, outside):
    table, labels = Path("train.csv").resolve(), f"{outside}/labels.geojson"
    leaving = [str(table), os.path.relpath(table, api.root), "~/train.csv", f"{table.parent}/*.csv"]
    leaving += [f"{outside}/link.csv", f"{outside}/link.csv#x", f"{outside}/folder/train.csv"]
    leaving += [f"{api.address}/health", f"file://{table}", f"/vsigzip/{table}"]
    for path in leaving:
        for data in (
            path,
            {"train": path},
            api.table() | {"broad": path},
            {"image": [path], "labels": labels},
        ):
            answer = api("POST", "/jobs", json={"data": data})
            assert (answer.status_code, "leads outside" in answer.text) == (422, True), data
        for data in api.table(), api.table()["train"]:
            assert "leads outside" in api("POST", "/jobs", json={"data": data, "test": path}).text
    for image, words in {
        "*/scene.tif": "leads outside",
        "described.tif": "leads outside",
        "virtual.tif": "is a VRT",
        "masked.tif": "is a VRT",
        "absent.tif": "has no file",
    }.items():
        data = {"image": f"{outside}/{image}", "labels": labels}
        assert words in api("POST", "/jobs", json={"data": data}).text
    data = {"image": f"{outside}/plain.tif", "labels": labels}
    assert "only a code" in api("POST", "/jobs", json={"data": data | {"crs": str(table)}}).text
    assert api.outcome(api.submit(data=data, tracking=False))["state"] == "finished"


def test_no_file_leads_outside_by_its_content(api, outside):
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Recorder) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        linked = json.loads(Path(vectors("far.geojson", squares())).read_text())
        link = {"href": f"http://127.0.0.1:{mock.server_port}/crs", "type": "proj4"}
        linked["crs"] = {"type": "link", "properties": link}
        source = f"<SrcDataSource>{Path('far.geojson').resolve()}</SrcDataSource>"
        layer = f"<OGRVRTLayer name='far'>{source}</OGRVRTLayer>"
        for name, content in (
            ("a.geojson", json.dumps(linked)),
            ("a.gpkg", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"),
        ):
            Path(name).write_text(content)
            pixels = []
            with suppress(InputError):
                pixels = tuner.extract(scenes.job(labels=name))
            assert asked or len(pixels), "without the service, each is followed"
            asked.clear()
            path = api("PUT", f"/files/{outside}/{name}", data=content).json()["path"]
            status = api.outcome(api.submit(data={"image": f"{outside}/plain.tif", "labels": path}))
            assert (status["state"], status["wrong_input"], asked) == ("failed", True, [])
        mock.shutdown()
    content = (api.root / outside / "virtual.tif").read_bytes()
    assert "is a VRT" in api("PUT", "/files/a/scene.tif.msk", data=content).text


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"out": "elsewhere"}, "out is the service's own"),
        ({"tracking_uri": "sqlite:///other.db"}, "tracking_uri is the service's own"),
        ({"scheduler": "cluster"}, "scheduler is the service's own"),
        ({"strategies": ["json:loads"]}, "Unknown strategy"),
        (
            {"budget": 3000, "strategies": "ga,pso"},
            "6,000 trials, over the service's limit of 5,000",
        ),
        ({"budgit": 3}, "Did you mean 'budget'"),
    ],
    ids=str,
)
def test_a_job_cannot_choose_places_or_code_or_exceed_the_limits(api, more, words):
    answer = api("POST", "/jobs", json={"data": api.table()} | more)
    assert (answer.status_code, words in answer.json()["detail"]) == (422, True)


def test_uploads_are_bounded_stay_in_their_folder_and_never_change(api):
    large = b"0" * 2_000_001
    assert api("PUT", "/files/a/large", data=large).status_code == 413
    assert api("PUT", "/files/a/large", data=iter([large])).status_code == 413
    assert api("POST", "/jobs", json={"name": "n" * 10**6}).status_code == 413
    assert api("GET", "/files/a/large").status_code == 404
    for path in "%2e%2e/token", "a/..%2f..%2ftoken", "a/x%00", "a/x!y":
        assert api("PUT", f"/files/{path}", data="mine").status_code in (404, 422)
    assert not (api.root / "token").exists()
    codes = [api("PUT", "/files/a/t.csv", data=text).status_code for text in ("a", "a", "b")]
    assert (codes, (api.root / "uploads/a/t.csv").read_text()) == ([200, 200, 409], "a")


def test_a_form_is_not_stored_as_if_it_were_the_file(api):
    answer = api("PUT", "/files/form/a.csv", files={"file": ("a.csv", "red,class\n1,a\n")})
    assert (answer.status_code, "Send the file itself" in answer.text) == (422, True)
    assert api("GET", "/files/form/a.csv").status_code == 404


def test_a_full_queue_refuses_and_a_repeated_request_is_one_job(api):
    job = JOB | {"data": api.table((300, 300, 300)), "budget": 5000, "tracking": False}
    answers = [
        api("POST", "/jobs", json=job, headers={"Idempotency-Key": f"{n}"}) for n in range(45)
    ]
    taken = [answer.json()["id"] for answer in answers if answer.ok]
    assert (len(taken) >= 40, answers[-1].status_code) == (True, 429)
    assert api("POST", "/jobs", json=job, headers={"Idempotency-Key": "3"}).json()["id"] == taken[3]
    assert {api("POST", f"/jobs/{own}/cancel").json()["state"] for own in taken[:0:-1]} == {
        "cancelled"
    }
    api("POST", f"/jobs/{taken[0]}/cancel")


def test_schemathesis_finds_no_server_error():
    with service(Path("root").resolve()) as api:
        api.outcome(api.submit(data=api.table(), tracking=False))
        command = [str(Path(sys.executable).with_name("st")), "run", f"{api.address}/openapi.json"]
        command += ["-H", f"Authorization: Bearer {TOKEN}", "--checks", "not_a_server_error"]
        command += ["--max-examples", "25", "--seed", "0", "--generation-database", "none"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert "Tested: 27" in done.stdout


WORDS = [*Job.model_fields, *SceneSource.model_fields, "train", "example", "statlog_landsat"]
WORDS += ["low", "high", "kernel", "C", "svm", "ga", "population", "ndvi", "glcm", "pca", "t.csv"]
TEXTS = st.sampled_from(WORDS) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=1000, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(WORDS), VALUES, st.sampled_from(["job", "train", "image"]))
def test_any_value_of_any_key_is_admitted_or_refused_in_words(tmp_path, key, value, where):
    Path("t.csv").touch()
    content = (
        {"data": "t.csv", key: value} if where == "job" else {"data": {where: "t.csv", key: value}}
    )
    try:
        assert admit(content, Settings(tmp_path, 1, 1, 10**6, "", 1, 10**6, 1), tmp_path).data
    except InputError as error:
        assert str(error)


@pytest.mark.parametrize("data", ["a.csv", {"train": "a.csv", "label": "other"}])
def test_a_key_beside_the_data_has_its_paths_from_the_users_folder(tmp_path, data):
    (home := tmp_path / "home").mkdir()
    for file in home / "a.csv", home / "b.csv", tmp_path / "b.csv", tmp_path / "c.csv":
        file.touch()
    limits = Settings(tmp_path, 1, 1, 10**6, "", 1, 10**6, 1)
    source = admit({"data": data, "test": "b.csv", "label": "kind"}, limits, home).data
    assert (source.train, source.test, source.label) == (home / "a.csv", home / "b.csv", "kind")
    with pytest.raises(InputError, match=r"has no file c\.csv"):
        admit({"data": data, "test": "c.csv"}, limits, home)
