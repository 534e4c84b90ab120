"""Break each rule in turn, in a copy of poolctl, and check that the scheduler's recorded answers show it."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import poolctl
from tests.predicates.differential.comparison import DEVICE_FILTER, FILTERS, SCORES, disagreements
from tests.predicates.differential.faults import DEVICE_FAULTS, FAULTS
from tests.predicates.differential.recording import record, replay

_MODULE = "tests.predicates.differential.break_rules"


def _first_to_disagree(options, without=None):
    """A rule that raises instead is not counted as caught: it ends the run."""
    outcomes = replay(options.folder, options.clusters, options.devices)
    return next((f"cluster {each.seed}" for each in outcomes if any(disagreements(each, without))), "")


def _with_faults(options):
    with tempfile.TemporaryDirectory() as copy:
        # `python -m` imports from the working directory first.
        shutil.copytree(Path(poolctl.__file__).parent, Path(copy, "poolctl"))
        Path(copy, "tests").symlink_to(Path(__file__).parents[2])
        command = [sys.executable, "-B", "-m", _MODULE, options.folder.resolve(), f"--clusters={options.clusters}"]
        command += ["--devices"] * options.devices
        for file, faults in (DEVICE_FAULTS if options.devices else FAULTS).items():
            path = Path(copy, "poolctl", file)
            source = path.read_text()
            for name, right, wrong in (each for each in faults if options.only in each[0]):
                if source.count(right) != 1:
                    sys.exit(f"{file} should have this once, for the fault '{name}': {right}")
                path.write_text(source.replace(right, wrong))
                done = subprocess.run([*command, "--as-it-is"], cwd=copy, stdout=subprocess.PIPE, text=True, check=True)
                yield name, done.stdout.strip()
            path.write_text(source)


def _broken(options):
    for name in [DEVICE_FILTER] if options.devices else (*FILTERS, *SCORES.values()):
        if options.only in f"without {name}":
            yield f"without {name}", _first_to_disagree(options, name)
    yield from _with_faults(options)


def main():
    parser = argparse.ArgumentParser(f"python -m {_MODULE}", description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the scheduler's answers, which a later run reuses")
    parser.add_argument("--clusters", type=int, default=3000)
    parser.add_argument("--only", default="", help="just the faults with this in their name")
    parser.add_argument("--as-it-is", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--devices", action="store_true", help="clusters that have device claims as well")
    options = parser.parse_args()
    if options.as_it_is:
        return print(_first_to_disagree(options))
    record(options.folder, options.clusters, options.devices)
    if first := _first_to_disagree(options):
        return f"poolctl disagrees with the scheduler on {first} before anything is broken"
    results = []
    for name, caught in _broken(options):
        print(f"{name}: {f'caught by {caught}' if caught else 'MISSED'}", flush=True)
        results.append(bool(caught))
    print(f"{sum(results)} of {len(results)} faults were caught")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
