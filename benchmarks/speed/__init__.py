"""How long planning takes, and how much memory, on clusters up to the largest that Kubernetes supports."""
