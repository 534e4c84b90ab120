"""Cluster state with undo, and the pod and node snapshots of each pool."""
