"""The scheduled loop."""
