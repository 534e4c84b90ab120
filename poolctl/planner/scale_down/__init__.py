"""Deciding which nodes leave, and why the others stay."""
