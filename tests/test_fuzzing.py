"""Our parsers read sound input rightly, and whatever else they get, answer or raise InputError."""

import csv
import io
import json
import logging
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tuner
from tests.helpers import blobs
from tuner._common.errors import InputError
from tuner.data.fills import FILLS
from tuner.data.frames import from_arrays
from tuner.data.legend import read_legend
from tuner.data.places import AREAS, LENGTHS, measure
from tuner.data.source import TableSource, read_samples
from tuner.data.streamed import Features
from tuner.data.table import Table
from tuner.geo.features.recipe import KINDS, Recipe, written_steps
from tuner.geo.io.vectors import read_vectors
from tuner.geo.scene.dates import day_numbers, read_dates
from tuner.geo.scene.layers import Layer
from tuner.job.config.reading import DATA_KEYS, read_job
from tuner.job.config.schema import Job
from tuner.job.data import checked_data
from tuner.job.pipeline import prepare
from tuner.models.family import FAMILIES, get_family
from tuner.records.job import Entry
from tuner.result.journal import Journal, read_entries
from tuner.search.trial import Trial

fuzzed = settings(max_examples=250, suppress_health_check=list(HealthCheck))
LEGEND = "map,code,class,colour\nold,{code},forest,#{colour}\nold,0,,\nnew,1,water,steelblue\n"
JOB = """name: pit
data: {{train: a.csv, label: class, blocks: 2km}}
model: [svm, cart]
space:
  kernel: [rbf, poly]
  C: {{low: 2^-{power}, high: 1e2, log: true}}
strategies: {{grid: {{}}, ga: {{population: 4}}}}
timeout: {minutes}m
"""
MARKS = [
    *"\n\r\t ,;|\"'.-+%e0179:{}[]&*!#<>?^\\\0\ufeff\u00a0\u2212\u0663é",
    "\r\n",
    "nan",
    "1e999",
]
MARKS += ["class", "code", "2021-13-45", "!!int ", "!!set ", "!!timestamp ", "<<: ", "9" * 400]
PARAMETERS = sorted({name for family in FAMILIES for name in get_family(family).parameters})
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


def prepared(job):
    job = job.model_copy(update={"data": None})
    return prepare(job, checked_data(job, from_arrays(*blobs((6, 6)))))


def ends(space, name):
    """The parameter's values at the lowest and the highest corner of the space."""
    return [space.decode([share] * len(space.dimensions))[name] for share in (0, 1)]


def table_text(reds):
    return "lon;lat;field_id;red;nir;class\n" + "".join(
        f"9,{n};51,5;{n // 2};{red},25;1.2{n}0,5;{'ab'[n // 6]}\n" for n, red in enumerate(reds)
    )


