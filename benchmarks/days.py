"""Days of load that rises and falls: services that follow a wave, and batch jobs that may not be evicted."""

import csv
import math
from itertools import pairwise
from random import Random
from typing import NamedTuple

from benchmarks.linear_bound import linear_bound
from benchmarks.workloads import Pod, Workload

DAY_FILE = "day.csv"
SECONDS = 86400
_STEP = 600  # how often a made day's services are scaled


class Stay(NamedTuple):
    """One pod's time in the cluster."""

    app: str
    start: int
    end: int
    cpu: int  # millicores
    memory: int  # MiB
    evictable: bool


def read_day(data):
    path = data / DAY_FILE
    if not path.is_file():
        raise SystemExit(f"{data} has no {DAY_FILE}; the rows named made-N need none")
    with open(path) as file:
        return [
            Stay(row["app"], *map(_amount, map(row.get, ("start", "end", "cpu", "memory"))), row["evictable"] == "true")
            for row in csv.DictReader(file)
        ]


def _amount(text):
    return int(text.rstrip("smMi"))


def made_day(seed):
    """The seed also draws the day's character: how many services, of what sizes, how deep and how noisy the wave."""
    random = Random(seed)
    services, trough, noise = random.randint(20, 45), random.uniform(0.3, 0.6), random.uniform(0.01, 0.05)
    cores = random.choice([(250, 500, 1000, 2000, 3000, 4000), (100, 250, 500, 1000, 2000), (500, 1000, 2000)])
    gibibytes = random.choice([(1, 2, 3, 4, 6), (1, 2, 2, 3), (2, 4, 4, 8)])
    stays = []
    for number in range(services):
        cpu = random.choice(cores)
        memory = cpu * random.choice(gibibytes) * 1024 // 1000
        most, peak, started = random.randint(4, 30), random.uniform(11, 17) * 3600, []
        for at in range(0, SECONDS + 1, _STEP):
            wave = trough + (1 - trough) * (1 + math.cos((at - peak) * math.tau / SECONDS)) / 2
            wanted = max(2, round(most * wave * random.gauss(1, noise))) if at < SECONDS else 0
            started += [at] * (wanted - len(started))
            while len(started) > wanted:
                stays.append(Stay(f"svc-{number}", started.pop(), at, cpu, memory, True))
    for number in range(random.randint(0, 30)):
        cpu, start = random.choice(cores[-3:]), random.randrange(0, SECONDS - 7200, 60)
        end, memory = start + random.randrange(900, 5400, 60), cpu * random.choice((2, 4, 8)) * 1024 // 1000
        stays += [Stay(f"job-{number}", start, end, cpu, memory, False)] * random.randint(2, 14)
    return stays


def write_arrivals(stays, path):
    rows = (
        f"{app}-{number},{app},{start}s,{end}s,{cpu}m,{memory}Mi,{str(evictable).lower()}"
        for number, (app, start, end, cpu, memory, evictable) in enumerate(stays)
    )
    path.write_text("\n".join(["name,app,start,end,cpu,memory,evictable", *rows]))


def present(stays, moment):
    return [each for each in stays if each.start <= moment < each.end]


def bound_at(stays, machines, moment):
    """The linear bound, in money an hour."""
    pods = [Pod(each.app, (each.cpu, each.memory, 0, 1)) for each in present(stays, moment)]
    return linear_bound(Workload(pods, machines)) if pods else 0.0


def bound_over_day(stays, machines):
    moments = sorted({min(moment, SECONDS) for each in stays for moment in (each.start, each.end)})
    return sum(bound_at(stays, machines, start) * (end - start) / 3600 for start, end in pairwise(moments))
