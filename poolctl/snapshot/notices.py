"""Which notice a node is under: one that its Node shows, or one that the controller has stored."""

from collections.abc import Mapping

from poolctl.model import keys, notices
from poolctl.model.evictions import drain_began
from poolctl.model.node import Node
from poolctl.model.notices import Notice, gravest

INTERRUPTED = "Interrupted"

_HANDLER = "aws-node-termination-handler/"
_GKE_TAINT = "cloud.google.com/impending-node-termination"
_GKE_MAINTENANCE = "cloud.google.com/active-node-maintenance"
_GKE_SPOT = ("cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible")
# AKS's taint is not here, since it does not say what for. Its condition is read with the Node.
_TAINTS = {
    f"{_HANDLER}spot-itn": notices.SPOT,
    f"{_HANDLER}rebalance-recommendation": notices.REBALANCE,
    f"{_HANDLER}scheduled-maintenance": notices.MAINTENANCE,
    f"{_HANDLER}asg-lifecycle-termination": notices.TERMINATION,
    _GKE_TAINT: notices.MAINTENANCE,
}


def shown_by(node: Node, now: float) -> Notice | None:
    """A taint has no time, so it counts from `now` until the controller has stored it."""
    if not node.taints and _GKE_MAINTENANCE not in node.labels:
        return node.notice
    kinds = [_TAINTS[taint.key] for taint in node.taints if taint.key in _TAINTS]
    if node.labels.get(_GKE_MAINTENANCE, "").upper() == "ONGOING":
        kinds.append(notices.MAINTENANCE)
    if node.label(*_GKE_SPOT) == "true" and any(taint.key == _GKE_TAINT for taint in node.taints):
        kinds.append(notices.PREEMPTION)
    return gravest(node.notice, *(Notice.given(kind, now) for kind in kinds)) if kinds else node.notice


def machine_of(node: Node) -> str:
    """What its notice is stored under."""
    return node.provider_id or node.name


def is_drained_for_notice(node: Node) -> bool:
    return node.annotations.get(keys.DRAIN_REASON) == INTERRUPTED


def notice_of(node: Node, stored: Mapping[str, Notice], now: float) -> Notice | None:
    found = shown_by(node, now)
    if stored and (known := stored.get(machine_of(node))):
        found = gravest(known, found)
    if is_drained_for_notice(node) and not (found and found.urgent_from <= now) and (began := drain_began(node)):
        # The stored state may have been lost. The drain goes on, under the kind of notice that permits least.
        assumed = Notice.given(notices.MAINTENANCE, began)
        if not node.ready or now <= (assumed.deadline or began) + notices.LATE_AFTER:
            return assumed
    return found