@fuzzed
@given(st.data(), st.permutations(range(10)), st.sampled_from([None, "2km"]))
def test_tables(data, reds, blocks):
    sound = table_text(reds)
    samples = read_samples(TableSource(train=saved(sound), blocks=blocks))[0]
    assert samples.features == ["red", "nir"]
    assert samples.x.tolist() == [[red + 0.25, 1200.5 + 10 * n] for n, red in enumerate(reds)]
    assert samples.labels.tolist() == list("aaaaaabbbb")
    assert samples.group_codes().tolist() == [n // 2 for n in range(10)]
    points = read_vectors(saved(sound), "class", None).shapes
    assert [(point.x, point.y) for point in points] == [(float(f"9.{n}"), 51.5) for n in range(10)]

    content = data.draw(damaged(sound) | st.binary(max_size=40))
    with suppress(InputError):
        samples = read_samples(TableSource(train=saved(content), blocks=blocks))[0]
        assert np.isfinite(samples.x).all() and len(samples.x) == len(samples.labels) > 0
    with suppress(InputError):
        vectors = read_vectors(saved(content), "class", None)
        assert len(vectors.shapes) == len(vectors.table.lines)


# A row with a nodata value such as −999 is left out, which tests/data covers.
MEASURED = st.floats(-1e9, 1e9, allow_subnormal=False).filter(
    lambda number: np.float32(f"{number:.4f}") not in FILLS
)


@fuzzed
@given(
    st.lists(MEASURED, min_size=4, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", "."), (",", ",")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["forêt", 'the "Big" wood', "wet, rough; 50%", "NA", "two\nlines"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_saved_table_reads_back(numbers, marks, encoding, label, quoting):
    text, labels = io.StringIO(), [label, "water"] * 2
    rows = [
        [f"{x:.4f}".replace(".", marks[1]), name] for x, name in zip(numbers, labels, strict=True)
    ]
    csv.writer(text, delimiter=marks[0], quoting=quoting).writerows([["red", "class"], *rows])
    source = TableSource(train=saved(text.getvalue().encode(encoding)), features=["red"])
    samples = read_samples(source)[0]
    assert samples.x[:, 0].tolist() == [float(f"{x:.4f}") for x in numbers]
    assert samples.labels.tolist() == labels


@fuzzed
@given(st.data(), st.integers(1, 255), st.binary(min_size=3, max_size=3).map(bytes.hex))
def test_legends(data, code, colour):
    sound = LEGEND.format(code=code, colour=colour)
    legend = read_legend(saved(sound), ["old"])
    assert legend.rename([code, 0], "the map") == ["forest", ""]
    assert legend.colours == {"forest": f"#{colour}", "water": "#4682b4"}

    with suppress(InputError):
        legend = read_legend(saved(data.draw(damaged(sound))), ["old"])
        assert all(len(colour) == 7 for colour in legend.colours.values())


@fuzzed
@given(st.data(), st.integers(1, 9), st.integers(1, 99))
def test_job_files(data, power, minutes):
    sound = JOB.format(power=power, minutes=minutes)
    job = read_job(saved(sound, "job.yaml"))
    assert (job.name, job.timeout, job.data.blocks) == ("pit", 60 * minutes, "2km")
    spaces = prepared(job).plan.spaces
    assert list(spaces) == ["svm", "cart"]
    assert ends(spaces["svm"], "C") == pytest.approx([2.0**-power, 100])

    with suppress(InputError):
        assert prepared(read_job(saved(data.draw(damaged(sound)), "job.yaml"))).plan.budget > 0


@fuzzed
@given(
    st.sampled_from([*Job.model_fields, "kernel"]),
    values([*PARAMETERS, *DATA_KEYS, *FAMILIES, "low", "high", "log", "model", "example", "ga"]),
    st.integers(1, 500),
    st.integers(2, 4),
)
def test_a_jobs_keys(key, value, budget, folds):
    sound = prepared(read_job({}, budget=budget, folds=folds, strategies="random"))
    assert (sound.plan.budget, sound.splits.fold_count) == (budget, folds)

    with suppress(InputError):
        assert prepared(read_job({}, **{key: value})).plan.budget > 0


@fuzzed
@given(
    st.sampled_from([*FAMILIES]),
    st.sampled_from(PARAMETERS),
    values(["low", "high", "log"]),
    st.floats(1e-3, 1),
    st.floats(2, 1e3),
)
def test_spaces(model, name, value, low, high):
    sound = prepared(read_job({"space": {"C": {"low": low, "high": high}}, "strategies": "grid"}))
    assert ends(sound.plan.spaces["svm"], "C") == pytest.approx([low, high])

    with suppress(InputError):
        assert prepared(
            read_job({"model": model, "space": {name: value}, "strategies": "grid"})
        ).plan.spaces


@fuzzed
@given(st.sampled_from([*KINDS]), values(STEP_KEYS), st.permutations(["red", "nir"]))
def test_features(kind, options, pair):
    layers = [
        Layer(name, (n, n + 2), ("2021-01-01", "2021-06-01"))
        for n, name in enumerate(["red", "nir"])
    ]
    patches = np.random.default_rng(0).random((4, 1, 120, 120))
    sound = Recipe.settle(layers, written_steps([{"ratio": pair}]), lambda _: patches)
    bands = {"red": patches[[0, 1]], "nir": patches[[2, 3]]}
    ratios = (bands[pair[0]] / bands[pair[1]]).reshape(2, -1).T
    np.testing.assert_allclose(sound(patches), ratios, rtol=1e-6)

    with suppress(InputError):
        assert Recipe.settle(layers, written_steps([{kind: options}]), lambda _: patches).columns


@fuzzed
@given(st.data(), st.dates(date(1972, 1, 1), date(2021, 7, 15)), st.integers(1, 999))
def test_dates_and_sizes(data, day, number):
    sound = f"date\n{day}\n2021-07-16T10:20:30\n"
    first, last = day_numbers(read_dates(saved(sound)))
    assert last - first == (date(2021, 7, 16) - day).days
    assert measure(f"{number}.5 km", LENGTHS) == (1000 * number + 500, False)
    assert measure(f"{number}ha", AREAS) == (10_000 * number, False)

    dates, size = data.draw(damaged(sound)), data.draw(damaged(f"{number}.5 km"))
    with suppress(InputError):
        assert len(day_numbers(read_dates(saved(dates)))) >= 2
    for units in LENGTHS, AREAS:
        with suppress(InputError):
            assert 0 < measure(size, units)[0] < np.inf


@settings(fuzzed, max_examples=100)
@given(st.text(min_size=1, max_size=20), st.sampled_from([None, 2, "\t"]), st.booleans())
def test_a_job_in_json_as_any_program_writes_it(name, indent, escaped):
    name = name if escaped else "".join(filter(str.isprintable, name)) + "é"
    content = {"name": name, "data": {"train": "a.csv"}, "space": {"C": [1e-05, 1e22]}}
    job = read_job(saved(json.dumps(content, indent=indent, ensure_ascii=escaped), "job.json"))
    assert job.name == name
    assert ends(prepared(job).plan.spaces["svm"], "C") == [1e-05, 1e22]


def streamed(columns, size):
    """The values of columns of text, read in runs of `size` rows; or the message."""
    lines = np.arange(len(columns["a"]))

    def runs():
        for start in lines[::size]:
            run = {name: pa.array(cells[start : start + size]) for name, cells in columns.items()}
            yield Table(Path("a.csv"), run, lines[start : start + size])

    try:
        return np.vstack([x for *_, x in Features(runs, [*columns], {}, None)])
    except InputError as error:
        return str(error)


@fuzzed
@given(
    st.lists(st.none() | MEASURED, min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), (".", ","), ("\u00a0", ","), ("'", "."), ("", ",")]),
    st.sampled_from(["", "NA", "#N/A", "nan", "-"]),
    st.integers(1, 4),
)
def test_streamed_numbers_read_back_in_any_notation(numbers, marks, gap, size):
    def written(x):
        return gap if x is None else f"{x:,.4f}".translate({44: marks[0], 46: marks[1]})

    expected = [np.nan if x is None else float(f"{x:.4f}") for x in numbers]
    found = streamed({"a": list(map(written, numbers))}, size)
    np.testing.assert_array_equal(found[:, 0], expected)


CELLS = ["", "1", "-2.5", "3,25", "1,000", "1.000", "1.234,5", "1,234.5"]
CELLS += ["1 000", "5%", "1e3", "NA"]
CELLS += ["true", "inf", "-9999", "-999", "65535", "70000", "-12000", "word", "+4", "\u22121"]


@fuzzed
@given(
    st.lists(st.tuples(*[st.sampled_from(CELLS)] * 2), min_size=2, max_size=6), st.integers(1, 3)
)
def test_the_size_of_the_runs_changes_no_value_and_no_message(rows, size):
    columns = dict(zip("ab", zip(*rows, strict=True), strict=True))
    np.testing.assert_array_equal(streamed(columns, size), streamed(columns, len(rows)))


BOUNDS = st.lists(st.integers(-50, 50), min_size=2, max_size=2).map(sorted)
RANGES = st.builds(
    lambda ends, integer, log: (
        {"low": ends[0], "high": ends[1], "integer": integer} | {"log": log and ends[0] > 0}
    ),
    BOUNDS,
    st.booleans(),
    st.booleans(),
)
CHOICES = st.lists(
    st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from([0.5, "1e3", "", (1, 2), len]),
    min_size=1,
    max_size=4,
)
STRATEGIES = st.sampled_from(["grid", "random", "ga", "pso", "sweep"])


def tried(space, strategy):
    search, settings = tuner.Search(space, strategy, budget=64), []
    while len(settings) < 20 and (setting := search.ask()) is not None:
        search.tell(setting, len(settings) % 3)
        settings.append(setting)
    return settings


@fuzzed
@given(
    st.dictionaries(st.text(min_size=1, max_size=3), RANGES | CHOICES, min_size=1, max_size=3),
    STRATEGIES,
)
def test_an_objective_gets_only_what_its_space_holds(space, strategy):
    settings = tried(space, strategy)
    assert 0 < len(set(map(repr, settings))) == len(settings)
    for name, written in space.items():
        for value in (setting[name] for setting in settings):
            if isinstance(written, list):
                assert any(value == one and type(value) is type(one) for one in written)
            else:
                assert written["low"] <= value <= written["high"]
                assert isinstance(value, int) == written["integer"]


@fuzzed
@given(values(["low", "high", "log", "integer"]), st.tuples(numbers, numbers), STRATEGIES)
def test_any_space_of_an_objective_is_searched_or_refused_in_words(value, ends, strategy):
    bounds = dict(zip(("low", "high"), ends, strict=True))
    for space in value, {"x": value}, {"x": bounds}, {"x": bounds | {"integer": True}}:
        with suppress(InputError):
            assert tried(space, strategy)


@fuzzed
@given(st.lists(st.integers(1, 3), min_size=1, max_size=4), st.text(max_size=5), st.data())
def test_a_journal_that_is_torn_anywhere_keeps_its_whole_batches_and_goes_on(sizes, text, data):
    def batch(number, size):
        place = {"strategy": "ga", "name": "ga", "family": "svm", "elapsed": 1.0}
        trials = (Trial({"C": n, "note": text}, 0.5) for n in range(size))
        return [Entry.of(trial, **place, batch=number, batch_size=size) for trial in trials]

    journal, ends = Journal(path := saved("", "trials.jsonl")), {}
    for number, size in enumerate(sizes):
        journal.append(entries := batch(number, size))
        ends[path.stat().st_size] = entries
    length = data.draw(st.integers(0, max(ends)) | st.sampled_from([*ends]).map(lambda n: n - 1))
    saved(path.read_bytes()[:length], path.name)
    kept = [entry for end, entries in ends.items() if end <= length for entry in entries]
    assert read_entries(path) == kept
    Journal(path).append(batch(9, 2))
    assert read_entries(path) == kept + batch(9, 2)
