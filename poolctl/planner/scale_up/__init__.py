"""Finding room for what waits: on existing nodes first, then on the cheapest new ones."""
