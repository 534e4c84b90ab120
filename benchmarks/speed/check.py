"""Checks a plan, as JSON, against the cluster that it was made for. It uses none of poolctl's code."""

from collections import Counter, defaultdict

from benchmarks.speed.clusters import Cluster, Rule


def faults(cluster: Cluster, plan: dict) -> list[str]:
    """What would be wrong once the plan is carried out."""
    groups = {group.name: group for group in cluster.groups}
    removed = {each["name"] for each in plan["removeNodes"]}
    nodes = {name: group for name, group in cluster.nodes.items() if name not in removed}
    nodes |= {each["name"]: groups[each["nodeGroup"]] for each in plan["newNodes"]}
    placements = {each["pod"]: each["node"] for each in plan["placements"]}

    found = [f"{each['pod']} is unplaced: {each['message']}" for each in plan["unplaced"]]
    if sorted([*removed, *(each["name"] for each in plan["keptNodes"])]) != sorted(cluster.nodes):
        found.append("not every node is either removed or kept")
    hosts, tenants, moved = defaultdict(list), defaultdict(list), set()
    for pod in cluster.pods:
        node = placements.get(pod.key, pod.node)
        if node not in nodes:
            found.append(f"{pod.key} has no node")
            continue
        if node != pod.node:
            moved.add(pod.service)
            if pod.node in nodes:
                found.append(f"{pod.key} is moved off a node that stays")
        hosts[pod.service].append(node)
        tenants[node].append(pod.service)
    found += (f"{node} is overfilled" for node, each in tenants.items() if not _fits(each, nodes[node].machine))
    found += (f"{each['name']} is bought for nothing" for each in plan["newNodes"] if each["name"] not in tenants)
    zones = {group.zone for group in nodes.values()}
    found += (
        f"{service.name} breaks its rule {service.rule.name}"
        for service, each in hosts.items()
        if service in moved and not _obeys(service, each, nodes, zones)
    )
    return found


def _fits(services, machine):
    return (
        len(services) <= machine.pods
        and sum(each.millicores for each in services) <= machine.millicores
        and sum(each.mebibytes for each in services) <= machine.mebibytes
    )


def _skew(counts, domains):
    return max(counts.values()) - (min(counts.values()) if len(counts) == len(domains) else 0)


def _obeys(service, hosts, nodes, zones):
    by_zone = Counter(nodes[host].zone for host in hosts)
    match service.rule:
        case Rule.ZONE_SPREAD:
            return _skew(by_zone, zones) <= 1
        case Rule.HOST_SPREAD:
            return _skew(Counter(hosts), nodes) <= 1
        case Rule.ONE_ZONE:
            return len(by_zone) == 1
        case Rule.NAMED_ZONE:
            return set(by_zone) == {service.zone}
        case Rule.HOST_APART:
            return len(set(hosts)) == len(hosts)
    return True
