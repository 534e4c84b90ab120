"""What the cloud sells, worked out apart from the planner."""

from itertools import product

from poolctl.model.offerings import ANY_OFFERING, OfferingKey


def offerings_of(world, group):
    """Those of a group that chooses. A group that does not is given no say in them."""
    if not group.choose:
        return [ANY_OFFERING]
    names = [each.name for each in world.config.machine_types]
    return [OfferingKey(*each) for each in product(names, group.choose.zones, group.choose.capacity_types)]
