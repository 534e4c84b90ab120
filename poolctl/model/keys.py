"""Label, annotation and taint keys. A tuple lists poolctl's key first, then the aliases that mean the same."""

HOSTNAME = "kubernetes.io/hostname"
OS = "kubernetes.io/os"
ARCH = "kubernetes.io/arch"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
INSTANCE_TYPES = (INSTANCE_TYPE, "beta.kubernetes.io/instance-type")
ZONE = "topology.kubernetes.io/zone"
ZONES = (ZONE, "failure-domain.beta.kubernetes.io/zone")
REGION = "topology.kubernetes.io/region"
REGIONS = (REGION, "failure-domain.beta.kubernetes.io/region")
CAPACITY_TYPE = "karpenter.sh/capacity-type"
INSTANCE_PREFIX = "karpenter.k8s.aws/instance-"

# On nodes.
CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
POOL = "poolctl.io/pool"
POOLS = (POOL, "scaler.titus.netflix.com/resource-pool")
NODE_GROUP = "poolctl.io/node-group"
REMOVABLE = ("poolctl.io/removable", "node.titus.netflix.com/removable")
UNREMOVABLE = ("poolctl.io/unremovable", "node.titus.netflix.com/unremovable")
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
UNNEEDED_SINCE = "poolctl.io/unneeded-since"  # annotation, RFC 3339
DRAIN_REASON = "poolctl.io/drain-reason"  # annotation: the Removal.reason of a leaving node
DRAINED_BY = "poolctl.io/drained-by"  # annotation: the namespace of the controller that drains it
BOOTED = "poolctl.io/booted"  # annotation, RFC 3339: when the controller first saw that it had finished booting
BOOTED_AS = "poolctl.io/booted-as"  # annotation: a digest of what the config said of its group's nodes at that time
RETRY_ROLLOUT = "poolctl.io/retry-rollout"  # annotation, from an operator: its pool's stopped rollout may try again
SIMULATED_IMAGE = "poolctl.io/simulated-image"  # annotation: what the simulated provider launched it with

# Taints.
OUTGOING = "poolctl.io/outgoing"  # PreferNoSchedule: it is due to be replaced
NEXT_TO_LEAVE = "poolctl.io/next-to-leave"  # PreferNoSchedule: consolidation would remove it first
HOLD = "poolctl.io/hold"
SCALING_DOWN = ("poolctl.io/scaling-down", "node.titus.netflix.com/scaling-down")
UNINITIALIZED = ("poolctl.io/uninitialized", "node.titus.netflix.com/uninitialized")
DECOMMISSIONING = ("poolctl.io/decommissioning", "node.titus.netflix.com/decommissioning")
EVACUATE = ("poolctl.io/evacuate", "taint.titus.netflix.com/evacuate")
PEER_REMOVAL_TAINTS = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
STARTUP_TAINT_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
STATUS_TAINT_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"

# On pods.
RESOURCE_POOLS = ("poolctl.io/resource-pools", "scaler.titus.netflix.com/resource-pool")
CAPACITY_GROUP = ("poolctl.io/capacity-group", "titus.netflix.com/capacity-group")
APPLICATION = ("poolctl.io/application", "v3.job.titus.netflix.com/application")
JOB_TYPE = ("poolctl.io/job-type", "v3.job.titus.netflix.com/type")
PREEMPTED_PODS = ("poolctl.io/preempted-pods", "preemption.netflix.com/preempted-pods")
SCHEDULED_IN_TROUGH = ("poolctl.io/scheduled-in-trough", "pod.titus.netflix.com/scheduled-in-trough")
TROUGH_NAME = ("poolctl.io/trough-name", "pod.titus.netflix.com/scheduled-trough-name")
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_TO_EVICT_LOCAL_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
POD_SCALE_UP_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
DAEMON_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
MIRROR = "kubernetes.io/config.mirror"
CONFIG_SOURCE = "kubernetes.io/config.source"
TOPOLOGY_POLICY = "topology-scheduling-policy.scheduling.sigs.k8s.io"
SUCCESSOR_FIRST = "poolctl.io/successor-first"  # annotation
RELEASED_FROM = "poolctl.io/released-from"  # annotation: the ReplicaSet that is making its successor
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
TEMPLATE_HASH = "pod-template-hash"
JOB_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
POD_GROUP = "scheduling.x-k8s.io/pod-group"  # label
VOLCANO_GROUP = "scheduling.k8s.io/group-name"  # annotation
CONSUMES_REQUEST = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)

# On pods and nodes.
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

# The only pod annotations that are read; all others are dropped on input.
POD_ANNOTATIONS = frozenset(
    {
        *RESOURCE_POOLS,
        *CAPACITY_GROUP,
        *APPLICATION,
        *JOB_TYPE,
        *PREEMPTED_PODS,
        *SCHEDULED_IN_TROUGH,
        *TROUGH_NAME,
        SAFE_TO_EVICT,
        SAFE_TO_EVICT_LOCAL_VOLUMES,
        POD_SCALE_UP_DELAY,
        DAEMON_POD,
        MIRROR,
        CONFIG_SOURCE,
        DO_NOT_DISRUPT,
        SUCCESSOR_FIRST,
        RELEASED_FROM,
        JOB_INDEX_FAILURES,
        DELETION_COST,
        VOLCANO_GROUP,
        *CONSUMES_REQUEST,
    }
)
# Likewise for nodes.
NODE_ANNOTATION_PREFIXES = ("poolctl.io/", "cluster.x-k8s.io/", SCALE_DOWN_DISABLED, DO_NOT_DISRUPT)
