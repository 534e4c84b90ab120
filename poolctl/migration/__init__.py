"""Writing a first config from a cluster and from the Cluster Autoscaler or Karpenter that runs in it."""
