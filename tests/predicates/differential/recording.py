"""The scheduler's answers on disk, a batch to a file, so that a long run can be resumed and compared again."""

import gzip
import sys
from itertools import islice

import msgspec

from tests.predicates.differential.clusters import WITH_DEVICES
from tests.predicates.differential.scheduler import DEVICE_FLAGS, Outcome, schedule
from tests.support.control_plane import ControlPlane

BATCH = 100


def _batches(folder, clusters, devices):
    start = WITH_DEVICES if devices else 0
    return {folder / f"{first}.json.gz": range(first, first + BATCH) for first in range(start, start + clusters, BATCH)}


def record(folder, clusters, devices=False):
    folder.mkdir(parents=True, exist_ok=True)
    if missing := {path: seeds for path, seeds in _batches(folder, clusters, devices).items() if not path.exists()}:
        with ControlPlane(DEVICE_FLAGS if devices else ()) as plane:
            for path, seeds in missing.items():
                unfinished = path.with_suffix(".part")
                unfinished.write_bytes(gzip.compress(msgspec.json.encode(schedule(plane, seeds)), 3))
                unfinished.rename(path)
                print(f"scheduled {seeds.stop % WITH_DEVICES:,} clusters", file=sys.stderr)


def replay(folder, clusters, devices=False):
    batches = (gzip.decompress(path.read_bytes()) for path in _batches(folder, clusters, devices))
    return islice((each for batch in batches for each in msgspec.json.decode(batch, type=list[Outcome])), clusters)
