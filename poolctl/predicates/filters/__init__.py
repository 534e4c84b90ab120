"""Rules that keep a pod off a node."""
