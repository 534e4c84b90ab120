"""Many small writes, side by side."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import structlog

from poolctl.kube.errors import ApiError

T = TypeVar("T")

log = structlog.get_logger()


def write_each(write: Callable[[T], object], items: Iterable[T], width: int = 8, budget: float = math.inf) -> bool:
    """Start the writes in order, until `budget` seconds have passed. Returns whether all of them were made.

    A write that the API server fails does not stop the rest: its cause is still there for the next round to find.
    """
    deadline = time.monotonic() + budget
    errors: list[ApiError] = []
    context = structlog.contextvars.get_contextvars()

    def attempt(item: T) -> bool:
        if time.monotonic() > deadline:
            return False
        structlog.contextvars.bind_contextvars(**context)
        try:
            write(item)
        except ApiError as error:
            errors.append(error)
            return False
        return True

    with ThreadPoolExecutor(width, thread_name_prefix="write") as pool:
        made = list(pool.map(attempt, items))
    if errors:
        log.warning("writes failed and will be tried again", count=len(errors), first=str(errors[0]))
    return all(made)
