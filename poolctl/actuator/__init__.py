"""Carrying a plan out safely."""
