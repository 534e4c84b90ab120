"""What is allowed in a config, but may not be what its writer meant."""

from collections.abc import Iterator

from poolctl.config.discovery import AwsDiscovery
from poolctl.config.schema import Config, Pool
from poolctl.model.group_warnings import by_message, named
from poolctl.model.resources import CPU, MEMORY, Resources

_ENABLED = "k8s.io/cluster-autoscaler/enabled"  # EKS puts it on the managed node groups of every cluster


def advice(config: Config) -> Iterator[str]:
    for message, names in by_message(_group_advice(config)):
        yield (
            f"each of the node groups {named(names)} {message}"
            if len(names) > 1
            else f"node group {names[0]} {message}"
        )
    for index, entry in enumerate(config.discovery):
        if entry.pool and entry.balance_similar_groups:
            yield f"discovery[{index}] puts its groups in one pool, so balanceSimilarGroups does not sort them"
        if isinstance(entry, AwsDiscovery) and entry.tags.keys() == {_ENABLED}:
            yield (
                f"discovery[{index}] may also select other clusters' groups, whose machines poolctl would end; "
                "add the tag k8s.io/cluster-autoscaler/CLUSTER-NAME"
            )

    pools = {pool.name: pool for pool in config.pools}
    shapes = [(f"capacityGroups[{each.name}]", pools[each.pool], each.resources) for each in config.capacity_groups]
    shapes += [
        (f"pools[{pool.name}].headroom", pool, pool.headroom.resources) for pool in config.pools if pool.headroom
    ]
    for where, pool, shape in shapes:
        if not config.discovery and _too_large(config, pool, shape):
            yield f"{where} asks for {shape} a slot, which is more than any machine type of its pool has"
    offers = [(f"machineTypes[{each.name}]", each.allocatable) for each in config.machine_types]
    offers += [
        (f"pools[{pool.name}].teamReservations.maxPerNamespace", pool.team_reservations.max_per_namespace)
        for pool in config.pools
        if pool.team_reservations
    ]
    for where, amounts in (*offers, *((where, shape) for where, _, shape in shapes)):
        if 0 < amounts[MEMORY] < 2**20:
            yield f"{where} has {amounts[MEMORY]} bytes of memory; give it a unit, like 4Gi"

    for pool in config.pools:
        ceiling = pool.team_reservations and pool.team_reservations.max_per_namespace
        if ceiling is not None and not ceiling:
            yield f"pools[{pool.name}].teamReservations has no maxPerNamespace, so one team may reserve the whole pool"
    for each in config.capacity_groups:
        if each.pod_selector and not each.pod_selector.selector.requirements and not each.namespaces:
            yield f"capacityGroups[{each.name}] has an empty podSelector and no namespaces, so every pod draws on it"

    floor = sum(max(pool.min_size, sum(group.min_size for group in pool.node_groups)) for pool in config.pools)
    if (most := config.settings.limits.nodes) is not None and most < floor:
        yield f"settings.limits.nodes is {most}, so the minSize values, {floor} in all, cannot be reached"


def _group_advice(config: Config) -> Iterator[tuple[str, str]]:
    types = {each.name: each for each in config.machine_types}
    for _, group in config.node_groups:
        known = [types[name] for name in group.machine_types]
        if group.provider is None:
            yield group.name, "has no provider: it can be planned, but apply and run refuse it"
        if group.choose:
            continue
        if not known or not all(CPU in each.allocatable and MEMORY in each.allocatable for each in known):
            yield (
                group.name,
                "has no allocatable cpu or memory: it can grow only once a node or its provider gives them",
            )
        if group.price_per_hour is None and (not known or any(each.price_per_hour is None for each in known)):
            yield group.name, "has no pricePerHour: its price is looked up, or else estimated"


def _too_large(config: Config, pool: Pool, shape: Resources) -> bool:
    """Only amounts that the config states count against a shape, since the rest may yet be learnt."""
    return all(
        any(
            amount < shape[resource]
            for name in group.machine_types
            for resource, amount in config.machine_type(name).allocatable.items()
        )
        for group in pool.node_groups
    )
