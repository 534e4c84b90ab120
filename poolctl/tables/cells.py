"""Numbers, amounts and durations as people type them. What has two readings is refused with a ValueError."""

import re
from decimal import Decimal

from poolctl.config.values import quoted
from poolctl.model.resources import CPU, MEMORY, parse_amount
from poolctl.model.times import parse_duration

_PLAIN = re.compile(r"[+-]?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(?:\2[0-9]{3}){0,5})(?:(?!\2)[.,]([0-9]{1,20}))?")
_TWO_READINGS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WITH_UNIT = re.compile(r"(.{0,60}?[0-9.])\s*([A-Za-z]{0,10})")
_CLOCK = re.compile(r"([0-9]{1,5}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,9})?)")
_TIME_WORDS = re.compile(r"(?<![a-z])(d)ays?|(h)(?:ou)?rs?|(m)in(?:ute)?s?|(s)ec(?:ond)?s?")
_SECONDS = {"": 1.0, "s": 1.0, "m": 60.0, "h": 3600.0, "ms": 0.001}
_CPU_UNITS = {"m": "m", "core": "", "cores": "", "cpu": "", "vcpu": ""}
_MEMORY_UNITS = {
    prefix.lower() + spelling: prefix + binary
    for prefix in "kMGT"
    for spelling, binary in (("", ""), ("b", ""), ("i", "i"), ("ib", "i"))
} | {"ki": "Ki", "kib": "Ki"}
_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")


class Cells:
    def __init__(self, separator: str) -> None:
        # Spreadsheets separate by semicolons where the comma is the decimal mark and the point groups thousands.
        self._point_may_group = separator == ";"

    def number(self, text: str, *, whole: bool = False) -> Decimal | None:
        """None if it is no number at all. `whole` says that a fraction would be unusual."""
        if (match := _TWO_READINGS.fullmatch(text)) and (match[1] == "," or whole or self._point_may_group):
            fraction, thousands = f"{Decimal(text.replace(',', '.')).normalize():f}", text.replace(match[1], "")
            raise ValueError(f"{text!r} could be {fraction} or {thousands}; save numbers without thousands separators")
        if _PLAIN.fullmatch(plain := text.replace(",", ".").replace("\u2212", "-")):
            return Decimal(plain)
        if match := _GROUPED.fullmatch(text):
            return Decimal(f"{match[1].replace(match[2], '')}.{match[3] or 0}")
        return None

    def integer(self, text: str, least: int, most: int) -> int:
        number = self.number(text, whole=True)
        if number is None or not least <= number <= most or number != int(number):
            raise ValueError(f"{quoted(text)} is not a whole number from {least:,} to {most:,}")
        return int(number)

    def cpu(self, text: str, unit: str) -> int:
        return self._amount(CPU, text, unit, _CPU_UNITS, "2 or 500m")

    def memory(self, text: str, unit: str) -> int:
        amount = self._amount(MEMORY, text, unit, _MEMORY_UNITS, "4Gi or 512Mi")
        if text.endswith("m"):
            raise ValueError(f"{quoted(text)} is in thousandths of a byte; write Mi or M")
        if 0 < amount < 2**20:
            raise ValueError(f"{quoted(text)} is less than 1Mi; write a unit, like 4Gi, or name the column memory_mib")
        return amount

    def seconds(self, text: str, unit: str) -> float | None:
        """None if it is no length of time."""
        if (number := self.number(text)) is not None:
            if number < 0:
                raise ValueError(f"{quoted(text)} is below zero")
            return float(number) * _SECONDS[unit]
        if match := _CLOCK.fullmatch(text):
            return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
        if re.fullmatch(r"[0-9]+:[0-9]+", text):
            raise ValueError(f"{quoted(text)} could be hours or minutes; write it like 1:30:00 or 1h30m")
        try:
            short = _TIME_WORDS.sub(lambda word: word[word.lastindex or 0], text[:100].lower())
            return parse_duration(re.sub(r"(?<=[0-9]),(?=[0-9]{1,2}(?![0-9]))", ".", " ".join(short.split())))
        except ValueError:
            return None

    def _amount(self, name: str, text: str, unit: str, units: dict[str, str], like: str) -> int:
        match = _WITH_UNIT.fullmatch(text)
        suffix = None if match is None else units.get(match[2].lower()) if match[2] else unit
        number = self.number(match[1], whole=suffix in ("m", "M", "Mi")) if match else None
        if suffix is None or number is None or number < 0:
            raise ValueError(f"{quoted(text)} is not an amount of {name}; write it like {like}")
        return parse_amount(name, f"{abs(number):f}{suffix}")


def yes_or_no(text: str) -> bool:
    if text.lower() not in (*_YES, *_NO):
        raise ValueError(f"{quoted(text)} is neither true nor false")
    return text.lower() in _YES


def words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)
