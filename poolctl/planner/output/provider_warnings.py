"""What providers say is wrong with their groups, as plans and the status show it."""

from collections.abc import Collection, Iterator

from poolctl.model.group_warnings import left_alone, once_each
from poolctl.planner.state.groups import Group


def provider_warnings(groups: Collection[Group]) -> Iterator[str]:
    yield from left_alone((group.name, group.fault) for group in groups if group.fault)
    yield from once_each((group.name, each) for group in groups if group.status for each in group.status.warnings)
