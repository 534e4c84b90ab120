"""Kubernetes' CEL environment for device selectors, on the library of the `cel` extra.

The library has no opaque values, so a quantity or a version is passed as bytes: a letter for its type, and then its
canonical text, on which `==` gives the right answer.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from poolctl.model.devices import Attribute, Device
from poolctl.model.resources import parse_thousandths

_MOST_COST = 1_000_000  # the API server's limit, though its estimate is finer
_LONGEST_VALUE = 64  # of an attribute's text, and more than the attributes that a device may have
_LITERAL = re.compile(r""""([^"\\\n]*)"|'([^'\\\n]*)'""")
_LOOP = re.compile(r"\b(?:all|exists|exists_one|map|filter|optMap|optFlatMap)\s*\(")
_GROWTH = re.compile(r"\b(?:replace|join|format|split|quote)\s*\(")
_BINDING = re.compile(r"\bbind\s*\(\s*(\w*)")
_NUMBER = "(0|[1-9][0-9]{0,18})"
_VERSION = re.compile(rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([-.0-9A-Za-z]+))?)(?:\+[-.0-9A-Za-z]+)?")


def compiled(expression: str) -> Callable[[str, Device], bool | str] | str:
    """A test of a device, or what stands in the way of one."""
    if _cost(expression) > _MOST_COST:
        return "it could take too long to evaluate"
    try:
        program = _environment().compile(expression)
    except (RuntimeError, TypeError) as error:
        return f"poolctl cannot compile it ({_brief(error)})"
    # A domain that a device lacks is an empty map. Any short text in the expression may be meant as one.
    texts = (double or single for double, single in _LITERAL.findall(expression))
    return partial(_evaluate, program, {text for text in texts if len(text) < _LONGEST_VALUE})


def _cost(expression: str) -> int:
    """A coarse upper bound on steps and bytes. Only loops, bindings and a few functions can multiply them."""
    size, items = len(expression) + _LONGEST_VALUE, expression.count(",") + expression.count("+") + 1
    # A comment could stand between a name and its bracket.
    code = expression + " " + re.sub(r"//.*", "", expression) if "//" in expression else expression
    cost: int = size ** (1 + len(_GROWTH.findall(code))) * max(items, _LONGEST_VALUE // 2) ** len(_LOOP.findall(code))
    for name in _BINDING.findall(code):
        cost *= max(1, len(re.findall(rf"\b{name}\b", code)) - 1)
    return cost


def _evaluate(program: cel.Expression, domains: Iterable[str], driver: str, device: Device) -> bool | str:
    try:
        attributes, capacity = _by_domain(device.attributes, domains), _by_domain(device.capacity, domains)
        fields = {"driver": driver, "attributes": attributes, "capacity": capacity, "allowMultipleAllocations": False}
        result = program.eval(data={"device": fields})
    except (RuntimeError, ValueError) as error:
        return _brief(error)
    if result.type() == cel.Type.BOOL:
        return bool(result.value())
    return _brief(result.value()) if result.type() == cel.Type.ERROR else "the selector gives neither true nor false"


def _brief(error: object) -> str:
    return re.sub(r"^(?:[A-Z_]+: )+(?:<input>:)?", "", str(error).partition("\n")[0])[:200]


def _by_domain(attributes: Iterable[Attribute], domains: Iterable[str]) -> dict[str, dict[str, object]]:
    found: dict[str, dict[str, object]] = {domain: {} for domain in domains}
    for each in attributes:
        domain, _, name = each.name.partition("/")
        found.setdefault(domain, {})[name] = _READERS[each.kind](each.text)
    return found


def _quantity(text: str) -> bytes:
    return b"q%d" % (-parse_thousandths(text[1:]) if text.startswith("-") else parse_thousandths(text))


def _thousandths(value: bytes) -> int:
    if value[:1] != b"q":
        raise ValueError("the value is not a quantity")
    return int(value[1:])


def _whole(value: bytes) -> int:
    if not _is_whole(value):
        raise ValueError("the quantity is not an integer")
    return _thousandths(value) // 1000


def _is_whole(value: bytes) -> bool:
    return _thousandths(value) % 1000 == 0 and abs(_thousandths(value)) < 1000 * 2**63


def _sum(sign: int, value: bytes, other: bytes | int) -> bytes:
    return b"q%d" % (_thousandths(value) + sign * (other * 1000 if isinstance(other, int) else _thousandths(other)))


def _version(text: str) -> bytes:
    if not (match := _VERSION.fullmatch(text)):
        raise ValueError(f"{text[:60]!r} is not a semantic version")
    return b"v" + match[1].encode()


def _precedence(value: bytes) -> tuple[Any, ...]:
    """Major, minor and patch; then a release after its pre-releases, whose numbers come before their words."""
    if value[:1] != b"v" or not (match := _VERSION.fullmatch(value[1:].decode())):
        raise ValueError("the value is not a version")
    parts = [(0, int(each)) if each.isdecimal() else (1, each) for each in match[5].split(".")] if match[5] else []
    return int(match[2]), int(match[3]), int(match[4]), not parts, parts


def _compare(value: bytes, other: bytes) -> int:
    rank: Callable[[bytes], Any] = _thousandths if value[:1] == b"q" else _precedence
    return int(rank(value) > rank(other)) - int(rank(value) < rank(other))


def _parses(read: Callable[[str], bytes], text: str) -> bool:
    try:
        read(text)
    except ValueError:
        return False
    return True


_READERS: dict[str, Callable[[str], object]] = {
    "string": str,
    "int": int,
    "bool": "true".__eq__,
    "version": _version,
    "quantity": _quantity,
}


@cache
def _environment() -> cel.Env:
    text, value, number, truth = cel.Type.STRING, cel.Type.BYTES, cel.Type.INT, cel.Type.BOOL
    # A function whose first parameter is a quantity or a version is a method of it.
    functions: dict[str, tuple[Callable[..., object], cel.Type, list[list[cel.Type]]]] = {
        "quantity": (_quantity, value, [[text]]),
        "semver": (_version, value, [[text]]),
        "isQuantity": (partial(_parses, _quantity), truth, [[text]]),
        "isSemver": (partial(_parses, _version), truth, [[text]]),
        "compareTo": (_compare, number, [[value, value]]),
        "isGreaterThan": (lambda one, other: _compare(one, other) > 0, truth, [[value, value]]),
        "isLessThan": (lambda one, other: _compare(one, other) < 0, truth, [[value, value]]),
        "add": (partial(_sum, 1), value, [[value, value], [value, number]]),
        "sub": (partial(_sum, -1), value, [[value, value], [value, number]]),
        "sign": (lambda one: _compare(one, b"q0"), number, [[value]]),
        "isInteger": (_is_whole, truth, [[value]]),
        "asInteger": (_whole, number, [[value]]),
        "asApproximateFloat": (lambda one: _thousandths(one) / 1000, cel.Type.DOUBLE, [[value]]),
        "major": (lambda one: _precedence(one)[0], number, [[value]]),
        "minor": (lambda one: _precedence(one)[1], number, [[value]]),
        "patch": (lambda one: _precedence(one)[2], number, [[value]]),
    }
    declared = [
        cel.FunctionDecl(
            name,
            [cel.Overload(f"{name}_{n}", gives, takes, takes[0] == value, code) for n, takes in enumerate(signatures)],
        )
        for name, (code, gives, signatures) in functions.items()
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=declared,
    )
