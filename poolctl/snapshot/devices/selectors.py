"""Which devices a CEL selector picks.

Drivers' own classes only compare the driver and attributes with constants, so those are read here, on any install.
Every other expression goes to the library of the `cel` extra.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from typing import NamedTuple

from poolctl.model.devices import Attribute, Device, DeviceSet

# True or false, or else why it could not be evaluated.
Test = Callable[[str, Device], bool | str]

_MOST_CHARACTERS = 10 * 1024  # the API server's limit
_TEXT = r"""(?:"[^"\\\n\r]*"|'[^'\\\n\r]*')"""
_COMPARISON = re.compile(
    rf"""\s*device\.(?:driver|attributes\[(?P<domain>{_TEXT})\](?:\.(?P<field>[A-Za-z_]\w*)|\[(?P<key>{_TEXT})\]))
    \s*(?P<operator>[=!]=)\s*(?P<constant>{_TEXT}|true|false|0|-?[1-9][0-9]{{0,17}})\s*""",
    re.VERBOSE | re.ASCII,
)


class Unsupported(Exception):
    """A claim uses something that poolctl does not model, or cannot evaluate for the `cause` given."""

    def __init__(self, what: str, cause: str = "") -> None:
        super().__init__(what, cause)


class Picked(NamedTuple):
    mask: int  # a bit for each device, in order
    failure: str = ""  # the first error; a device that gave one is not picked


class _Comparison(NamedTuple):
    constant: Attribute  # with no name, it is compared with the driver
    equal: bool

    def __call__(self, driver: str, device: Device) -> bool | str:
        name = self.constant.name
        found = device.attribute(name) if name else Attribute("", "string", driver)
        return f"it has no attribute {name}" if found is None else (found == self.constant) == self.equal


def _comparison(text: str) -> _Comparison | None:
    if not (match := _COMPARISON.fullmatch(text)):
        return None
    name = f"{match['domain'][1:-1]}/{match['field'] or match['key'][1:-1]}" if match["domain"] else ""
    constant, equal = match["constant"], match["operator"] == "=="
    if constant[0] in "\"'":
        return _Comparison(Attribute(name, "string", constant[1:-1]), equal)
    return _Comparison(Attribute(name, "bool" if constant.isalpha() else "int", constant), equal)


def _plain(expression: str) -> Test | None:
    parts = [each for each in map(_comparison, expression.split("&&")) if each]
    if len(parts) <= expression.count("&&"):
        return None

    def test(driver: str, device: Device) -> bool | str:
        # In CEL a false operand outweighs an error, on either side of it.
        answers = [each(driver, device) for each in parts]
        return False not in answers and next((each for each in answers if isinstance(each, str)), True)

    return test


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Test | str:
    if len(expression) > _MOST_CHARACTERS:
        return f"it has more than {_MOST_CHARACTERS:,} characters"
    if test := _plain(expression):
        return test
    if not find_spec("cel_expr_python"):
        return "the extra that evaluates it is missing; pip install 'poolctl[cel]'"
    from poolctl.snapshot.devices.cel import compiled

    return compiled(expression)


def _test(expression: str) -> Test:
    if isinstance(test := _compiled(expression), str):
        raise Unsupported("a CEL device selector", test)
    return test


def check_supported(expression: str) -> None:
    _test(expression)


def driver_selector(expression: str) -> str | None:
    """A selector for every device of the driver that the expression insists on, if it plainly does."""
    first = None if "||" in expression or "?" in expression else _comparison(expression.partition("&&")[0])
    named = first.constant.text if first and first.equal and not first.constant.name else '"'
    return None if '"' in named else selector_of_driver(named)


def selector_of_driver(driver: str) -> str:
    return f'device.driver == "{driver}"'


# Slices seldom change, so answers outlive a cycle. This is room for 5,000 slices and a dozen kinds of request.
@lru_cache(maxsize=2**16)
def picked(selectors: tuple[str, ...], content: DeviceSet) -> Picked:
    """As in the scheduler, a selector sees only the devices that those before it picked."""
    tests, mask, failure = list(map(_test, selectors)), 0, ""
    for index, device in enumerate(content.devices):
        answers = (each(content.driver, device) for each in tests)
        answer = next((each for each in answers if each is not True), True)
        if isinstance(answer, str):
            failure = failure or f"{device.name}: {answer}"
        elif answer:
            mask |= 1 << index
    return Picked(mask, failure)
