"""Finding the Auto Scaling groups that Cluster Autoscaler's flags select."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from poolctl.model.groups import GroupStatus
from poolctl.providers.aws.api import Aws
from poolctl.providers.aws.groups import AutoScalingGroup, describe_groups, list_groups
from poolctl.providers.aws.templates import TAG_PREFIX, read_launch
from poolctl.providers.base import ProviderError
from poolctl.providers.batches import PARALLEL_CALLS
from poolctl.providers.discovery import DiscoveredGroup, with_prefix

_TIMEOUT = 10.0


def discover(
    names: Sequence[str] = (),
    tag_sets: Sequence[Mapping[str, str]] = (),
    region: str | None = None,
    holding: Collection[str] = (),
) -> list[DiscoveredGroup]:
    """The named groups, those with every tag of some set, and those `holding` one of these provider ids.

    An empty tag value matches any value.
    """
    with closing(Aws(region, _TIMEOUT)) as aws:
        found = describe_groups(aws, names)
        for tags in tag_sets:
            filters = [
                {"Name": f"tag:{key}", "Values": [value]} if value else {"Name": "tag-key", "Values": [key]}
                for key, value in tags.items()
            ]
            found |= {group.name: group for group in list_groups(aws, Filters=filters)}
        if holding:
            found |= {g.name: g for g in list_groups(aws) if any(each.provider_id in holding for each in g.instances)}
        with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
            wanted = sorted({*names, *found})
            return list(threads.map(lambda name: _discovered(aws, name, found.get(name), region), wanted))


def _discovered(aws: Aws, name: str, group: AutoScalingGroup | None, region: str | None) -> DiscoveredGroup:
    provider = {"type": "aws", "autoScalingGroup": name} | ({"region": region} if region else {})
    if group is None:
        return DiscoveredGroup(provider, GroupStatus(name, error=f"it was not found in {aws.region}"))
    try:
        group.require_usable()
    except ProviderError as error:
        return DiscoveredGroup(provider, GroupStatus(name, error=str(error)))
    launch = read_launch(aws, group)
    return DiscoveredGroup(
        provider,
        group.status(name, launch.template, launch.warnings),
        machine_types=launch.instance_types,
        zones=group.zones,
        capacity_type="spot" if launch.spot else "on-demand",
        options=with_prefix(TAG_PREFIX + "autoscaling-options/", group.tags),
    )
