"""Writing a first config from a cluster and from the Cluster Autoscaler that runs in it."""
