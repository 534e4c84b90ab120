"""Run the seeds from FIRST to LAST, or replay one with its trace."""

import argparse
import json
import sys
import time

from tests.seeded.runs import failures, run_seed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.seeded", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?")
    parser.add_argument("--gangs", action="store_true", help="add PodGroups and ProvisioningRequests to each seed")
    options = parser.parse_args()
    if options.last is None:
        world = run_seed(options.first, options.gangs)
        print(json.dumps(world.document), *world.trace, sep="\n")
        return bool(world.violations)
    seeds, failed, began = range(options.first, options.last + 1), 0, time.process_time()
    if not seeds:
        parser.error("LAST is before FIRST")
    for line in failures(seeds, options.gangs):
        failed += 1
        print(line, flush=True)
    print(f"{failed} of {len(seeds)} seeds failed, at {(time.process_time() - began) / len(seeds):.2f} s of CPU each")
    return bool(failed)


sys.exit(main())
