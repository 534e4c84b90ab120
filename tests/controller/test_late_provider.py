"""The controller, over a gRPC server whose answers mislead."""

from contextlib import closing

import grpc

from tests.controller.rig import a_group
from tests.providers.stand_ins.grpc_server import ProviderServer
from tests.support.processes import wait_for


def test_an_error_reply_that_lands_after_a_restart_buys_nothing_twice(rig):
    with closing(ProviderServer()) as server:
        rig.configure(a_group() | {"provider": server.add_group("small", lists_failures=False)})
        rig.add_waiting(2)
        server.errors["NodeGroupIncreaseSize"] = grpc.StatusCode.UNKNOWN
        first = rig.run()
        wait_for(lambda: first.logged(action="OrderFailed"))
        first.stop()
        second = rig.run()
        second.wait_for_cycles(4)
        assert list(rig.stored()["purchases"]) == ["small"]

        # It lands at last, while the server still lists an instance that is terminating, with no state.
        server.groups["small"].size = 2
        server.groups["small"].instances = dict.fromkeys(("test://a", "test://b", "test://old"), (0, ""))
        rig.add_nodes("old", unschedulable=True)
        second.wait_for_cycles(8)
        assert (server.calls.count("NodeGroupIncreaseSize"), rig.stored().get("purchases")) == (1, None)
