from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model.groups import GroupStatus
from poolctl.planner.planning import plan
from tests.cli.samples import NOW, a_config, a_member


def test_a_node_stays_where_its_provider_cannot_end_it_by_name():
    state, config = cluster_from_objects([a_member("n1")]), parse_config(a_config(settings={"scaleDownAfter": "0s"}))
    free, held = (plan(replace(state, groups=[GroupStatus("a", 1, no_removal=why)]), config, NOW) for why in ("", "no"))
    assert [each.name for each in free.remove_nodes] == ["n1"]
    assert [(each.reason, each.message) for each in held.kept_nodes] == [("ScaleDownOff", "no")]
