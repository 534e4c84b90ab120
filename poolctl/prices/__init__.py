"""Prices from outside the config: a table, and the clouds' price services through a cache."""
