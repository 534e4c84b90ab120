"""The yardstick of the cost targets. It shares no code with the planner."""

from collections import Counter

import highspy


def linear_bound(workload):
    """The least price when nodes come in fractions and all nodes of one machine type pool their room."""
    program = highspy.Highs()
    program.silent()
    shapes = Counter(pod.requests for pod in workload.pods)
    example = {pod.requests: pod for pod in workload.pods}
    placed = {shape: [] for shape in shapes}
    for machine in workload.machines:
        nodes = program.addVariable(obj=machine.price)
        here = {shape: program.addVariable() for shape in shapes if machine.holds(example[shape])}
        for shape, pods in here.items():
            placed[shape].append(pods)
        for resource, offered in enumerate(machine.room):
            if offered and here:
                program.addConstr(sum(shape[resource] / offered * pods for shape, pods in here.items()) <= nodes)
    for shape, count in shapes.items():
        program.addConstr(sum(placed[shape]) >= count)
    program.run()
    return program.getObjectiveValue()
