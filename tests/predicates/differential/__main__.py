"""Compare poolctl's predicates with the real kube-scheduler on many random clusters, and report what was covered."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from tests.predicates.differential.comparison import DEVICE_FILTER, FILTERS, SCORES, disagreements, tally
from tests.predicates.differential.recording import record, replay


def main():
    parser = argparse.ArgumentParser("python -m tests.predicates.differential", description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the scheduler's answers, which a later run reuses")
    parser.add_argument("--clusters", type=int, default=10_000)
    parser.add_argument("--devices", action="store_true", help="clusters that have device claims as well")
    options = parser.parse_args()
    record(options.folder, options.clusters, options.devices)
    counts, wrong = Counter(), 0
    for outcome in replay(options.folder, options.clusters, options.devices):
        counts += tally(outcome)
        for line in disagreements(outcome):
            wrong += 1
            print(line)

    def share(*key):
        return f"{counts[key if key[1:] else key[0]] / counts['cases']:.1%}"

    print(f"{counts['clusters']:,} clusters, {counts['cases']:,} cases, {counts['nodes']:,} pairs of pod and node")
    print(f"bound: {share('bound')}; scored: {share('scored')}; disagreements: {wrong}")
    if options.devices:
        print(f"compared on one node only, since the scheduler gave up there: {counts['one_node']:,}")
    print("\n| filter | decided | narrowed |\n|---|---|---|")
    for name in [*FILTERS, DEVICE_FILTER] if options.devices else FILTERS:
        print(f"| `{name}` | {share('decides', name)} | {share('narrows', name)} |")
    print("\n| score | told nodes apart |\n|---|---|")
    for name in SCORES.values():
        print(f"| `{name}` | {share('ranks', name)} |")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
