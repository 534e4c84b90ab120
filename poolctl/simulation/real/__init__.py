"""Replaying a real cluster. A dump or a snapshot is treated as a recording in which nothing changes."""
