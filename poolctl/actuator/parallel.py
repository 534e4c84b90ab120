"""The actuator's workers, on threads."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import structlog

from poolctl.kube.errors import ApiError

T = TypeVar("T")

log = structlog.get_logger()


class Threads:
    def __init__(self) -> None:
        self._queues: dict[str, ThreadPoolExecutor] = {}

    def write_each(
        self, write: Callable[[T], object], items: Iterable[T], width: int = 8, budget: float = math.inf
    ) -> bool:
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

    def submit(self, queue: str, call: Callable[[], None]) -> Future[None]:
        return self._queues.setdefault(queue, ThreadPoolExecutor(1, thread_name_prefix="background")).submit(call)

    def wait(self, answers: Collection[Future[None]], timeout: float) -> None:
        wait(answers, timeout)

    def close(self) -> None:
        for queue in self._queues.values():
            queue.shutdown(wait=False, cancel_futures=True)
