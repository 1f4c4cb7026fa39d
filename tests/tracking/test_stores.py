"""Stores that others made, databases that are down, and the choice of an experiment."""

import logging
import socket
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config
from mlflow import MlflowClient
from mlflow.store.tracking.dbmodels.initial_models import Base
from packaging.version import Version
from sklearn.svm import SVC
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.exc import OperationalError

import tuner
from tests.helpers import blobs, check_mirrored, cli, frame, run, runs_of, save
from tuner.tracking.database import migrations, quietly
from tuner.tracking.failure import describe_failure
from tuner.tracking.location import resolve_uri

MLFLOW_2_22 = "0584bdc529eb"


def store_at(revision):
    """Built as that version of MLflow builds it, in the place where jobs log by default."""
    Path("mlruns").mkdir()
    engine, config = sqlalchemy.create_engine(resolve_uri(None)), Config()
    Base.metadata.create_all(engine)
    config.set_main_option("script_location", migrations().dir)
    config.set_main_option("sqlalchemy.url", resolve_uri(None).replace("%", "%%"))
    # An older MLflow's migrations would set up logging from a file.
    with patch("logging.config.fileConfig"), engine.begin() as config.attributes["connection"]:
        command.upgrade(config, revision)
    engine.dispose()
    return Path("mlruns/mlflow.db")


def execute(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


def contents():
    # An older MLflow makes an empty file store in the working folder whenever it saves a model.
    mlflows = {".trash", "0"} if Version(version("mlflow")) < Version("3.19") else set()
    files = (file for file in Path("mlruns").iterdir() if file.name not in mlflows)
    return {file.name: file.read_bytes() for file in files}


def experiments(uri):
    return {found.name for found in MlflowClient(uri).search_experiments()}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("", "an older MLflow"),
        ("PRAGMA journal_mode=WAL", "an older MLflow"),
        ("DROP TABLE alembic_version", "an older MLflow"),
        ("UPDATE alembic_version SET version_num = 'to come'", "a newer MLflow"),
        ("DROP TABLE runs", "another program"),
    ],
)
def test_a_store_of_another_schema_is_left_as_it_is(change, said, caplog):
    execute(store_at(MLFLOW_2_22), change)
    before = contents()
    assert run(save(frame()), tracking=True, out="out").mlflow is None
    tuner.resume("out", tracking_uri="sqlite+pysqlite:///mlruns/mlflow.db?timeout=5")
    tuner.resume("out", tracking_uri="sqlite:///file:mlruns/mlflow.db?uri=true")
    tuner.TunerSearchCV(SVC(), {"C": [1]}, tracking=True).fit(*blobs())
    notes = [text for name, _, text in caplog.record_tuples if name.startswith("tuner")]
    assert [said in note for note in notes if "MLflow" in note] == [True] * 4
    with pytest.raises(tuner.Outage, match=said):
        tuner.log_study("study", {}, {})
    refused = cli("ui")
    assert (refused.exit_code, said in refused.stderr) == (2, True)
    check_mirrored(tuner.resume("out", tracking_uri="another"))
    assert contents() == before


def test_an_older_store_that_tuner_made_is_migrated_and_keeps_its_runs():
    files = Path("mlruns/artifacts").resolve().as_uri()
    execute(
        store_at(MLFLOW_2_22),
        f"""
        INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage)
        VALUES (0, 'Default', '{files}/0', 'active'), (1, 'tuner', '{files}', 'active');
        INSERT INTO experiment_tags VALUES ('tuner.artifacts_beside', 'True', 1);
        INSERT INTO runs (run_uuid, name, user_id, status, start_time, lifecycle_stage,
        experiment_id, artifact_uri)
        VALUES ('{32 * "a"}', 'earlier', '', 'FINISHED', 1, 'active', 1, '{files}/a');
        """,
    )
    check_mirrored(result := run(save(frame()), tracking=True))
    assert result.mlflow.experiment_id == "1"
    assert MlflowClient(resolve_uri(None)).get_run(32 * "a").info.run_name == "earlier"


def test_making_a_store_leaves_the_programs_logging_alone():
    before = [*logging.getLogger().handlers]
    assert run(save(frame()), tracking=True).mlflow
    assert logging.getLogger().handlers == before


def test_stores_that_open_at_once_leave_the_programs_logging_on():
    first, second = quietly(), quietly()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert logging.getLogger().manager.disable == logging.NOTSET


def test_a_store_may_have_spaces_and_signs_in_its_path():
    check_mirrored(run(save(frame()), tracking=True, tracking_uri="my runs 100%25 é"))
    assert [path.parent.name for path in Path().rglob("mlflow.db")] == ["my runs 100%25 é"]


