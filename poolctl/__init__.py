"""A Kubernetes node autoscaler and resource-pool capacity controller."""
