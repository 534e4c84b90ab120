"""Why one pod waits or one node stays, in full, and what would change that."""
