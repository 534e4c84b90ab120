"""Replaying a workload over virtual time."""
