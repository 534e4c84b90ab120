"""Where a pod may run, and where the scheduler prefers it."""
