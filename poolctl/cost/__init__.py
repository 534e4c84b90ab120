"""Who costs what, and what could be saved. Like the planner, it does no I/O."""
