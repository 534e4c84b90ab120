"""Real Kubernetes parts for tests and benchmarks."""
