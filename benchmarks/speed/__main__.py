"""Times our reader and its peers, in turns on one core. Prints a table for each group of rows.

A run of all the rows also draws docs/speed.svg.
"""

import argparse
import contextlib
import os
import statistics
import sys
from pathlib import Path

import psutil

from .processes import ReaderProcess
from .readers import OURS, OURS_ON_ONE_FILE, PEERS
from .rounds import measure
from .rows import GROUPS
from .truth import WrongAnswerError

CHART = Path(__file__).parents[2] / "docs/speed.svg"
SECONDS_PER_ROW, SECONDS_PER_QUICK_ROW = 4, 2


def parse_arguments():
    keys = "\n".join(f"{group.key}: {' '.join(row.key for row in group.rows)}" for group in GROUPS)
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        epilog=f"The groups and their rows:\n{keys}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="the rows or groups to run (default: all)")
    parser.add_argument("--quick", action="store_true", help="fewer rounds, by CPU time: for a busy machine")
    arguments = parser.parse_args()
    known = {item.key for group in GROUPS for item in (group, *group.rows)}
    if unknown := set(arguments.names) - known:
        parser.error(f"no row or group is named {min(unknown)}. There are:\n{keys}")
    return arguments


def run_group(group, rows, readers, *, is_quick):
    """Print the group's table, and return each row's speed-up: None where there is none to give."""
    names = [name for name in readers if name == OURS or any(name in row.peers for row in rows)]
    has_share = group.shows_decoders_share and not is_quick
    columns = [*names, "Speed-up", *["In the decoder"] * has_share]
    print(f"\n| {group.title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}", flush=True)
    speed_ups, notes = {}, []
    for row in rows:
        seconds = SECONDS_PER_QUICK_ROW if is_quick else SECONDS_PER_ROW
        result = measure(row.work, [readers[name] for name in (OURS, *row.peers)], seconds)
        speed_ups[row.name] = result.speed_up
        cells = [
            *(cell(result, name) for name in names),
            f"**{result.speed_up:.2f}**" if result.speed_up else "",
        ]
        if has_share:
            cells.append(decoders_share(row.work, result) if result.speed_up else "")
        print(f"| {row.name} | {' | '.join(cells)} |", flush=True)
        problems = [f"{name}: {str(error)[:120]}" for name, error in result.problems.items()]
        notes += [f"- {row.key}: {note}" for note in (*result.notes, *problems)]
    if notes:
        print("", *notes, sep="\n")
    return speed_ups


def cell(result, name):
    problem = result.problems.get(name)
    if problem and not isinstance(problem, WrongAnswerError):
        return "fails"
    if not result.times.get(name):
        return "wrong" if problem else ""
    milliseconds = 1000 * statistics.median(result.times[name])
    return f"{milliseconds:.{(milliseconds < 10) + (milliseconds < 100)}f}" + " (wrong)" * bool(problem)


def decoders_share(work, result):
    from .decoders_share import seconds_in_decoder  # It loads the worker's code, which no other row needs.

    return f"{seconds_in_decoder(work) / min(result.times[OURS]):.0%}"


def summary(group, speed_ups):
    values = list(filter(None, speed_ups.values()))
    count = f"{len(values)} of {len(group.rows)}" if len(values) < len(group.rows) else len(values)
    mean = statistics.geometric_mean(values)
    return f"{group.title}, {count} rows: geometric mean {mean:.2f}, lowest {min(values):.2f}"


def main():
    arguments = parse_arguments()
    names = set(arguments.names)
    chosen = [(group, [r for r in group.rows if not names or names & {group.key, r.key}]) for group in GROUPS]
    chosen = [(group, rows) for group, rows in chosen if rows]
    for _, rows in chosen:
        for row in rows:
            row.work.make_files()  # Now, while there are all cores to do it.
    os.sched_setaffinity(0, {psutil.Process().cpu_num()})  # Every reader and worker inherits this.
    print(f"Milliseconds{' of CPU time' * arguments.quick} per read.")
    with contextlib.ExitStack() as stack:
        clock = "cpu" if arguments.quick else "wall"
        readers = {
            name: stack.enter_context(contextlib.closing(ReaderProcess(name, clock)))
            for name in (OURS, OURS_ON_ONE_FILE, *PEERS)
        }
        results = [(g, run_group(g, rows, readers, is_quick=arguments.quick)) for g, rows in chosen]
    print()
    for group, speed_ups in results:
        if len(group.rows) > 1 and any(speed_ups.values()):
            print(summary(group, speed_ups))
    if missing := [name for _, speed_ups in results for name, value in speed_ups.items() if not value]:
        sys.exit(f"No speed-up could be measured for: {'; '.join(missing)}")
    if not names and not arguments.quick:
        from .chart import draw  # matplotlib takes a second to import.

        draw({group.title: speed_ups for group, speed_ups in results if group.is_charted}, CHART)


if __name__ == "__main__":
    main()
