"""No password or token of an address is saved, logged or shown."""

import re
import traceback
from pathlib import Path
from urllib.parse import quote_plus, unquote, urlsplit

import pytest
from mlflow import MlflowClient
from sqlalchemy import make_url

import tuner
from tests.helpers import QUICK_OPTIONS, cli, frame, free_port, run, save
from tuner._common.addresses import censored, escaped, without_passwords
from tuner.records.resume import ResumeInfo
from tuner.tracking.location import remembered_uri

PASSWORDS = [
    *(f"Xyzzy{mark}Plugh" for mark in ["", *"/@:#?&;= ", "%2F", "://", "?a=", "@b/", "@b:1/"]),
    "123/Xyzzy",
    "Xyzzy@Plugh?a=b",
    "/Xyzzy@:#?Plugh",
]
ODBC = "DRIVER={ODBC Driver 18};SERVER=db;UID=me;"


def is_clean(text):
    return "Xyzzy" not in text and "Plugh" not in text


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_password_may_hold_anything(password):
    database = f"postgresql://me:{password}@db.example:5432/runs?sslmode=require"
    assert without_passwords(database) == "postgresql://me@db.example:5432/runs?sslmode=require"
    url = make_url(escaped(database))
    assert (url.password, url.host, url.database) == (unquote(password), "db.example", "runs")
    server = f"https://me:{password}@ml.example/mlflow"
    assert without_passwords(server) == "https://ml.example/mlflow"
    assert unquote(urlsplit(escaped(server)).password) == unquote(password)
    assert without_passwords(f"me:{password}@node:8786") == "node:8786"
    misread = re.split("[/@:#?]", unquote(password))
    assert is_clean(censored(f"Failed to parse {server!r}, which is {misread}", server))


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://Xyzzy@ml.example", "https://ml.example"),
        ("https://Xyzzy:@ml.example", "https://ml.example"),
        ("https://ml.example/?access_token=Xyzzy", "https://ml.example/"),
        ("postgresql://db/runs?user=me@azure&password=Xyzzy", "postgresql://db/runs?user=me@azure"),
        ("postgresql://db/runs?password=Xyzzy@b/#&Plugh&a=1", "postgresql://db/runs?a=1"),
        ("postgresql://me@azure:Xyzzy@db/runs", "postgresql://me@azure@db/runs"),
        ("postgresql://:Xyzzy@[::1]:1/runs?sslpassword=Plugh", "postgresql://[::1]:1/runs"),
        ("mysql+pymysql://db/runs?PASSWD=Xyzzy", "mysql+pymysql://db/runs"),
        ("mssql://db:1433;user=me;password=Xyzzy", "mssql://db:1433;user=me"),
        ("wasbs://blob.example/runs?sv=1&sig=Xyzzy", "wasbs://blob.example/runs?sv=1"),
        *(
            (
                f"mssql+pyodbc:///?odbc_connect={write(ODBC + password)}",
                f"mssql+pyodbc:///?odbc_connect={quote_plus(ODBC)}",
            )
            for write in (str, quote_plus)
            for password in ("PWD=Xyzzy@b/Plugh", "Password={Xyzzy;}}Plugh};")
        ),
    ],
)
def test_tokens_parameters_and_odbc_strings(address, shown):
    assert without_passwords(address) == shown == without_passwords(shown)


@pytest.mark.parametrize(
    "address",
    [
        "sqlite:////home/me@work/a:b@c/mlflow.db?timeout=5",
        "https://hub.example:8000/user/me@work.org/proxy/5000",
        "postgresql://me@db/runs?sslkey=/keys/me.key&passfile=/me&application_name=a@b",
        "postgresql://me@/runs?host=/var/run/postgresql",
        "databricks://profile",
        "tcp://[::1]:8786",
    ],
)
def test_an_address_without_a_secret_is_left_alone(address):
    assert without_passwords(address) == escaped(address) == address


@pytest.mark.parametrize(
    "address",
    [
        "http://me:Xyzzy/Plugh@127.0.0.1:{}",
        "postgres://me:Xyzzy Plugh@127.0.0.1:{}/runs",
        "postgresql://127.0.0.1:{}/runs?password=Xyzzy",
        "unknown://me:Xyzzy#Plugh@127.0.0.1:{}",
    ],
)
def test_nothing_that_a_job_leaves_or_says_has_the_password(address):
    uri = address.format(free_port())
    done = cli("run", save(frame()), *QUICK_OPTIONS, "--tracking-uri", uri, "--out", "out")
    assert "no password is saved" in done.stderr
    said = [done.output, cli("resume", "out").output, cli("ui", "--tracking-uri", uri).output]
    assert all("127.0.0.1" in text and is_clean(text) for text in said)
    with pytest.raises(tuner.Outage) as raised:
        tuner.log_study("study", {}, {}, tracking_uri=uri)
    assert is_clean("".join(traceback.format_exception(raised.value)))
    for file in filter(Path.is_file, Path().rglob("*")):
        assert is_clean(file.read_text("latin-1")), file


def test_a_schedulers_or_services_password_is_neither_shown_nor_saved(monkeypatch):
    monkeypatch.setenv("TUNER_TOKEN", "token")
    monkeypatch.setattr("tuner.parallel.cluster.CONNECT_SECONDS", 0.1)
    place = f"127.0.0.1:{free_port()}"
    for option in "--scheduler", "--server":
        said = cli("run", save(frame()), *QUICK_OPTIONS, option, f"me:Xyzzy/Plugh@{place}").stderr
        assert place in said
        assert is_clean(said)
    ResumeInfo(runtime={"scheduler": f"tls://me:Xyzzy@{place}"}).write(Path())
    assert ResumeInfo.read(Path()).runtime == {"scheduler": f"tls://{place}"}


def test_the_password_of_an_artifact_location_is_not_shown(caplog):
    store = run(save(frame()), tracking=True).mlflow.tracking_uri
    MlflowClient(store).create_experiment("far", "unknown://me:Xyzzy/Plugh@127.0.0.1/files")
    run("train.csv", tracking=True, experiment="far")
    assert "unknown://127.0.0.1/files" in caplog.text
    assert is_clean(caplog.text)


@pytest.mark.parametrize("saved", ["postgresql://db/runs", "postgresql://me@db/runs"])
def test_a_resumed_job_takes_the_password_from_the_environment(monkeypatch, saved):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me:Xyzzy/Plugh@db/runs")
    assert remembered_uri(saved) is None
    assert remembered_uri(saved + "2") == saved + "2"
