"""Resizing node groups."""
