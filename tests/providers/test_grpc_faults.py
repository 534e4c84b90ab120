"""Servers that say less, or later, than the protocol suggests."""

import grpc
import pytest

from poolctl.actuator.ledger import Ending, Ledger
from poolctl.actuator.orders import with_intent
from poolctl.model import keys
from poolctl.model.groups import GroupStatus, Machine
from poolctl.providers.base import NotNow, OutcomeUnknown
from poolctl.testing import a_node, a_taint
from tests.providers.configs import alive, node_of, status

NO_STATE = 0, ""


def terminating_unseen(server, control_plane, **signs):
    """Three instances with no state, of which the last is terminating. Its Node shows these signs."""
    block = server.add_group("web", 3)
    group = server.groups["web"]
    *kept, going = group.instances
    group.instances, group.size = dict.fromkeys(group.instances, NO_STATE), 2
    control_plane.api.create(
        *(a_node(f"n{number}", providerID=each) for number, each in enumerate(kept)),
        a_node("going", providerID=going, **signs),
    )
    return block, group, kept, going


@pytest.mark.parametrize(
    "signs", [{"taints": [a_taint(keys.SCALING_DOWN[0])]}, {"ready": False}, {"unschedulable": True}], ids=str
)
def test_a_terminating_instance_with_no_state_is_not_counted(grpc_server, fleet_of, control_plane, signs):
    block, group, kept, going = terminating_unseen(grpc_server, control_plane, **signs)
    fleet = fleet_of(web=block)
    assert alive(status(fleet)) == kept
    group.in_stock = group.lists_failures = False  # new instances are listed late
    for size in (2, 3):
        fleet.grow("web", size, size + 1)
        assert (status(fleet).target_size, alive(status(fleet))) == (size + 1, kept)
    group.instances["test://new"] = NO_STATE
    assert alive(status(fleet)) == [*kept, "test://new"]
    del group.instances[going]
    assert alive(status(fleet)) == [*kept, "test://new"]


def test_no_removal_rests_on_a_guess_and_a_wrong_one_is_dropped(grpc_server, fleet_of, control_plane):
    block, group, kept, going = terminating_unseen(grpc_server, control_plane)
    fleet = fleet_of(web=block)
    assert alive(status(fleet)) == [kept[1], going]
    for machine in kept:
        with pytest.raises(NotNow, match="still shrinking"):
            fleet.remove("web", machine, node_of(machine))
    del group.instances[going]
    assert alive(status(fleet)) == kept


def test_an_instance_that_is_booting_is_not_taken_for_the_one_that_is_terminating(grpc_server, fleet_of, control_plane):
    block, group, *_ = terminating_unseen(grpc_server, control_plane)
    group.size, fleet = 3, fleet_of(web=block)
    assert len(alive(status(fleet))) == 3
    group.instances["test://booting"] = NO_STATE
    assert (len(alive(status(fleet))), "test://booting" in alive(status(fleet))) == (3, True)


@pytest.mark.parametrize("code", ["UNKNOWN", "ABORTED"])
def test_an_error_reply_may_still_take_effect(grpc_server, fleet_of, code):
    fleet = fleet_of(web=grpc_server.add_group("web", 1))
    [machine] = grpc_server.machines("web")
    grpc_server.errors = dict.fromkeys(("NodeGroupIncreaseSize", "NodeGroupDeleteNodes"), grpc.StatusCode[code])
    for call in (lambda: fleet.grow("web", 1, 2), lambda: fleet.remove("web", machine, node_of(machine))):
        with pytest.raises(OutcomeUnknown, match="the cloud said no"):
            call()
        with pytest.raises(NotNow):
            call()
    assert grpc_server.size("web") == 1


def test_a_machine_that_was_ended_before_a_restart_is_not_counted():
    listed = GroupStatus("web", 2, (Machine("kept"), Machine("ended"), Machine("asked")))
    endings = {name: Ending("web", name, 0, accepted=name == "ended") for name in ("ended", "asked")}
    assert sorted(alive(with_intent([listed], Ledger(endings=endings))[0])) == ["asked", "kept"]
