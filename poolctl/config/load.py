"""Read a config, and say everything that is wrong with it at once."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from typing import Any

from pydantic import ValidationError

from poolctl.config.consistency import Location, Problem, inconsistencies
from poolctl.config.messages import describe, schema_problems
from poolctl.config.schema import API_VERSION, KIND, Config
from poolctl.config.values import quoted
from poolctl.config.yaml_file import read_yaml_file
from poolctl.model.errors import InputError

MAX_PROBLEMS = 50


def load_config(path: str | PathLike[str]) -> Config:
    """The config in a YAML or JSON file. Raises InputError."""
    document, line_of = read_yaml_file(path)
    return _parse(document, str(path), line_of)


def parse_config(mapping: Mapping[str, Any], source: str = "config") -> Config:
    """The config in a mapping with the file's keys. Raises InputError, whose message begins with `source`."""
    return _parse(mapping, source, lambda _: None)


def _parse(document: Any, source: str, line_of: Callable[[Location], int | None]) -> Config:
    _check_format(document, source)
    try:
        config = Config.model_validate(document, by_name=False)
    except ValidationError as error:
        problems = schema_problems(error, document)
        problems += _inconsistencies_besides(problems, document)
    else:
        problems = list(inconsistencies(config))
        if not problems:
            return config
    problems = list(dict.fromkeys(problems))
    found = sorted(((line_of(each.location), each) for each in problems[:MAX_PROBLEMS]), key=lambda pair: pair[0] or 0)
    lines = [f"{source}{f':{line}' if line else ''}: {describe(problem, document)}" for line, problem in found]
    if len(problems) > MAX_PROBLEMS:
        lines.append(f"{source}: and {len(problems) - MAX_PROBLEMS} more problems")
    raise InputError(*lines)


def _check_format(document: Any, source: str) -> None:
    """Refuse another kind of file, or a later format, without a list of its unknown keys."""
    if not isinstance(document, Mapping):
        raise InputError(f"{source}: a config is a mapping that begins with 'apiVersion: {API_VERSION}'")
    version, kind = str(document.get("apiVersion", API_VERSION)), document.get("kind", KIND)
    if re.fullmatch(r"poolctl\.io/v([2-9]|[1-9][0-9]+)\w*", version):
        raise InputError(f"{source}: apiVersion: {quoted(version)} is newer than {API_VERSION}; upgrade poolctl")
    if kind != KIND and version != API_VERSION:
        raise InputError(f"{source}: kind: this is a {quoted(kind)}, not an {KIND} of {API_VERSION}")


def _inconsistencies_besides(problems: list[Problem], document: Any) -> Iterator[Problem]:
    """What else is wrong once the faulty keys are left out, so that one run shows both kinds of mistake."""
    rest = copy.deepcopy(dict(document))
    for location, _ in problems:
        last_key = max((index for index, step in enumerate(location) if isinstance(step, str)), default=0)
        try:
            parent = rest
            for step in location[:last_key]:
                parent = parent[step]
            del parent[location[last_key]]
        except (LookupError, TypeError):
            return
    # Without its list of machine types, say, every reference to one would look wrong.
    if any(len(at) == 1 or "pricePerHour" in at or at[:-1] == ("discovery",) for at, _ in problems):
        return
    try:
        yield from inconsistencies(Config.model_validate(rest, by_name=False))
    except ValidationError:
        return
