"""From Cluster Autoscaler's flags to poolctl's settings. docs/migration.md has the same table for people."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from poolctl.config.values import LabelKey
from poolctl.migration.flags import Flag, Flags, boolean, whole_number
from poolctl.migration.notes import Notes
from poolctl.migration.writing import Commented
from poolctl.model.groups import MAX_COUNT
from poolctl.model.times import parse_duration

# Cluster Autoscaler's stand-ins for "no limit".
_MAX_CORES = 320_000
_MAX_GIB = 6_400_000

# By a pattern for the flag's name: what to do instead. An empty text is for flags that say nothing about scaling.
_INSTEAD = {
    r"v|vmodule|(also)?logtostderr|stderrthreshold|log(ging)?-.*|profiling|address|user-agent|cluster-name": "",
    r"leader-elect.*|kube(rnetes|config|-client-.*|-api-.*)|write-status-configmap|emit-per-nodegroup-metrics": "",
    r"aws-use-static-instance-list|cordon-node-before-terminating|clusterapi-cloud-config-authoritative": "",
    r"enforce-node-group-min-size": "",
    r".*utilization(-threshold)?": "A node goes when its pods fit elsewhere, however full it is. "
    "`scaleDown: empty` removes only empty nodes.",
    r"scale-down-delay-.*": "poolctl has no pause after a change; a node must be unneeded for `scaleDownAfter`.",
    r"skip-nodes-with-custom-controller-pods": "A pod with any controller may be evicted, unless its budget or an "
    "annotation forbids it.",
    r"max-graceful-termination-sec|max-pod-eviction-time|drain-priority-config": "A pod gets its whole grace period, "
    "and a drain that takes longer than `drainTimeout` is undone.",
    r"max-scale-down-parallelism|max-empty-bulk-delete": "`maxConcurrentDrains` also covers empty nodes.",
    r"max-total-unready-percentage|ok-total-unready-count": "poolctl stops removing in a zone where a fifth of the "
    "nodes are unready.",
    r"cloud-config|nodes|node-group-auto-discovery": "It has no use with this provider; see docs/providers.md.",
    r"enable-provisioning-requests": "Set the chart's provisioningRequests value; see docs/gangs.md.",
    r"status-taint": "Give the taint's key the prefix status-taint.cluster-autoscaler.kubernetes.io/.",
    r"balancing-.*|.*-difference-ratio": "`zoneBalance` evens out the zones of a whole pool.",
}


def duration(text: str) -> str:
    parse_duration(text)
    return text.strip()


def _positive_duration(text: str) -> str:
    if not parse_duration(text):
        raise ValueError("must be longer than 0s")
    return text.strip()


def _count(text: str) -> int:
    return min(whole_number(text), MAX_COUNT)


def _priority(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,10}", text) or not -(2**31) <= int(text) < 2**31:
        raise ValueError("must be a pod priority")
    return int(text)


def _range(text: str) -> tuple[int, int]:
    least, _, most = text.partition(":")
    return whole_number(least), whole_number(most)


def _gpu_range(text: str) -> tuple[int, int]:
    return _range(text.partition(":")[2])


def _taint_key(text: str) -> str:
    try:
        return str(TypeAdapter(LabelKey).validate_python(text))
    except ValidationError:
        raise ValueError("must be the key of a taint") from None


_SAME: dict[str, tuple[str, Callable[[str], object]]] = {
    "scan-interval": ("interval", _positive_duration),
    "new-pod-scale-up-delay": ("youngPodThreshold", duration),
    "max-node-provision-time": ("provisionTimeout", _positive_duration),
    "scale-down-unready-time": ("unreadyAfter", _positive_duration),
    "scale-down-unneeded-time": ("scaleDownAfter", duration),
    "max-drain-parallelism": ("maxConcurrentDrains", _count),
    "expendable-pods-priority-cutoff": ("trough", lambda text: {"belowPriority": _priority(text)}),
}


def settings_from(flags: Flags, notes: Notes) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, (key, convert) in _SAME.items():
        if (value := flags.last(name, convert)) is not None:
            settings[key] = Commented(value, f"--{name}")
    if flags.last("scale-down-enabled", boolean) is False:
        settings["scaleDown"] = Commented("never", "--scale-down-enabled")
    else:
        settings["scaleDown"] = Commented("underused", "as Cluster Autoscaler; `replace` also swaps in cheaper nodes")
    if flags.last("skip-nodes-with-local-storage", boolean) is False:
        settings["evictableLocalVolumes"] = Commented(["*"], "--skip-nodes-with-local-storage")
    if flags.last("skip-nodes-with-system-pods", boolean) is False:
        settings["evictSystemPods"] = Commented(True, "--skip-nodes-with-system-pods")
    if limits := _limits(flags, notes):
        settings["limits"] = limits
    return settings


def startup_taints(flags: Flags) -> list[str]:
    return list(dict.fromkeys(flags.every("startup-taint", _taint_key) + flags.every("ignore-taint", _taint_key)))


def uses_priorities(flags: Flags, notes: Notes) -> bool:
    expanders = [each.strip() for each in (flags.last("expander", str) or "").split(",")]
    if others := [each for each in expanders if each not in ("", "priority")]:
        notes.not_carried.append(f"--expander={','.join(others)}: poolctl buys the cheapest nodes that fit the pods.")
    return "priority" in expanders


def note_the_rest(flags: Flags, notes: Notes) -> None:
    """Call this last."""
    for flag in flags.unread():
        advice = next((text for name, text in _INSTEAD.items() if re.fullmatch(name, flag.name)), None)
        if advice is None:
            # The value of a flag that is not known could be a secret.
            notes.not_carried.append(f"--{flag.name}: poolctl has no such setting.")
        elif advice and not _agrees(flag):
            notes.not_carried.append(f"{flag}: {advice}")


def _agrees(flag: Flag) -> bool:
    """Whether it asks for what poolctl does anyway."""
    return flag.name == "skip-nodes-with-custom-controller-pods" and flag.value.lower() == "false"


def _limits(flags: Flags, notes: Notes) -> dict[str, Any]:
    limits: dict[str, Any] = {}
    resources: dict[str, Any] = {}
    if nodes := flags.last("max-nodes-total", _count):
        limits["nodes"] = Commented(nodes, "--max-nodes-total; poolctl counts only the nodes in its pools")
    for name, resource, unit, unlimited in (
        ("cores-total", "cpu", "", _MAX_CORES),
        ("memory-total", "memory", "Gi", _MAX_GIB),
    ):
        least, most = flags.last(name, _range) or (0, 0)
        if 0 < most < unlimited:
            resources[resource] = Commented(f"{most}{unit}" if unit else most, f"--{name}")
        if least:
            notes.not_carried.append(f"The minimum of --{name}: set `minSize` or `headroom` on a pool.")
    if gpus := flags.every("gpu-total", _gpu_range):
        resources["nvidia.com/gpu"] = Commented(min(sum(most for _, most in gpus), MAX_COUNT), "--gpu-total")
        notes.not_carried.append(
            "The types and minimums of --gpu-total: its maximums became one limit over all GPUs. "
            "Limit a type with `maxSize` on its node groups."
        )
    return limits | ({"resources": resources} if resources else {})
