"""Run the benchmarks and print their tables as Markdown. The exit status is 1 if a target is missed."""

import argparse
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from benchmarks import choosing, cost, day, interruptions, live, replay, rollouts, shapes, soak
from benchmarks.rows import Options
from benchmarks.speed import table as speed
from benchmarks.workloads import MACHINE_LIST, TRACE

TABLES = [
    *speed.TABLES,
    *shapes.TABLES,
    *cost.TABLES,
    *live.TABLES,
    *day.TABLES,
    *interruptions.TABLES,
    *rollouts.TABLES,
    *choosing.TABLES,
    *replay.TABLES,
    *soak.TABLES,
]


def main():
    names = [row.name for table in TABLES for row in table.rows]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Rows: {', '.join(names)}.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name or a pattern such as 'planned-*' (default: all)")
    parser.add_argument("--data", type=Path, metavar="DIR", help=f"holds {TRACE} and {MACHINE_LIST}")
    parser.add_argument("--shapes", type=Path, metavar="PATH", help=f"{shapes.GENERATOR} or its folder, for shape-*")
    parser.add_argument("--baseline", metavar="COMMAND", help="an earlier poolctl, which shape-* is measured beside")
    parser.add_argument("--runs", type=int, default=1, help="how often to repeat what varies (default: 1)")
    arguments = parser.parse_args()
    for pattern in arguments.rows:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no row matches {pattern}; the rows are {', '.join(names)}")
    chosen = {name for name in names if any(fnmatch(name, pattern) for pattern in arguments.rows or ["*"])}
    of_shapes = {row.name for table in shapes.TABLES for row in table.rows}
    generator = arguments.shapes
    if generator and generator.is_dir():
        generator /= shapes.GENERATOR
    if not generator and not arguments.rows:
        chosen -= of_shapes
    if chosen & of_shapes and not (generator and generator.is_file()):
        parser.error(f"the shape-* rows need --shapes to name {shapes.GENERATOR}; see docs/performance.md")
    for file in (TRACE, MACHINE_LIST) if chosen - of_shapes else ():
        if not arguments.data:
            parser.error("these rows need --data; docs/performance.md says what it holds")
        if not (arguments.data / file).is_file():
            parser.error(f"{arguments.data} has no {file}; docs/performance.md says where it comes from")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    with tempfile.TemporaryDirectory(prefix="poolctl-benchmarks-") as scratch:
        options = Options(arguments.data, Path(scratch), arguments.runs, generator, arguments.baseline)
        met = [_print_table(table, chosen, options) for table in TABLES]
    return 0 if all(met) else 1


def _print_table(table, chosen, options):
    rows = [row for row in table.rows if row.name in chosen]
    if rows:
        print(f"\n### {table.title}\n")
        _print_line(["row", *table.columns, "met"])
        print("|---" * (len(table.columns) + 2) + "|")
    met = True
    for row in rows:
        result = row.measure(options)
        _print_line([f"`{row.name}`", *result.cells, "" if result.met is None else "yes" if result.met else "**no**"])
        met &= result.met is None or bool(result.met)
    return met


def _print_line(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    sys.exit(main())
