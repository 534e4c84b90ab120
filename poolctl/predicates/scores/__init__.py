"""Rules that rank the nodes that a pod fits."""
