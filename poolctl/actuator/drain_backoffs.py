"""How long a node or a workload is left alone after a removal has gone wrong."""

from poolctl.actuator.ledger import Ledger, back_off

FIRST_WAIT_AFTER_UNDO = 60.0  # a judgement: time for the pods that needed the node to be bound to it
# Each try costs the workload a replica for a while, and the cause seldom goes away by itself.
_FIRST_WAIT_FOR_WORKLOAD, _LONGEST_WAIT_FOR_WORKLOAD = 900.0, 6 * 3600.0


def spare_workload(ledger: Ledger, workload: str, cause: str, now: float) -> None:
    back_off(ledger.eviction_backoffs, workload, now, _FIRST_WAIT_FOR_WORKLOAD, cause, _LONGEST_WAIT_FOR_WORKLOAD)
