"""Running seeds."""

import logging
import traceback
from contextlib import contextmanager
from random import Random

import structlog

from tests.seeded import faults, gangs, notices, rollouts, scenario  # noqa: F401 (some only register faults and invariants)
from tests.seeded.world import World


def run_seed(seed, with_gangs=False):
    """The world as it ended. Its `violations` are empty if all went well."""
    world = World(seed, scenario.a_config(Random(seed)))
    try:
        with _no_logs():
            scenario.populate(world)
            faults.inject(world)
            rollouts.inject(world)
            if with_gangs:
                gangs.inject(world)
            world.run()
    except Exception as error:
        world.note(traceback.format_exc())
        world.violations.append(("nothing_raises", repr(error)))
    return world


def failures(seeds, with_gangs=False):
    """A line for each seed that fails."""
    for seed in seeds:
        for name, problem in run_seed(seed, with_gangs).violations[:1]:
            yield f"seed {seed}: {name}: {problem}"


@contextmanager
def _no_logs():
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        yield
    finally:
        structlog.configure(**before)
