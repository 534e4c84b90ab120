import grpc
import pytest
import urllib3

from poolctl.model.errors import InputError
from poolctl.model.frozen import Labels
from poolctl.model.groups import MachineTemplate
from poolctl.model.node import Node
from poolctl.model.taints import Taint
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.externalgrpc.discovery import discover
from poolctl.testing import a_node, a_taint
from tests.providers.configs import a_config, status
from tests.providers.stand_ins.grpc_server import Certificates, decode, encode, encode_node
from tests.support.processes import wait_for


@pytest.mark.parametrize("field", [pytest.param(1, id="nodeInfo"), pytest.param(2, id="nodeBytes")])
def test_both_template_encodings_are_read(grpc_server, fleet_of, field):
    labels = {"team": "shop", "kubernetes.io/hostname": "template"}
    node = encode_node(labels, [("gpu", "yes", "NoSchedule")], {"cpu": "4"}, {"cpu": "3920m", "memory": "1Ki"})
    read = status(fleet_of(web=grpc_server.add_group("web", template=encode((field, node)))))
    assert read.template == MachineTemplate({"cpu": 3920, "memory": 1024}, {"team": "shop"}, (Taint("gpu", "yes"),))


def test_a_template_is_read_as_kubernetes_itself_encodes_a_node(grpc_server, fleet_of, control_plane):
    control_plane.api.create(a_node("real", cpu="3920m", memory="1Ki", taints=[a_taint("gpu", "yes")], zone="a"))
    headers = {"Authorization": f"Bearer {control_plane.token}", "Accept": "application/vnd.kubernetes.protobuf"}
    with urllib3.PoolManager(ca_certs=str(control_plane.certificate)) as http:
        envelope = http.request("GET", f"{control_plane.url}/api/v1/nodes/real", headers=headers).data
    [node] = decode(envelope.removeprefix(b"k8s\0"), 2)
    assert status(fleet_of(web=grpc_server.add_group("web", template=encode((2, node))))).template == MachineTemplate(
        {"cpu": 3920, "memory": 1024, "pods": 110},
        {"kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "a"},
        (Taint("gpu", "yes"),),
    )


def test_optional_calls_may_be_unimplemented(grpc_server, fleet_of):
    grpc_server.errors["Refresh"] = grpc.StatusCode.UNIMPLEMENTED
    read = status(fleet_of(web=grpc_server.add_group("web", 1)))
    assert (read.error, read.template, read.warnings, read.target_size) == ("", None, (), 1)


def test_a_garbled_template_is_only_a_warning(grpc_server, fleet_of):
    read = status(fleet_of(web=grpc_server.add_group("web", template=encode((2, b'{"kind": "Node"}')))))
    assert (read.error, read.template, len(read.warnings)) == ("", None, 1)


def test_an_increase_that_may_still_land_is_not_repeated(grpc_server, fleet_of):
    fleet = fleet_of(web=grpc_server.add_group("web"))
    grpc_server.stall = "before"
    with pytest.raises(OutcomeUnknown, match="DEADLINE_EXCEEDED"):
        fleet.grow("web", 0, 2)
    with pytest.raises(NotNow):
        fleet.grow("web", 0, 2)
    grpc_server.resume.set()
    wait_for(lambda: len(grpc_server.machines("web")) == 2)
    fleet.grow("web", 2, 3)
    assert grpc_server.size("web") == 3


def test_a_refusal_that_changed_nothing_is_a_plain_failure(grpc_server, fleet_of):
    fleet = fleet_of(web=grpc_server.add_group("web"))
    grpc_server.errors["NodeGroupIncreaseSize"] = grpc.StatusCode.FAILED_PRECONDITION
    with pytest.raises(ProviderError, match="the cloud said no"):
        fleet.grow("web", 0, 2)


def test_a_reset_stream_is_no_answer(grpc_server, fleet_of):
    fleet = fleet_of(web=grpc_server.add_group("web"))
    grpc_server.errors["NodeGroupIncreaseSize"] = grpc.StatusCode.INTERNAL
    with pytest.raises(OutcomeUnknown):
        fleet.grow("web", 0, 2)


def test_a_deleted_instance_that_is_still_listed_is_not_deleted_again(grpc_server, fleet_of):
    block = grpc_server.add_group("web", 3)
    grpc_server.lagging = True
    first, second, _ = grpc_server.machines("web")
    fleet = fleet_of(web=block)
    for each in (first, first, second):
        fleet.remove("web", each, None)
    with pytest.raises(NotNow, match="still shrinking"):
        fleet_of(web=block).remove("web", first, None)
    assert grpc_server.size("web") == 1


def test_a_deletion_names_the_node_and_its_labels(grpc_server, fleet_of):
    fleet = fleet_of(web=grpc_server.add_group("web", 1))
    fleet.remove("web", grpc_server.machines("web")[0], Node("node-1", labels=Labels(team="shop")))
    [sent] = grpc_server.deleted
    assert (decode(sent, 2), decode(sent, 3)) == ([b"node-1"], [encode((1, "team"), (2, "shop"))])


def test_unlisted_capacity_is_cancelled_with_a_negative_delta(grpc_server, fleet_of):
    fleet = fleet_of(web=grpc_server.add_group("web", 3, in_stock=False, lists_failures=False))
    assert fleet.cancel("web", 3, 1) == grpc_server.size("web") == 1


def test_a_failed_instance_that_has_a_node_is_not_cancelled(grpc_server, fleet_of, control_plane):
    fleet = fleet_of(web=grpc_server.add_group("web", 2, in_stock=False))
    registered, failed = grpc_server.groups["web"].instances
    control_plane.api.create(a_node("late", providerID=registered))
    assert fleet.cancel("web", 2, 0) == 1
    assert [decode(each, 1) for each in grpc_server.deleted] == [[failed.encode()]]


def test_bad_tls_is_named_and_stops_no_other_group(grpc_mutual_tls, fleet_of, tmp_path):
    good = grpc_mutual_tls.add_group("web")
    (tmp_path / "other").mkdir()
    stranger = Certificates(tmp_path / "other").client
    faults = {
        "no-tls": (None, "`tls`"),
        "no-certificate": ({"cacert": good["tls"]["cacert"]}, "`tls`"),
        "unknown-client": (stranger | {"cacert": good["tls"]["cacert"]}, "`tls`"),
        "unknown-server": (good["tls"] | {"cacert": stranger["cacert"]}, "`tls`"),
        "absent-file": (good["tls"] | {"key": str(tmp_path / "absent")}, "cannot read the TLS file"),
        "not-pem": (good["tls"] | {"key": "/dev/null"}, "not in PEM format"),
    }
    fleet = fleet_of(web=good, **{name: grpc_mutual_tls.block(name, tls=tls) for name, (tls, _) in faults.items()})
    errors = {each.name: each.error for each in fleet.read()}
    assert errors.pop("web") == ""
    assert {name: faults[name][1] in error for name, error in errors.items()} == dict.fromkeys(faults, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"address": "provider"}, "HOST:PORT"),
        ({"address": "https://provider:8086"}, "HOST:PORT"),
        ({"tls": {"cacert": "ca.crt", "cert": "tls.crt"}}, "both cert and key"),
    ],
)
def test_a_bad_block_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        a_config({"web": {"type": "externalgrpc", "address": "provider:8086", "id": "web", **options}})


def test_discovery_lists_the_servers_groups(grpc_server):
    grpc_server.add_group("web", 2, maximum=7)
    [found] = discover({"address": grpc_server.address})
    assert found.provider == {"type": "externalgrpc", "address": grpc_server.address, "id": "web"}
    assert (found.status.target_size, found.status.max_size) == (2, 7)
    assert (found.options, found.price_per_hour) == ({}, None)


@pytest.mark.parametrize(
    ("period", "unneeded"),
    [
        pytest.param((2, 3), (3, encode((1, 300 * 10**9))), id="up-to-1.34"),
        pytest.param((4, 5), (8, encode((1, 300))), id="from-1.35"),
    ],
)
def test_discovery_reads_prices_and_options_in_either_numbering(grpc_server, period, unneeded):
    template = encode((2, encode_node({"team": "shop"}, [], {"cpu": "4"}, {})))
    grpc_server.add_group("web", template=template, options=encode(unneeded, (6, 1)))
    grpc_server.price, grpc_server.period_fields = 0.25, period
    [found] = discover({"address": grpc_server.address})
    assert found.price_per_hour == 0.25
    assert found.options == {"scaledownunneededtime": "5m", "zeroormaxnodescaling": "true"}
