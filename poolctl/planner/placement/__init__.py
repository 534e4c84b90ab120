"""Putting pods on nodes that exist or are paid for."""
