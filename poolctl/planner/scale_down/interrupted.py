"""Nodes that the cloud is about to take. Their pods need other nodes, whether or not poolctl may drain them."""

from poolctl.model.evictions import must_move
from poolctl.model.notices import Notice
from poolctl.model.pod import Pod
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.notices import notice_of


def nodes_under_notice(planning: PlanningState) -> dict[int, Notice]:
    """By row."""

    def find() -> dict[int, Notice]:
        nodes, stored = enumerate(planning.cluster.nodes), planning.memory.notices
        found = {each: notice for each, node in nodes if (notice := notice_of(node, stored, planning.now))}
        return {each: notice for each, notice in found.items() if planning.cluster.info(each).group}

    return planning.trial.cached(Notice, find)


def notice_on(planning: PlanningState, row: int) -> Notice | None:
    return nodes_under_notice(planning).get(row)


def urgent_notice_on(planning: PlanningState, row: int) -> Notice | None:
    notice = notice_on(planning, row)
    return notice if notice and planning.timeline.has_passed(notice.urgent_from) else None


def pods_to_replace(planning: PlanningState, row: int) -> list[Pod]:
    """Nothing recreates a bare pod, and nothing is bought for a trough pod."""
    pods = (pod for pod in planning.pods.on(row) if must_move(pod) and pod.owner)
    return sorted((pod for pod in pods if not planning.classes.of(pod).trough), key=lambda pod: pod.key)
