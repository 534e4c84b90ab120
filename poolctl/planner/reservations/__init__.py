"""Capacity groups and headroom, kept as idle slots."""
