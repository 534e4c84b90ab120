"""What one cycle should do. Pure: no I/O and no clock."""
