"""What one cycle knows: the time, the node groups, their templates, and the nodes as rows of a trial."""
