"""One cycle's decisions, in the order in which they are made."""

from collections.abc import Collection
from itertools import count

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import must_move
from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Demand
from poolctl.planner.placement.waiting import Waiting
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.broken import broken_nodes, remove_broken
from poolctl.planner.scale_down.candidates import examine
from poolctl.planner.scale_down.ledger import RemovalLedger
from poolctl.planner.scale_down.next_to_leave import next_to_leave
from poolctl.planner.scale_down.shrinking import Shrinking
from poolctl.planner.scale_up.bound import least_price
from poolctl.planner.scale_up.growing import Growth
from poolctl.planner.scale_up.outage_probes import buy_probes, make_way_for_probes
from poolctl.planner.state.planning_state import PlanningState
from poolctl.planner.state.sizes import Sizes
from poolctl.predicates.registry import Registry
from poolctl.snapshot.pod_index import PodIndex

# Each costs a whole round of growth. After these, only broken nodes with no pod to move may leave.
_MOST_ATTEMPTS = 4


class Cycle:
    def __init__(
        self,
        state: ClusterState,
        config: Config,
        now: float,
        registry: Registry | None = None,
        index: PodIndex | None = None,
    ) -> None:
        self.planning = PlanningState(state, config, now, registry, index)
        self.sizes = Sizes(self.planning)
        self.waiting = Waiting(self.planning)
        self.slots = Slots(self.planning)
        self.ledger = RemovalLedger(self.planning, self.sizes)
        self.moves: list[Demand] = []  # the pods of the nodes that are removed
        self.least_price = 0.0
        self.next_to_leave: set[int] = set()

    def decide(self, *, bound: bool = True) -> None:
        """Broken nodes go first, so that growth can replace them. Other nodes leave once growth has had its share."""
        planning, waiting = self.planning, self.waiting
        growth = self.grow()
        buy_probes(planning, self.sizes, growth.buyers)
        if bound:
            idle = [*waiting.patient, *waiting.booked, *self.slots.spare.values()]
            self.least_price = least_price(
                planning, self.sizes, [*growth.buyers, *self.slots.required], idle, growth.owed
            )
        shrinking = Shrinking(planning, self.ledger, self.slots, growth.buyers, waiting)
        shrinking.run()
        self.moves = [*self.moves, *shrinking.moves]
        self.next_to_leave = next_to_leave(planning, self.ledger, shrinking.candidates)

    def grow(self) -> Growth:
        """The first half of `decide`."""
        planning, waiting = self.planning, self.waiting
        make_way_for_probes(planning, self.sizes)
        start, spared = planning.trial.mark(), set[int]()
        for attempt in count(1):
            displaced = remove_broken(planning, self.ledger, spared)
            growth = Growth(planning, self.sizes, waiting, self.slots, displaced)
            growth.run()
            stranded = {planning.trial.rows[pod.node_name] for each in displaced for pod in each.pods[len(each.rows) :]}
            stranded -= self.ledger.interrupted
            if not stranded:
                break
            spared |= stranded
            if attempt >= _MOST_ATTEMPTS:
                spared.update(row for row, _ in broken_nodes(planning) if any(map(must_move, planning.pods.on(row))))
            planning.trial.revert(start)
        self.moves = displaced
        return growth

    def recheck(self, rows: Collection[int]) -> dict[int, Obstacle]:
        """Why any of these nodes must stay after all, if nothing is bought."""
        planning, waiting, ledger = self.planning, self.waiting, self.ledger
        growth = Growth(planning, self.sizes, waiting, self.slots, ())
        growth.without_buying(draining=rows)
        broken = {row: group for row, group in broken_nodes(planning) if row in rows}
        for row, group in broken.items():
            examined = examine(planning, ledger.budgets, row, group)
            obstacle = examined if isinstance(examined, Obstacle) else ledger.budgets.refusal(examined.spending)
            if obstacle:
                ledger.keep(row, obstacle)
        shrinking = Shrinking(planning, ledger, self.slots, growth.buyers, waiting)
        shrinking.recheck([row for row in rows if row not in broken])
        return {row: ledger.kept[row].why for row in rows if row in ledger.kept and row not in ledger.rows}
