"""Pods, nodes, resources and selectors, as plain immutable values."""
