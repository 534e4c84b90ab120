"""What programs may rely on, as plain data. It runs on a release's code too, to record that release's."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import msgspec
import typer

import poolctl
from poolctl.actuator.journal import Action
from poolctl.cli.app import app
from poolctl.config.schema import Config

ROOT = Path(poolctl.__file__).parents[1]
MODULES = ("poolctl", "poolctl.testing", "poolctl.traits", "poolctl.resource_names", "poolctl.providers.base")
# Plug-ins build these by position.
RECORDS = ("GroupStatus", "Machine", "MachineTemplate")


def page(name):
    return (ROOT / "docs" / name).read_text()


def module(name):
    parent, _, child = name.rpartition(".")
    return getattr(poolctl, child) if parent == "poolctl" and child in poolctl.__all__ else import_module(name)


def _is_documented(name, module_name):
    manual = page("python.md") + page("predicates.md") + page("providers.md")
    # The manual gives that module's docstrings as the contract of providers.
    return module_name == "poolctl.providers.base" or re.search(rf"[`.]{name}\b|import .*\b{name}\b", manual)


def _parameters(function):
    """Each as its name, its kind and its default."""
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def _fields(record):
    if dataclasses.is_dataclass(record):
        fields = [(each.name, each.default is dataclasses.MISSING) for each in dataclasses.fields(record)]
    else:
        fields = [(each.name, each.required) for each in msgspec.structs.fields(record)]
    return [[name, "POSITIONAL_OR_KEYWORD", None if required else "..."] for name, required in fields]


def python_names():
    """The parameters of each function and method, and None for any other name."""
    found = {f"poolctl.model.groups.{name}": _fields(getattr(module("poolctl.model.groups"), name)) for name in RECORDS}
    for module_name in MODULES:
        home = module(module_name)
        for name in getattr(home, "__all__", None) or vars(home):
            value = getattr(home, name)
            origin = getattr(value, "__module__", "")
            ours = hasattr(home, "__all__") or origin == home.__name__ or (name.isupper() and type(value) is float)
            if ours and not name.startswith("_") and _is_documented(name, module_name):
                found.update(_described(f"{module_name}.{name}", value, module_name))
    return found


def _described(path, value, module_name):
    if inspect.isfunction(value):
        yield path, _parameters(value)
    else:
        yield path, _fields(value) if dataclasses.is_dataclass(value) else None
    for name in dir(value) if inspect.isclass(value) else ():
        owner = next(each for each in value.__mro__ if name in vars(each))
        if owner.__module__.startswith("poolctl") and not name.startswith("_") and _is_documented(name, module_name):
            member = getattr(value, name)
            is_function = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}", _parameters(member) if is_function else None


def flags(command=None, path="poolctl"):
    command = command or typer.main.get_command(app)
    found = [path, *(f"{path} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))]
    for name, each in getattr(command, "commands", {}).items():
        found += flags(each, f"{path} {name}")
    return found


def schema_keys(model, mode):
    """The path of every key, such as pools.nodeGroups.minSize."""
    schema = model.model_json_schema(mode=mode)

    def below(part, path):
        if "$ref" in part:
            yield from below(schema["$defs"][part["$ref"].rpartition("/")[2]], path)
        for each in (*part.get("anyOf", ()), *filter(None, [part.get("items")])):
            yield from below(each, path)
        for key, each in part.get("properties", {}).items():
            yield f"{path}{key}"
            yield from below(each, f"{path}{key}.")

    return sorted(set(below(schema, "")))


def reason_words():
    """Those that the manual lists and the code can give."""
    rows = re.findall(r"^\|.*", page("reasons.md") + page("predicates.md"), re.MULTILINE)
    listed = set(re.findall(r"`([A-Z][a-z]\w+)`", " ".join(rows)))
    source = "".join(path.read_text() for path in (ROOT / "poolctl").rglob("*.py"))
    return sorted(listed & set(re.findall(r'(?:"|^class )([A-Z]\w+)["(:]', source, re.MULTILINE)))


def series(exposition):
    """Each of poolctl's metrics in a scrape, with the names of its labels."""
    samples = re.findall(r"^(poolctl_\w+)(?:\{(.*)\})? ", exposition, re.MULTILINE)
    return sorted({" ".join([name, *re.findall(r'(\w+)="', labels)]) for name, labels in samples})


def words():
    return {
        "flags": flags(),
        "configKeys": schema_keys(Config, "validation"),
        "planKeys": schema_keys(poolctl.Plan, "serialization"),
        "reasons": reason_words(),
        "actions": [each.value for each in Action],
        "predicates": list(poolctl.Registry.default().names),
        "alerts": re.findall(r"alert: (\w+)", (ROOT / "deploy/helm/poolctl/alerts.yaml").read_text()),
    }
