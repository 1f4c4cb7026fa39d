"""All that the manual's references list has a description."""

import inspect
import re

import pytest

from docs.reference import generate
from tuner.job.config.reading import DATA_KEYS
from tuner.job.config.schema import Job
from tuner.search.registry import STRATEGIES, options_model

PUBLIC = generate.public()
MEMBERS = {
    f"{name}.{member}": getattr(kind, member)
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for member in generate.members(kind)
}


def is_sentence(text):
    return bool(re.match(r"\S+( \S+){2,}?\.(\s|$)", " ".join((text or "").split())))


def description(name):
    """A class needs one of its own, while a method may have that of the method it overrides."""
    return PUBLIC[name].__doc__ if name in PUBLIC else inspect.getdoc(MEMBERS[name])


def arguments(value):
    if inspect.isclass(value):
        value = vars(value).get("__init__")
    return (
        set(inspect.signature(value).parameters) - {"self"} if inspect.isroutine(value) else set()
    )


def test_every_public_name_is_described():
    assert {"tuner.tune", "tuner.testing.FamilyContract"} <= PUBLIC.keys()
    assert "tuner.Result.predict" in MEMBERS
    assert not [name for name in PUBLIC | MEMBERS if not is_sentence(description(name))]


def test_every_argument_is_described():
    missing = {}
    for name, value in (PUBLIC | MEMBERS).items():
        if not (needed := arguments(value)):
            continue
        text = description(name)
        named = {*re.findall(r"^ +(\w+): ", text, re.M), *re.findall(r"[`(](\w+)[`)]", text)}
        if "are keys of a job" in text:
            named |= {*Job.model_fields, *DATA_KEYS}
        if needed - named:
            missing[name] = needed - named
    assert not missing


def test_every_command_and_option_is_described():
    texts = {}
    for command, _, helps in generate.commands():
        texts |= {command.name: command.help}
        texts |= {f"{command.name} {option.name}": option.help for option in helps}
    assert "run budget" in texts
    assert not [name for name, text in texts.items() if not is_sentence(text)]


@pytest.mark.parametrize(
    "model", [*generate.KEYS.values(), *map(options_model, STRATEGIES.built_in)]
)
def test_every_key_of_a_job_is_described(model):
    fields = model.model_fields
    assert not [name for name, field in fields.items() if not is_sentence(field.description)]
