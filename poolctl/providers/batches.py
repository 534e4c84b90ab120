"""Reading many groups of one provider."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from poolctl.model.errors import PoolctlError
from poolctl.model.groups import GroupStatus

PARALLEL_CALLS = 8


def read_each(groups: Iterable[str], read: Callable[[str], GroupStatus]) -> list[GroupStatus]:
    """Read groups side by side. One that fails gets `error` and stops no other."""

    def status(group: str) -> GroupStatus:
        try:
            return read(group)
        except PoolctlError as error:
            return GroupStatus(group, error=str(error))

    with ThreadPoolExecutor(PARALLEL_CALLS, "provider-group") as threads:
        return list(threads.map(status, groups))
