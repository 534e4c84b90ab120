"""Watching the successors of drifted, expired and unhealthy nodes, and keeping pods off the nodes that are next.

Successors have `provisionTimeout` to become healthy. If those of a drifted node do not, the verdict on that revision
of their template is stored, and stops the pool's rollout. Where no new template was on trial, one bad machine is the
likelier cause, so the rollout only rests.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from poolctl.actuator.interfaces import WRITE_BUDGET, Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import back_off
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model import keys
from poolctl.model.evictions import rollout_of
from poolctl.model.groups import Succession, Verdict
from poolctl.model.node import Node
from poolctl.model.times import format_duration
from poolctl.planner.result import Plan

# Each try buys a machine, so one that keeps failing is repeated only a few times a day.
_FIRST_REST, _LONGEST_REST = 900.0, 6 * 3600.0


class Rollouts:
    def __init__(self, env: Environment, journal: Journal) -> None:
        self._api, self._store, self._workers, self._journal = env.cluster, env.store, env.workers, journal

    def begin(self, observed: Observation, plan: Plan) -> None:
        """Call it before the plan's orders are stored, so that one write has both."""
        ledger = self._store.ledger
        for each in plan.notes.successions:
            if each.node not in ledger.replacing:
                ledger.successions[each.node] = replace(each, at=observed.now)

    def match(self, observed: Observation) -> None:
        """Note which nodes the orders became, before they are closed or cancelled."""
        ledger = self._store.ledger
        for name, each in list(ledger.successions.items()):
            orders = [order for order in ledger.orders if order.at == each.at and order.group in each.revisions]
            arrived = sorted({*each.successors, *(order.node for order in orders if order.node)})
            each = ledger.successions[name] = replace(each, successors=tuple(arrived))
            # A cloud that has no machine to give says nothing about the template.
            late = [
                order.group
                for order in orders
                if not order.node and (status := observed.statuses.get(order.group)) and not status.out_of_stock
            ]
            if late and self._is_overdue(each, observed):
                self._fail(each, late[0], f"a machine of {late[0]} did not register", observed)

    def review(self, observed: Observation, plan: Plan) -> None:
        if observed.state.stale:
            return
        ledger = self._store.ledger
        self._retry(observed)
        ledger.unfit = {name: why for name, why in ledger.unfit.items() if name in observed.nodes}
        for name, each in list(ledger.successions.items()):
            present = [one for one in each.successors if one in observed.group_of]
            complaints = {one: why for one in present if (why := plan.notes.complaints.get(one))}
            if complaints and self._is_overdue(each, observed):
                ledger.unfit |= complaints
                first = min(complaints)
                self._fail(each, observed.group_of[first], f"{first} {complaints[first]}", observed)
                continue
            if each.drifted and not complaints and len(present) >= each.count:
                self._pass(each.revisions)
            if name not in observed.nodes or not (name in ledger.replacing or is_leaving(observed.nodes[name])):
                del ledger.successions[name]

    def _is_overdue(self, succession: Succession, observed: Observation) -> bool:
        deadline = succession.at + observed.config.settings.provision_timeout
        return observed.now >= deadline and succession.node in self._store.ledger.replacing and not observed.state.stale

    def _pass(self, revisions: Mapping[str, str]) -> None:
        verdicts = self._store.ledger.verdicts
        for group, revision in revisions.items():
            if group not in verdicts or verdicts[group].revision != revision:
                verdicts[group] = Verdict(group, revision)

    def _fail(self, succession: Succession, group: str, what: str, observed: Observation) -> None:
        ledger, name = self._store.ledger, succession.node
        del ledger.successions[name], ledger.replacing[name]
        timeout = format_duration(observed.config.settings.provision_timeout)
        cause = f"{timeout} after a successor for {name} was ordered, {what}"[:300]
        if succession.drifted and group in succession.revisions:
            ledger.verdicts[group] = Verdict(group, succession.revisions[group], cause)
            outlook = f"the rollout stops until the template of {group} changes"
        elif group in observed.groups:
            rollout = rollout_of(observed.groups[group][0].name)
            wait = back_off(ledger.drain_backoffs, rollout, observed.now, _FIRST_REST, cause, _LONGEST_REST)
            outlook = f"the rollout rests for {format_duration(wait)}"
        else:
            return
        self._journal.record(Action.ROLLOUT_STOPPED, group, f"{cause}; {outlook}", observed.nodes.get(name))

    def _retry(self, observed: Observation) -> None:
        """The annotation is taken off first: after a crash in between, the rollout stays stopped."""
        ledger = self._store.ledger

        def retry(node: Node) -> None:
            self._api.mark_node(node, annotations={keys.RETRY_ROLLOUT: None})
            pool = observed.groups[observed.group_of[node.name]][0]
            ledger.drain_backoffs.pop(rollout_of(pool.name), None)
            for group in pool.node_groups:
                ledger.verdicts.pop(group.name, None)

        asking = [
            node for name in observed.group_of if keys.RETRY_ROLLOUT in (node := observed.nodes[name]).annotations
        ]
        self._workers.write_each(retry, asking, width=1, budget=WRITE_BUDGET)

    def announce(self, observed: Observation, plan: Plan) -> None:
        for rollout in plan.rollouts:
            for each in rollout.nodes:
                if each.overdue:
                    message = f"{each.message}, but it stays: {each.held_by}: {each.held_because}"
                    self._journal.events.send(
                        observed.nodes[each.name], "Overdue", message, warning=True, topic=each.held_by
                    )
