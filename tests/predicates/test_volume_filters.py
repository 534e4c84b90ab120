"""Disks, claims and attach limits. Node a is in zone a, and node b in zone b."""

from poolctl.model.keys import REGION, ZONE
from poolctl.testing import a_claim, a_csi_node, a_node, a_pod, a_storage_class, a_volume
from poolctl.testing.storage import DRIVER
from tests.predicates.tables import refusals, table

NODES = [a_node("a", zone="a"), a_node("b", zone="b")]
POD = a_pod(claims=["data"])


def everywhere(code):
    return {"a": code, "b": code}


def bound(name="data", access="ReadWriteOnce", **volume):
    return [a_claim(name, volume=name, access=access), a_volume(name, claim=f"default/{name}", **volume)]


def user(*claims):
    return a_pod("other", node="a", claims=claims)


def stored(kind, body, **metadata):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": DRIVER, **metadata}, **body}


def changed(claim, part, **fields):
    return claim | {part: claim.get(part, {}) | fields}


CLAIM, VOLUME = bound()
UNUSABLE = everywhere("UnusableClaim")
EPHEMERAL = changed(a_pod(volumes=[{"name": "tmp", "ephemeral": {}}]), "metadata", uid="1")


def ephemeral_claim(uid):
    claim, volume = bound("pod-tmp", zone="a")
    return [changed(claim, "metadata", ownerReferences=[{"kind": "Pod", "uid": uid, "controller": True}]), volume]


@table(
    reachable_everywhere=(POD, [*NODES, *bound()], {}),
    node_affinity=(POD, [*NODES, *bound(zone="a")], {"b": "VolumeNodeConflict"}),
    zone_label=(POD, [*NODES, *bound(labels={ZONE: "a"})], {"b": "VolumeZoneConflict"}),
    several_zones=(POD, [*NODES, *bound(labels={ZONE: "a__b"})], {}),
    beta_zone_label=(
        POD,
        [*NODES, *bound(labels={"failure-domain.beta.kubernetes.io/zone": "a"})],
        {"b": "VolumeZoneConflict"},
    ),
    region_label=(POD, [*NODES, *bound(labels={REGION: "east"})], everywhere("VolumeZoneConflict")),
    zoneless_node_passes=(POD, [a_node(), *bound(labels={ZONE: "a"})], {}),
    missing_claim=(POD, NODES, UNUSABLE),
    missing_volume=(POD, [*NODES, CLAIM], UNUSABLE),
    lost_claim=(POD, [*NODES, changed(CLAIM, "status", phase="Lost"), VOLUME], UNUSABLE),
    deleted_claim=(
        POD,
        [*NODES, changed(CLAIM, "metadata", deletionTimestamp="2026-01-01T00:00:00Z"), VOLUME],
        UNUSABLE,
    ),
    once_pod_in_use=(POD, [*NODES, *bound(access="ReadWriteOncePod"), user("data")], everywhere("ClaimInUse")),
    once_pod_may_move=(user("data"), [*NODES, *bound(access="ReadWriteOncePod"), POD], {}),
    other_modes_may_be_shared=(POD, [*NODES, *bound(), user("data")], {}),
    ephemeral_claim=(EPHEMERAL, [*NODES, *ephemeral_claim("1")], {"b": "VolumeNodeConflict"}),
    ephemeral_claim_not_made_yet=(EPHEMERAL, NODES, UNUSABLE),
    ephemeral_claim_of_an_earlier_pod=(EPHEMERAL, [NODES[0], *ephemeral_claim("0")], {"a": "UnusableClaim"}),
)
def test_bound_claims(pod, objects, expected):
    assert refusals(pod, objects) == expected


def pending(name="data", **options):
    return a_claim(name, storage_class="fast", **options)


def free(name="disk", **options):
    return a_volume(name, storage_class="fast", node="a", **options)


DYNAMIC = [*NODES, a_storage_class("fast")]
LOCAL = [*NODES, a_storage_class("fast", provisioner="kubernetes.io/no-provisioner")]
NONE_LEFT = everywhere("NoVolumeAvailable")
ONLY_A = {"b": "NoVolumeAvailable"}
TRACKED = [
    stored("CSIDriver", {"spec": {"storageCapacity": True}}),
    stored(
        "CSIStorageCapacity",
        {"storageClassName": "fast", "capacity": "5Gi", "nodeTopology": {"matchLabels": {ZONE: "a"}}},
        namespace="default",
    ),
]


