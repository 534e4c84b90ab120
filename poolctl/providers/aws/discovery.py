"""Finding Auto Scaling groups: by tag, as Cluster Autoscaler does, or by name or by their instances."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from poolctl.config.discovery import AwsDiscovery
from poolctl.model.groups import GroupStatus
from poolctl.providers.aws.api import Aws
from poolctl.providers.aws.groups import AutoScalingGroup, describe_groups, list_groups
from poolctl.providers.aws.managed import CLUSTER_TAG
from poolctl.providers.aws.templates import TAG_PREFIX, Launches
from poolctl.providers.base import ProviderError
from poolctl.providers.batches import PARALLEL_CALLS
from poolctl.providers.discovery import DiscoveredGroup, with_prefix

_TIMEOUT = 10.0


class TaggedGroups:
    def __init__(self, entry: AwsDiscovery) -> None:
        self._entry = entry
        self._aws = Aws(entry.region, entry.timeout)
        self._launches = Launches(self._aws)

    def find(self) -> list[DiscoveredGroup]:
        return _described(_tagged(self._aws, self._entry.tags), self._launches, self._entry.connection)

    def close(self) -> None:
        self._aws.close()


def discover(
    names: Sequence[str] = (),
    tag_sets: Sequence[Mapping[str, str]] = (),
    region: str | None = None,
    holding: Collection[str] = (),
) -> list[DiscoveredGroup]:
    """The named groups, those with every tag of some set, and those `holding` one of these provider ids."""
    connection = {"region": region} if region else {}
    with closing(Aws(region, _TIMEOUT)) as aws:
        found = describe_groups(aws, names)
        for tags in tag_sets:
            found |= _tagged(aws, tags)
        if holding:
            found |= {g.name: g for g in list_groups(aws) if any(each.provider_id in holding for each in g.instances)}
        missing = [
            DiscoveredGroup(_block(name, connection), GroupStatus(name, error=f"it was not found in {aws.region}"))
            for name in set(names) - found.keys()
        ]
        return sorted([*missing, *_described(found, Launches(aws), connection)], key=lambda each: each.id)


def _tagged(aws: Aws, tags: Mapping[str, str]) -> dict[str, AutoScalingGroup]:
    """An empty value matches any."""
    filters = [
        {"Name": f"tag:{key}", "Values": [value]} if value else {"Name": "tag-key", "Values": [key]}
        for key, value in tags.items()
    ]
    return {
        group.name: group
        for group in list_groups(aws, Filters=filters)
        # Checked again, since a group that is taken by mistake has its machines ended.
        if all(key in group.tags and value in ("", group.tags[key]) for key, value in tags.items())
    }


def _block(name: str, connection: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "aws", "autoScalingGroup": name, **connection}


def _described(
    groups: Mapping[str, AutoScalingGroup], launches: Launches, connection: Mapping[str, Any]
) -> list[DiscoveredGroup]:
    with ThreadPoolExecutor(PARALLEL_CALLS) as threads:
        return list(threads.map(lambda name: _discovered(groups[name], launches, connection), sorted(groups)))


def _cluster(group: AutoScalingGroup) -> str:
    owners = list(with_prefix("kubernetes.io/cluster/", group.tags))
    return group.tags.get(CLUSTER_TAG) or (owners[0] if len(owners) == 1 else "")


def _discovered(group: AutoScalingGroup, launches: Launches, connection: Mapping[str, Any]) -> DiscoveredGroup:
    block, cluster = _block(group.name, connection), _cluster(group)
    created = group.record["CreatedTime"].timestamp() if "CreatedTime" in group.record else 0.0
    try:
        group.require_usable()
        launch = launches.of(group)
    except ProviderError as error:
        return DiscoveredGroup(block, GroupStatus(group.name, error=str(error)), cluster=cluster, created=created)
    return DiscoveredGroup(
        block,
        group.status(group.name, launch.template, launch.warnings),
        machine_types=launch.instance_types,
        zones=group.zones,
        capacity_type="spot" if launch.spot else "on-demand",
        options=with_prefix(TAG_PREFIX + "autoscaling-options/", group.tags),
        cluster=cluster,
        created=created,
    )
