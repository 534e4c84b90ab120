import json

import pytest
import yaml

from poolctl.kube.dump import read_dumps
from poolctl.kube.snapshot import snapshot_document
from poolctl.model.catalogue import Catalogue, ListedType, ListedZone, Shortage, type_labels
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus
from poolctl.model.offerings import OfferingKey
from poolctl.model.resources import Resources


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("m6i.large", ["m", "m6i", "6", "large"]),
        ("c7i-flex.2xlarge", ["c", "c7i-flex", "7", "2xlarge"]),
        ("inf2.xlarge", ["inf", "inf2", "2", "xlarge"]),
        ("u-6tb1.metal", ["u", "u-6tb1", "1", "metal"]),
        ("c.large", [None, "c", None, "large"]),
        ("n2-standard-4", [None] * 4),
    ],
)
def test_labels_follow_from_the_name(name, expected):
    endings = ("category", "family", "generation", "size")
    assert [type_labels(name).get(f"karpenter.k8s.aws/instance-{each}") for each in endings] == expected


def test_a_quota_covers_its_families_in_one_capacity_type():
    quota = Shortage("", "quota", capacity_type="spot", families=("g5",))
    asked = [("g5.xlarge", "a", "spot"), ("g5.xlarge", "a", "on-demand"), ("g5g.xlarge", "a", "spot")]
    assert [quota.covers(OfferingKey(*each)) for each in asked] == [True, False, False]


@pytest.mark.parametrize(("write", "types"), [(json.dumps, 1400), (yaml.safe_dump, 3)])
def test_a_snapshot_keeps_the_catalogues(tmp_path, write, types):
    listed = tuple(
        ListedType(name, Resources({"cpu": 1930}), type_labels(name, "amd64", 2, 8192), ("a",), ("spot",))
        for name in (f"m{number}.large" for number in range(types))
    )
    catalogue = Catalogue(listed, (ListedZone("a", Labels(id="az1")),), complete=True)
    groups = tuple(GroupStatus(f"g{n}", catalogue=catalogue, shortages=(Shortage("out", zone="a"),)) for n in range(12))
    (path := tmp_path / "snapshot").write_text(write(snapshot_document(ClusterState(groups=groups), 0.0)))
    read = read_dumps([str(path)]).groups
    assert (read, hash(read[0].catalogue)) == (groups, hash(catalogue))
