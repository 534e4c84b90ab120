"""The cluster as it stands, pool by pool. Nothing is planned."""
