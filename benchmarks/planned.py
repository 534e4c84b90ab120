"""Plan a workload with the real command, and check the plan."""

import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.workloads import NOW

POOLCTL = Path(sys.executable).with_name("poolctl")


def write_inputs(workload, folder, *, steered):
    """The arguments of `poolctl plan` for this workload."""
    config, dump = folder / "config.json", folder / "pods.json"
    config.write_text(json.dumps(workload.config(steered=steered)))
    dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": workload.manifests()}))
    return ["--config", config, "--from", dump, "--now", NOW]


def planned(workload, folder, *, steered):
    """The checked plan, and the seconds that the command took from start to finish."""
    command = [POOLCTL, "plan", *write_inputs(workload, folder, steered=steered), "-o", "json"]
    start = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds = time.perf_counter() - start
    plan = json.loads(output)
    check(workload, plan)
    return plan, seconds


def check(workload, plan):
    """Every pod is placed, no node is overfilled, no rule is broken and the price adds up."""
    node_of = {placement["pod"].partition("/")[2]: placement["node"] for placement in plan["placements"]}
    assert node_of.keys() == {pod.name for pod in workload.pods}, f"pods are unplaced: {plan['unplaced'][:3]}"
    nodes = {node["name"]: workload.machine_of(node) for node in plan["newNodes"]}
    held, hosts = defaultdict(list), defaultdict(list)
    for pod in workload.pods:
        held[node_of[pod.name]].append(pod.requests)
        hosts[pod.service, pod.rule].append(node_of[pod.name])
    for name, requests in held.items():
        load = map(sum, zip(*requests, strict=True))
        assert all(used <= room for used, room in zip(load, nodes[name][0].room, strict=True)), f"{name} is overfilled"
    for (service, rule), names in hosts.items():
        by_host, by_zone = Counter(names), Counter(nodes[name][1] for name in names)
        kept = {
            "plain": True,
            "zone spread": _skew(by_zone, {zone for _, zone in nodes.values()}) <= 1,
            "host spread": _skew(by_host, nodes) <= 1,
            "zone affinity": len(by_zone) == 1,
            "host anti-affinity": len(by_host) == len(names),
        }
        assert kept[rule], f"{service} breaks its {rule}"
    price = sum(machine.price for machine, _ in nodes.values())
    assert abs(price - plan["cost"]["addedPerHour"]) < 0.01, f"the nodes cost {price}, not what the plan says"


def _skew(pods, domains):
    return max(pods.values()) - min(pods[domain] for domain in domains)