@table(
    provisioned_anywhere=(POD, [*DYNAMIC, pending()], {}),
    allowed_topologies=(POD, [*NODES, a_storage_class("fast", zones=["a"]), pending()], ONLY_A),
    immediate=(POD, [*NODES, a_storage_class("fast", volumeBindingMode="Immediate"), pending()], UNUSABLE),
    no_such_class=(POD, [*NODES, pending()], UNUSABLE),
    selected_node=(
        POD,
        [*DYNAMIC, pending(annotations={"volume.kubernetes.io/selected-node": "a"})],
        {"b": "ClaimOnOtherNode"},
    ),
    shared_claim_follows_its_first_user=(POD, [*DYNAMIC, pending(), user("data")], {"b": "ClaimPinned"}),
    storage_capacity=(POD, [*DYNAMIC, *TRACKED, pending()], {"b": "InsufficientStorage"}),
    too_large_for_the_capacity=(POD, [*DYNAMIC, *TRACKED, pending(size="6Gi")], everywhere("InsufficientStorage")),
    local_volume=(POD, [*LOCAL, pending(), free()], ONLY_A),
    volume_without_a_status=(POD, [*LOCAL, pending(), free() | {"status": {}}], ONLY_A),
    too_small=(POD, [*LOCAL, pending(size="2Gi"), free()], NONE_LEFT),
    other_access_mode=(POD, [*LOCAL, pending(access="ReadWriteMany"), free()], NONE_LEFT),
    other_volume_mode=(POD, [*LOCAL, pending(volumeMode="Block"), free()], NONE_LEFT),
    unselected=(POD, [*LOCAL, pending(selector={"matchLabels": {"a": "b"}}), free()], NONE_LEFT),
    set_aside_for_it=(POD, [*LOCAL, pending(), free(claim="default/data")], ONLY_A),
    set_aside_for_another=(POD, [*LOCAL, pending(), free(claim="default/logs")], NONE_LEFT),
    taken_by_another_pod=(POD, [*LOCAL, pending(), pending("logs"), free(), user("logs")], NONE_LEFT),
    one_volume_for_two_claims=(a_pod(claims=["data", "logs"]), [*LOCAL, pending(), pending("logs"), free()], NONE_LEFT),
)
def test_unbound_claims(pod, objects, expected):
    assert refusals(pod, objects) == expected


def attached(volume):
    spec = {"attacher": DRIVER, "nodeName": "a", "source": {"persistentVolumeName": volume}}
    return stored("VolumeAttachment", {"spec": spec})


def limited(count):
    return [*NODES, a_csi_node("a", {DRIVER: count}), *bound("logs")]


FULL = {"a": "TooManyVolumes"}


@table(
    below_the_limit=(POD, [*limited(2), *bound(), user("logs")], {}),
    at_the_limit=(POD, [*limited(1), *bound(), user("logs")], FULL),
    other_driver=(POD, [*limited(1), *bound(driver="efs.csi.aws.com"), user("logs")], {}),
    shared_volume_attaches_once=(a_pod(claims=["logs"]), [*limited(1), user("logs")], {}),
    shared_volume_counts_for_others=(POD, [*limited(1), *bound(), user("logs"), a_pod("x", claims=["logs"])], FULL),
    leftover_attachment=(POD, [*limited(1), *bound(), attached("logs")], FULL),
    attachment_in_use_counts_once=(POD, [*limited(2), *bound(), user("logs"), attached("logs")], {}),
    unbound_claim_counts=(POD, [*limited(1), a_storage_class("fast"), pending(), user("logs")], FULL),
    pod_without_volumes=(a_pod(), [*limited(0), user("logs")], {}),
)
def test_attach_limits(pod, objects, expected):
    assert refusals(pod, objects) == expected


def meeting(kind, ours, theirs, expected):
    pod, other = (
        a_pod(name, volumes=[{"name": "disk", kind: source}], node=node)
        for name, source, node in (("pod", ours, None), ("other", theirs, "a"))
    )
    return pod, [*NODES, other], expected


READ = {"readOnly": True}
EBS, PD, ISCSI, RBD = {"volumeID": "v"}, {"pdName": "d"}, {"iqn": "i"}, {"image": "i", "monitors": ["m1", "m2"]}
CONFLICT = {"a": "DiskConflict"}


@table(
    ebs_is_never_shared=meeting("awsElasticBlockStore", EBS | READ, EBS | READ, CONFLICT),
    other_ebs_volume=meeting("awsElasticBlockStore", EBS, {"volumeID": "w"}, {}),
    pd_readers=meeting("gcePersistentDisk", PD | READ, PD | READ, {}),
    pd_writer_meets_reader=meeting("gcePersistentDisk", PD, PD | READ, CONFLICT),
    pd_reader_meets_writer=meeting("gcePersistentDisk", PD | READ, PD, CONFLICT),
    iscsi_readers=meeting("iscsi", ISCSI | READ, ISCSI | READ, {}),
    iscsi_writers=meeting("iscsi", ISCSI, ISCSI, CONFLICT),
    rbd_with_a_monitor_in_common=meeting("rbd", RBD, RBD | {"monitors": ["m2"]}, CONFLICT),
    rbd_with_other_monitors=meeting("rbd", RBD, RBD | {"monitors": ["m3"]}, {}),
    rbd_in_another_pool=meeting("rbd", RBD, RBD | {"pool": "fast"}, {}),
)
def test_disk_conflicts(pod, objects, expected):
    assert refusals(pod, objects) == expected
