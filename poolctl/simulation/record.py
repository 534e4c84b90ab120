"""What the controller decided during a replay, for the figures."""

from collections import Counter

from poolctl.actuator.journal import Action, Decision
from poolctl.planner.result import Plan
from poolctl.simulation.cluster import Cluster


class Record:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._latest: Plan | None = None
        self.plans = 0
        self.counts: Counter[Action] = Counter()
        self.first_message: dict[Action, str] = {}

    def note_decision(self, decision: Decision) -> None:
        self.counts[decision.action] += 1
        self.first_message.setdefault(decision.action, f"{decision.node or decision.group}: {decision.message}")

    def note_plan(self, plan: Plan) -> None:
        if plan is not self._latest:
            self._latest, self.plans = plan, self.plans + 1
            reasons = {each.pod: (each.reason, each.message) for each in plan.unplaced}
            for key, replica in self._cluster.waiting.items():
                replica.why_waiting = reasons.get(key)
