"""A Sphinx extension that completes each reference page from the code that it describes."""

import inspect
import json
import re
from functools import cached_property

import typer
from typer.main import get_command

import tuner
import tuner.testing
from tuner.cli.main import app
from tuner.data.source import TableSource
from tuner.geo.scene.source import SceneSource
from tuner.job.config.schema import Job
from tuner.search.registry import STRATEGIES, options_model

# A public name goes under the first title that has the start of its module.
SECTIONS = {
    "Jobs and results": ("job.api", "job.execution", "result", "apply.reports", "service"),
    "Scenes and maps": ("apply", "geo"),
    "Any objective": ("objective", "search.parameters"),
    "In place of scikit-learn": ("searchcv", "models.svm"),
    "Statistics": ("stats",),
    "Many fits without a job": ("job.grids", "tracking"),
    "Errors": ("_common.errors",),
    "Plug-ins": ("",),
}
KEYS = {
    "The job": Job,
    "The data of a table": TableSource,
    "The data of a scene": SceneSource,
}


def public():
    """Each public object, by the name under which a user imports it."""
    modules = tuner, tuner.testing
    return {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}


def members(kind):
    """A class's public methods and properties, without those that other libraries give it."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("tuner.")]
    names = {name: None for base in ours for name in vars(base)}
    return [
        name
        for name in names
        if (name == "__call__" or not re.match(r"_|test_|set_\w+_request|model_", name))
        and (
            inspect.isfunction(member := getattr(kind, name))
            or isinstance(member, property | cached_property)
        )
    ]


def commands():
    """Each command, with its context and its arguments' and options' help."""
    for name, command in get_command(app).commands.items():
        context = typer.Context(command, info_name=f"tuner {name}")
        yield command, context, {one: one.get_help_record(context) for one in command.params}


def _entry(term, text):
    return f"`{term}`\n: {text}\n"


def _keys(model):
    fields = sorted(model.model_fields.items(), key=lambda item: not item[1].is_required())
    for name, field in fields:
        text = field.description
        if field.is_required():
            text += " It is required."
        elif field.default not in (None, [], {}) and "default" not in text:
            text += f" The default is `{json.dumps(field.default).replace('"', '')}`."
        yield _entry(name, text)


def _autodoc(name, value):
    if not inspect.isclass(value):
        return f".. autofunction:: {name}\n"
    signature = "()" if value is tuner.Result else ""  # which no user builds
    listed = f"   :members: {', '.join(members(value))}\n" if members(value) else ""
    return f".. autoclass:: {name}{signature}\n{listed}"


def python_page():
    left = public()
    for title, starts in SECTIONS.items():
        yield f"## {title}\n\n```{{eval-rst}}"
        for start in starts:
            for name in [
                name for name in left if left[name].__module__.startswith(f"tuner.{start}")
            ]:
                yield _autodoc(name, left.pop(name))
        yield "```\n"


def command_page():
    for command, context, helps in commands():
        usage = " ".join([context.info_name, *command.collect_usage_pieces(context)])
        yield f"## {context.info_name}\n\n{command.help}\n\n```\n{usage}\n```\n"
        for term, text in helps.values():
            yield _entry(re.sub(r" <(path|str|list\[Path\])>", "", term), text)


def job_page():
    for title, model in KEYS.items():
        yield f"## {title}\n"
        yield from _keys(model)
    yield "## The options of the strategies\n"
    for name in STRATEGIES.built_in:
        yield f"### {name}\n\n{inspect.getdoc(STRATEGIES[name]).splitlines()[0]}\n"
        yield from _keys(options_model(name))


PAGES = {
    "reference/python": python_page,
    "reference/command": command_page,
    "reference/job": job_page,
}


def _complete(_sphinx, name, source):
    if name in PAGES:
        source[0] = source[0].partition("<!-- generated -->")[0] + "\n".join(PAGES[name]())


def setup(sphinx):
    sphinx.connect("source-read", _complete)
