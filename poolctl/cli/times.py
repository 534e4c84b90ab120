"""The values of options that are times or durations."""

from poolctl.model.errors import InputError
from poolctl.model.times import parse_duration, parse_now


def moment(now: str | None) -> float | None:
    try:
        return None if now is None else parse_now(now)
    except ValueError as error:
        raise InputError(f"--now: {error}") from error


def duration(option: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from error


def patience(option: str, text: str, least: float) -> float:
    """How long to wait for something."""
    seconds = duration(option, text)
    if not least <= seconds <= 86400:
        raise InputError(f"{option}: must be between {least:g}s and 24h")
    return seconds
