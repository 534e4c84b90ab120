"""The controller, over a gRPC server whose answers mislead."""

from contextlib import closing

import grpc

from tests.controller.rig import a_group
from tests.providers.stand_ins.grpc_server import ProviderServer
from tests.support.processes import wait_for


def test_an_error_reply_that_lands_after_a_restart_buys_nothing_twice(rig):
    with closing(ProviderServer()) as server:
        rig.configure(a_group() | {"provider": server.add_group("small")})
        # Its only instance is terminating, but is listed with no state.
        instances = server.groups["small"].instances = {"test://old": (0, "")}
        rig.add_nodes("old", unschedulable=True)
        rig.add_waiting(2)
        server.errors["NodeGroupIncreaseSize"] = grpc.StatusCode.UNKNOWN
        first = rig.run("--lease-duration", "3s")
        wait_for(lambda: first.logged(action="OrderFailed"))
        first.stop()
        second = rig.run()
        second.wait_for_cycles(4)
        assert list(rig.stored()["purchases"]) == ["small"]

        server.groups["small"].size = 2
        second.wait_for_cycles(3)
        server.groups["small"].instances = instances | dict.fromkeys(("test://a", "test://b"), (0, ""))
        second.wait_for_cycles(3)
        assert (server.calls.count("NodeGroupIncreaseSize"), rig.stored().get("purchases")) == (1, None)
