"""How often one workload may be evicted."""

import pytest

from poolctl.actuator.ledger import Ledger, Move, decode, encode
from poolctl.model.pod import Owner

WEB = "ReplicaSet default/web"


def limited(ledger, now):
    return [each.name for each in decode(encode(ledger)).memory((), now).eviction_limits]


@pytest.mark.parametrize(("replicas", "most"), [(1, 3), (4, 12)])
def test_three_evictions_for_each_replica_use_up_the_hour(replicas, most):
    ledger = Ledger()
    for second in range(most):
        assert limited(ledger, second) == []
        move = Move(second, "default", Owner("ReplicaSet", "web"), {"uid": "n"}, bound=replicas, waiting=0, newest=0)
        ledger.count_evictions(WEB, move)
    assert (limited(ledger, 3599), limited(ledger, 3600)) == ([WEB], [])
    ledger.forgive(3600)
    assert ledger.eviction_counts == {}
