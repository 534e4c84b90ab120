from collections import Counter

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from poolctl.actuator import ledger as stored
from poolctl.actuator.ledger import Ending, Ledger, Penalty, Purchase, back_off
from poolctl.model.groups import Order

# Controllers in the field have written this, so it must always be read.
VERSION_1 = """{"version": 1,
  "orders": [{"group": "a", "at": 10.0, "pattern": {"f1": 2}, "unregistered": 1, "nodes": ["n1"]}],
  "knownNodes": {"a": ["n0"]}, "purchases": {"a": {"seen": 1, "target": 3, "at": 10.0}},
  "endings": {"n9": {"group": "a", "providerId": "x://9", "at": 5.0, "nodeUid": "u", "accepted": true}},
  "firstSeen": {"x://3": 11.0}, "replacing": {"n0": 10.0},
  "groupBackoffs": {"b": {"until": 70.0, "failures": 1, "message": "out of stock"}}}"""


def test_version_1_is_read():
    assert stored.decode(VERSION_1) == Ledger(
        orders=[Order("a", 10, {"f1": 2}, "n1"), Order("a", 10, {"f1": 2})],
        known_nodes={"a": ["n0"]},
        purchases={"a": Purchase(1, 3, 10)},
        endings={"n9": Ending("a", "x://9", 5, "u", accepted=True)},
        first_seen={"x://3": 11},
        replacing={"n0": 10},
        group_backoffs={"b": Penalty(70, 1, "out of stock")},
    )


WORDS = st.sampled_from(["a", "b", "c"])
ORDERS = st.builds(
    Order,
    WORDS,
    st.sampled_from([1.0, 2.5]),
    st.dictionaries(WORDS, st.integers(1, 3)),
    st.sampled_from(["", "n"]),
    st.booleans(),
)


@given(st.lists(ORDERS))
@settings(derandomize=True, deadline=None, database=None)
def test_no_order_is_lost_or_changed_in_storage(orders):
    def counted(found):
        return Counter(msgspec.json.encode(each, order="sorted") for each in found)

    assert counted(stored.decode(stored.encode(Ledger(orders=orders))).orders) == counted(orders)


def test_a_ledger_too_large_for_a_config_map_loses_patterns_but_no_order():
    orders = [Order("a", 1.0, {f"{node:08}-{pod:08}": 1 for pod in range(20)}) for node in range(5000)]
    text = stored.encode(Ledger(orders=orders))
    read = stored.decode(text).orders
    assert (len(text) <= stored.MAX_BYTES, len(read), read[0], read[-1].pattern) == (True, 5000, orders[0], {})


def test_back_offs_double_up_to_a_limit_and_are_forgiven():
    ledger, now, waits = Ledger(), 0.0, []
    for _ in range(7):
        waits.append(back_off(ledger.group_backoffs, "a", now, 60, "failed"))
        assert back_off(ledger.group_backoffs, "a", now + 1, 60, "the same failure") == waits[-1] - 1
        now += waits[-1]
    assert waits == [60, 120, 240, 480, 960, 1800, 1800]
    assert ledger.memory((), now).group_backoffs == ()
    ledger.forgive(now + stored.FORGIVE_AFTER + 1)
    assert ledger == Ledger()
