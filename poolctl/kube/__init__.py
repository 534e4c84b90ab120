"""Reading and writing Kubernetes objects."""
