"""Kubernetes objects as they are sent, with only the needed fields, and their conversion to the model.

Any optional field may be null. Numbers and booleans may come as strings, which is how plain YAML scalars are read.
"""
