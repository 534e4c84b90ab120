"""A predicate's `args` in the config are the keyword parameters of its factory, written in camelCase."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError, create_model
from pydantic.alias_generators import to_camel

from poolctl.config.consistency import Problem
from poolctl.config.messages import describe, schema_problems
from poolctl.config.values import Section, near_match, quoted
from poolctl.model.errors import InputError


def parameters_of(factory: Callable[..., object]) -> dict[str, Any]:
    """The type and default of each, as pydantic takes them."""
    return {
        each.name: (
            Any if each.annotation is each.empty else each.annotation,
            ... if each.default is each.empty else each.default,
        )
        for each in inspect.signature(factory, eval_str=True).parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def checked_arguments(parameters: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Raises InputError, with a line for each mistake."""
    if not given and all(default is not ... for _, default in parameters.values()):
        return {}
    known = [to_camel(name) for name in parameters]
    if unknown := [key for key in given if key not in known]:
        raise InputError(*(f"args: unknown key {quoted(key)}{near_match(key, known)}" for key in unknown))
    try:
        return dict(create_model("Arguments", __base__=Section, **parameters).model_validate(given))
    except ValidationError as error:
        problems = (Problem(("args", *where), message) for where, message in schema_problems(error, given))
        raise InputError(*(describe(each, {"args": given}) for each in problems)) from None