def test_changes_that_wait_in_an_older_stores_log_stay_there():
    with closing(sqlite3.connect(store_at(MLFLOW_2_22))) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE late (x)")
        killed = contents()
    for name, content in killed.items():
        Path("mlruns", name).write_bytes(content)
    assert run(save(frame()), tracking=True).mlflow is None
    for name in "mlflow.db", "mlflow.db-wal":
        assert contents()[name] == killed[name]


def test_anothers_store_of_todays_schema_is_used_and_keeps_its_schema():
    def schema():
        with closing(sqlite3.connect("mlruns/mlflow.db")) as connection:
            return connection.execute("SELECT * FROM sqlite_master, pragma_journal_mode").fetchall()

    store_at("head")
    before = schema()
    check_mirrored(run(save(frame()), tracking=True))
    assert schema() == before


class Waiting(DefaultDialect):
    """A driver that, as PostgreSQL's do, waits without limit for its server's greeting."""

    @classmethod
    def import_dbapi(cls):
        return sqlite3

    def connect(self, host, port, **_):
        with socket.create_connection((host, port)) as connection:
            connection.recv(1)


@pytest.mark.parametrize(("frozen", "said"), [(False, "refused"), (True, "does not answer")])
def test_a_database_that_is_down_or_frozen_is_tried_once(monkeypatch, caplog, frozen, said):
    monkeypatch.setitem(registry.impls, "postgresql.waiting", lambda: Waiting)
    monkeypatch.setattr("tuner.tracking.liveness.SECONDS_TO_CONNECT", 0.5 if frozen else 60)
    monkeypatch.setattr("mlflow.store.db.utils.time.sleep", lambda _: pytest.fail("it retries"))
    with socket.socket() as database:
        database.bind(("127.0.0.1", 0))
        if frozen:
            database.listen()
        uri = f"postgresql+waiting://127.0.0.1:{database.getsockname()[1]}/runs"
        assert run(save(frame()), tracking=True, tracking_uri=uri).mlflow is None
    assert [said in note for note in caplog.messages if "MLflow" in note] == [True]


def test_no_experiment_is_made_but_the_one_that_is_named(monkeypatch):
    first = run(save(frame()), tracking=True, experiment="mine").mlflow
    monkeypatch.setenv("MLFLOW_TRACKING_URI", first.tracking_uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", first.experiment_id)
    assert run("train.csv", tracking=True, out="out").mlflow.experiment_id == first.experiment_id
    study = MlflowClient(first.tracking_uri).get_run(tuner.log_study("study", {}, {}))
    assert study.info.experiment_id == first.experiment_id
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID")
    assert tuner.resume("out").mlflow.experiment_id == first.experiment_id
    assert experiments(first.tracking_uri) == {"Default", "mine"}


def test_a_job_is_found_again_among_over_a_thousand_experiments():
    first = run(save(frame()), tracking=True, out="out").mlflow
    execute(
        "mlruns/mlflow.db",
        "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1100) "
        "INSERT INTO experiments (name, lifecycle_stage, creation_time, last_update_time) "
        "SELECT 'later ' || i, 'active', 9000000000000, 9000000000000 FROM n",
    )
    assert "tuner" not in experiments(first.tracking_uri)
    assert tuner.resume("out").mlflow == first


def test_runs_say_what_their_accuracy_is_the_accuracy_of():
    result = run(save(frame()), tracking=True)
    (job,), searches = runs_of(result, "job"), runs_of(result, "search")
    assert f"{result.verdict} {result.estimates}" in job.data.tags["mlflow.note.content"]
    assert {one.data.tags["tuner.estimates"] for one in (job, *searches)} == {result.estimates}


def test_a_database_that_dies_is_described_in_its_drivers_words():
    error = OperationalError("SELECT 1", {}, ConnectionError("the server closed the connection"))
    error.add_detail("raised by autoflush; consider using a session.no_autoflush block")
    said = describe_failure(error, "postgresql://127.0.0.1/runs")
    assert "the server closed the connection" in said and "autoflush" not in said


def test_a_long_parameter_is_cut_to_what_any_store_takes(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRUNCATE_LONG_VALUES", "false")
    choices = ["a" * 7000, "b"]
    store = f"sqlite:///{Path.cwd()}/mlflow.db"
    tuner.optimize(lambda _: 1, {"text": choices}, strategy="grid", tracking_uri=store)
    trials = MlflowClient(store).search_runs(["1"], "tags.tuner.kind = 'trial'")
    assert {trial.data.params["text"] for trial in trials} == {"a" * 5000, "b"}
