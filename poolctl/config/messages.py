"""Turn pydantic's errors into sentences that name the object and the field."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from poolctl.config import reservations, schema
from poolctl.config.consistency import Location, Problem
from poolctl.config.discovery import SECTIONS as DISCOVERY_SECTIONS
from poolctl.config.providers import GrpcTls, section_for
from poolctl.config.values import Section, TaintSection, TolerationSection, near_match, quoted

# The section under each key that holds one, or a list of them.
_SECTIONS: dict[str, type[Section]] = {
    "settings": schema.Settings,
    "trough": schema.Trough,
    "predicates": schema.Predicates,
    "enable": schema.EnabledPredicate,
    "limits": schema.Limits,
    "machineTypes": schema.MachineType,
    "pools": schema.Pool,
    "headroom": schema.Headroom,
    "schedules": schema.Schedule,
    "nodeGroups": schema.NodeGroup,
    "capacityGroups": schema.CapacityGroup,
    "teamReservations": reservations.TeamReservations,
    "podSelector": reservations.PodSelector,
    "matchExpressions": reservations.LabelRequirement,
    "taints": TaintSection,
    "tolerations": TolerationSection,
    "tls": GrpcTls,
}
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a plain number, like 0.384",
    "finite": "a plain number, like 0.384",
    "string": "text",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}
_MAX_HINTS = 200


def schema_problems(error: ValidationError, document: Any, root: type[Section] = schema.Config) -> list[Problem]:
    errors = [each for each in error.errors(include_url=False) if each["type"] != "default_factory_not_called"]
    return [
        Problem(
            tuple(step for step in each["loc"] if step != "[key]"), _message(each, document, root, count < _MAX_HINTS)
        )
        for count, each in enumerate(errors)
    ]


def _message(error: ErrorDetails, document: Any, root: type[Section], hints: bool) -> str:
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
    match kind:
        case "extra_forbidden":
            return "unknown key" + (_key_hint(error["loc"], document, root) if hints else "")
        case "missing":
            return "is required"
        case "value_error":
            return str(context["error"])
        case "literal_error":
            choices = filter(None, re.findall(r"'([^']*)'", context["expected"]))
            return f"unknown value {quoted(given)}{near_match(str(given), choices)}"
        case "greater_than_equal":
            return f"must be at least {context['ge']:.0f}, not {quoted(given)}"
        case "less_than_equal":
            return f"must be at most {context['le']:.0f}, not {quoted(given)}"
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        found = "a mapping" if isinstance(given, Mapping) else "a list" if isinstance(given, list) else quoted(given)
        return f"must be {expected}, not {'empty' if given is None else found}"
    return error["msg"]


def _key_hint(location: Location, document: Any, root: type[Section]) -> str:
    *parents, key = location
    holder = next((step for step in reversed(parents) if isinstance(step, str)), "")
    section: type[Section] = _SECTIONS.get(holder, root)
    if holder == "schedules" and parents[0] != "pools":
        section = reservations.ScheduledCount
    if holder in ("provider", "discovery"):
        for step in parents:
            document = document[step]
        section = section_for(document) if holder == "provider" else DISCOVERY_SECTIONS[str(document["type"])]
    if key not in _keys(section) and (homes := [name for name, each in _SECTIONS.items() if key in _keys(each)]):
        if "did you mean" not in (hint := near_match(str(key), _keys(section))):
            return f"; it belongs under {' or '.join(homes)}"
        return f"{hint} ({key} belongs under {' or '.join(homes)})"
    return near_match(str(key), _keys(section))


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def describe(problem: Problem, document: Any) -> str:
    """Such as `pools[main].nodeGroups[m6i-a].maxSize: must be a whole number`."""
    path = ""
    for step in problem.location:
        if isinstance(step, int) and isinstance(document, Sequence) and not isinstance(document, str):
            document = document[step]
            name = document.get("name") if isinstance(document, Mapping) else None
            path += f"[{_short(name) if isinstance(name, str) and name else step}]"
        elif isinstance(document, Mapping):
            document = document.get(step)
            path += f".{_short(str(step))}"
    return f"{path.lstrip('.')}: {problem.message}"


def _short(text: str) -> str:
    return text if text.isprintable() and len(text) <= 70 else quoted(text)
