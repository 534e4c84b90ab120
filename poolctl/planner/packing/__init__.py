"""Choosing machines for counts of pod shapes."""
