"""Whatever our own parsers are given, they answer or raise InputError."""

import csv
import io
import logging
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import blobs
from tuner.data.legend import read_legend
from tuner.data.places import AREAS, LENGTHS, measure
from tuner.data.samples import from_arrays
from tuner.data.source import TableSource, read_samples
from tuner.errors import InputError
from tuner.geo.dates import day_numbers, read_dates
from tuner.geo.features.recipe import KINDS, Recipe, written_steps
from tuner.geo.layers import Layer
from tuner.geo.vectors import read_vectors
from tuner.job.plan import make_plan
from tuner.job.reading import DATA_KEYS, read_job
from tuner.job.schema import Job
from tuner.models.registry import FAMILIES

fuzzed = settings(max_examples=250, suppress_health_check=list(HealthCheck))
TABLE = "lon;lat;field_id;red;nir;class\n" + "".join(
    f"9,{n};51,5;{n // 2};{n % 5},25;1.2{n}0,5;{'ab'[n // 5]}\n" for n in range(10)
)
LEGEND = "map,code,class,colour\nold,1,forest,#1b6e2d\nold,2,,\nnew,1,water,steelblue\n"
JOB = """name: pit
data: {train: a.csv, label: class, blocks: 2km}
model: [svm, cart]
space:
  kernel: [rbf, poly]
  C: {low: 2^-3, high: 1e2, log: true}
strategies: {grid: {}, ga: {population: 4}}
timeout: 10m
"""
MARKS = [
    *"\n\r\t ,;|\"'.-+%e0179:{}[]&*!#<>?^\\\0\ufeff\u00a0\u2212\u0663é",
    "\r\n",
    "nan",
    "1e999",
]
MARKS += ["class", "code", "2021-13-45", "!!int ", "!!set ", "!!timestamp ", "<<: ", "9" * 400]
PARAMETERS = sorted({name for family in FAMILIES.values() for name in family.parameters})
STEP_KEYS = sorted({key for step in KINDS.values() for key in step.model_fields})
WORDS = [
    *FAMILIES,
    "rbf",
    "poly",
    "grid",
    "ga",
    "sweep",
    "loo",
    "sqrt",
    "none",
    "2^-3",
    "2km",
    "red",
    "",
]

numbers = st.sampled_from([0, 1, 2, 3, -1, 0.5, 1e-320, 1e308, 10**400, float("nan"), float("inf")])
atoms = st.none() | st.booleans() | numbers | st.sampled_from(WORDS) | st.sampled_from(MARKS)


def values(keys):
    def nested(inner):
        mappings = st.dictionaries(
            st.sampled_from(keys) | st.sampled_from([1, None]), inner, max_size=3
        )
        return st.lists(inner, max_size=3) | mappings

    return st.recursive(atoms, nested, max_leaves=5)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        gone = draw(st.sampled_from([0, 0, 1, 3, 25]))
        text = text[:start] + draw(st.sampled_from(["", *MARKS])) + text[start + gone :]
    return text


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR)


def saved(content, name="file.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def plan(job):
    return make_plan(job.model_copy(update={"data": None}), from_arrays(*blobs((6, 6))), None)


@fuzzed
@given(damaged(TABLE) | st.binary(max_size=40), st.sampled_from([None, "2km"]))
def test_tables(content, blocks):
    with suppress(InputError):
        samples = read_samples(TableSource(train=saved(content), blocks=blocks))[0]
        assert np.isfinite(samples.x).all() and len(samples.x) == len(samples.labels) > 0
    with suppress(InputError):
        vectors = read_vectors(saved(content), "class", None, None)
        assert len(vectors.shapes) == len(vectors.table.lines)


@fuzzed
@given(
    st.lists(st.floats(-1e9, 1e9, allow_subnormal=False), min_size=4, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", "."), (",", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["forêt", 'the "Big" wood', "wet, rough; 50%", "NA", "two\nlines"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_saved_table_reads_back(numbers, marks, encoding, label, quoting):
    text, labels = io.StringIO(), [label, "water"] * 2
    rows = [
        [f"{x:.4f}".replace(".", marks[1]), own] for x, own in zip(numbers, labels, strict=True)
    ]
    csv.writer(text, delimiter=marks[0], quoting=quoting).writerows([["red", "class"], *rows])
    source = TableSource(train=saved(text.getvalue().encode(encoding)), features=["red"])
    samples = read_samples(source)[0]
    assert samples.x[:, 0].tolist() == [float(f"{x:.4f}") for x in numbers]
    assert samples.labels.tolist() == labels


@fuzzed
@given(damaged(LEGEND))
def test_legends(content):
    with suppress(InputError):
        legend = read_legend(saved(content), ["old"])
        assert all(len(colour) == 7 for colour in legend.colours.values())


@fuzzed
@given(damaged(JOB))
def test_job_files(content):
    with suppress(InputError):
        assert plan(read_job(saved(content, "job.yaml"))).budget > 0


@fuzzed
@given(
    st.sampled_from([*Job.model_fields, "kernel"]),
    values([*PARAMETERS, *DATA_KEYS, *FAMILIES, "low", "high", "log", "model", "example", "ga"]),
)
def test_a_jobs_keys(key, value):
    with suppress(InputError):
        assert plan(read_job({}, **{key: value})).budget > 0


@fuzzed
@given(st.sampled_from([*FAMILIES]), st.sampled_from(PARAMETERS), values(["low", "high", "log"]))
def test_spaces(model, name, value):
    with suppress(InputError):
        assert plan(read_job({"model": model, "space": {name: value}, "strategies": "grid"})).spaces


@fuzzed
@given(st.sampled_from([*KINDS]), values(STEP_KEYS))
def test_features(kind, options):
    layers = [
        Layer(name, (n, n + 2), ("2021-01-01", "2021-06-01"))
        for n, name in enumerate(["red", "nir"])
    ]
    with suppress(InputError):
        patches = np.random.default_rng(0).random((4, 1, 120, 120))
        assert Recipe.settle(layers, written_steps([{kind: options}]), lambda _: patches).columns


@fuzzed
@given(damaged("date\n2021-06-30\n2021-07-16T10:20:30\n"), damaged("0.5 km"))
def test_dates_and_sizes(dates, size):
    with suppress(InputError):
        assert len(day_numbers(read_dates(saved(dates)))) >= 2
    for units in LENGTHS, AREAS:
        with suppress(InputError):
            assert 0 < measure(size, units)[0] < np.inf
