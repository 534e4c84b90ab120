"""Keeping pods off the nodes that a rollout is about to replace, so that each pod moves once."""

from poolctl.model.reasons import Obstacle
from poolctl.planner.placement.placer import Placer, largest_first
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.scale_down.candidates import Candidate
from poolctl.planner.scale_down.rehearsal import demands_of
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.snapshot.trial import Mask


def would_move_twice(cluster: PlannedCluster, slots: Slots, candidate: Candidate, open_rows: Mask) -> Obstacle | None:
    """An obstacle if its pods do not all fit on lasting nodes. Idle slots give way: an outgoing node can hold them."""
    if not candidate.pods or not cluster.outgoing:
        return None
    placer, lasting = Placer(cluster), cluster.lasting(open_rows)
    lasting[candidate.row] = False
    demands = largest_first(demands_of(cluster, candidate.pods))
    with cluster.trial.what_if():
        slots.lift()
        for demand in demands:
            placer.lift(demand)
        if placer.pack(demands, lasting, placer.fullest_first()):
            return None
        pod = next(each for each in demands if each.missing).pods[-1].key
    return Obstacle("NoRoom", f"{pod} fits on no other node that is not itself due to be replaced", pod)
