"""The Node conditions by which an agent reports lasting damage to a node that may still be Ready."""

from typing import NamedTuple


class Fault(NamedTuple):
    part: str
    when: bool  # the status that reports it
    tolerated: float = 1800.0  # seconds. These are the waits of EKS's own node repair, which its agent is tuned for


FAULTS = {
    # EKS's node monitoring agent.
    "KernelReady": Fault("kernel", False),
    "ContainerRuntimeReady": Fault("container runtime", False),
    "StorageReady": Fault("disk", False),
    "NetworkingReady": Fault("network", False),
    "AcceleratedHardwareReady": Fault("accelerator", False, 600.0),
    # Node Problem Detector.
    "KernelDeadlock": Fault("kernel", True),
    "ContainerRuntimeUnhealthy": Fault("container runtime", True),
    "CorruptDockerOverlay2": Fault("container runtime", True),
    "ReadonlyFilesystem": Fault("disk", True),
    # A network plug-in, or the cloud's route controller.
    "NetworkUnavailable": Fault("network", True),
}
