"""Timing a program from start to finish, with its peak memory."""

import subprocess
import sys
from statistics import median
from typing import NamedTuple

# A child's peak memory starts at its parent's, so the parent has to be small.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)
"""
# These print how long one step takes, in a process of its own so that nothing is warm.
_JSON_LOAD = """
import json, sys, time
start = time.perf_counter()
data = json.load(open(sys.argv[1]))
print(time.perf_counter() - start)
"""
_DECIDE = """
import sys, time
from poolctl.cli.inputs import collect_rarely
from poolctl.config.load import load_config
from poolctl.kube.dump import read_dumps
from poolctl.model.times import parse_time
from poolctl.planner.planning import plan
config, state = load_config(sys.argv[1]), read_dumps([sys.argv[2]])
collect_rarely()
start = time.perf_counter()
result = plan(state, config, parse_time(sys.argv[3]))
print(time.perf_counter() - start)
print(result.model_dump_json())
"""


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    output: str
    cpu_seconds: float = 0.0  # of the whole process


def timed(*command):
    launcher = [sys.executable, "-c", _LAUNCH, *map(str, command)]
    output = subprocess.run(launcher, stdout=subprocess.PIPE, text=True, check=True).stdout
    output, seconds, kibibytes, cpu = output.rsplit(maxsplit=3)
    return Run(float(seconds), int(kibibytes) / 1024, output, float(cpu))


def _step(script, *arguments):
    run = timed(sys.executable, "-c", script, *arguments)
    seconds, _, output = run.output.partition("\n")
    return Run(float(seconds), run.mebibytes, output)


def json_load(dump):
    return _step(_JSON_LOAD, dump)


def decide(config, dump, now):
    """The planner alone, once the dump has been read."""
    return _step(_DECIDE, config, dump, now)


def middle(measure, runs):
    """The median time and the highest memory of so many runs, which must all give the same output."""
    found = [measure() for _ in range(runs)]
    assert len({each.output for each in found}) == 1, "the same input gave different plans"
    seconds, cpu = median(each.seconds for each in found), median(each.cpu_seconds for each in found)
    return Run(seconds, max(each.mebibytes for each in found), found[0].output, cpu)
