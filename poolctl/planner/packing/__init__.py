"""Choosing machines for counts of pod shapes. It sees only numbers; `solve.py` is the way in.

An item is a pod shape, a machine is something that can be bought, and a bin is one node with its pods. A pattern is
the pods of one node, and a fleet is a number of nodes of each machine. Brackets such as [I, M] give an array's shape,
in items and machines. Limits on work are judgements of planning time against price, and benchmarks/cost.py shows what
changing one does.
"""
