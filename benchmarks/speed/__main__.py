"""Times every reader on every row, interleaved on one core. Prints a table and draws a chart.

Usage: python -m benchmarks.speed [WORD ...]    Only rows whose names hold one of the words; no chart.
"""

import contextlib
import itertools
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from . import rows
from .chart import draw
from .readers import READERS, environment_for

# Rounds go on until each reader has had about this long, within the two bounds.
SECONDS_PER_ROW, FEWEST_ROUNDS, MOST_ROUNDS = 10.0, 5, 101
# After two rounds, a peer whose best time is this far behind the best of all is not timed again.
HOPELESS = 1.25


class Reader:
    def __init__(self, name):
        command = [sys.executable, "-m", "benchmarks.speed.readers", name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.name, self.process = (
            name,
            subprocess.Popen(command, env=environment_for(name), text=True, **pipes),
        )

    def read(self, row, frames, folder, *, checked):
        """Return the seconds taken on a copy that nobody has opened, or a word for what went wrong."""
        path = shutil.copy(row.path, Path(folder, f"{next(_names)}{row.path.suffix}"))
        print(json.dumps([str(path), frames, row.size, checked]), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        os.unlink(path)
        if "error" in answer:
            return "fails"
        if checked and not rows.is_right(row, frames, answer["frames"], exactly=self.name == "ours"):
            return "wrong"
        return answer["seconds"]


_names = itertools.count()


def measure(row, readers, folder):
    """Return each reader's seconds per read (the median of the rounds), and the decoder's share of ours."""
    selections, times, verdicts = row.selections(), {reader.name: [] for reader in readers}, {}
    floor = []
    for turn in range(MOST_ROUNDS):
        # In another order each time: who goes first after a pause finds the machine's free memory cold.
        for reader in random.Random(turn).sample(readers, len(readers)):
            results = [reader.read(row, frames, folder, checked=turn == 0) for frames in selections]
            if problem := next((result for result in results if isinstance(result, str)), None):
                verdicts[reader.name] = problem
            else:
                times[reader.name].append(statistics.mean(results))
        if turn < FEWEST_ROUNDS or times["ours"][-1] < 0.1:
            floor.append(statistics.mean(rows.seconds_in_decoder(row, frames) for frames in selections))
        best = min(min(values) for name, values in times.items() if values and name != "ours")
        has_had_its_time = (turn + 1) * best * len(selections) > SECONDS_PER_ROW
        if turn and (turn + 1) * best * len(selections) > 1:
            readers = [r for r in readers if r.name == "ours" or min(times[r.name] or [0]) < HOPELESS * best]
        readers = [reader for reader in readers if reader.name not in verdicts]
        if turn + 1 >= FEWEST_ROUNDS and has_had_its_time:
            break
    medians = {name: statistics.median(values) for name, values in times.items() if values}
    return medians | verdicts, min(floor) / min(times["ours"])


def main():
    chosen = [row for row in rows.ROWS if not sys.argv[1:] or any(word in row.name for word in sys.argv[1:])]
    for row in chosen:
        row.path  # noqa: B018  It is encoded now, while there are all cores to do it.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Every reader and worker inherits this.
    ratios, notes = {}, []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as processes:
        *readers, snap = map(Reader, [*READERS, "snap"])
        for reader in [*readers, snap]:
            processes.enter_context(reader.process)
            reader.read(rows.ROWS[0], [0], folder, checked=False)
        columns = [*READERS, "Speed-up", "In the decoder"]
        print(f"| Work | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for row in chosen:
            times, share = measure(row, readers, folder)
            best = min(time for name, time in times.items() if name != "ours" and isinstance(time, float))
            if row.seconds > 10:
                runs = [snap.read(row, row.selections()[0], folder, checked=False) for _ in range(6)]
                notes.append(
                    f"{row.name}, with snap=True: {best / statistics.median(runs):.1f} times the best peer"
                )
            ratios[row] = best / times["ours"]
            cells = [
                t if isinstance(t, str) else f"{1000 * t:.{int(t < 0.1)}f}" for t in map(times.get, READERS)
            ]
            print(
                f"| {row.name} | {' | '.join(cells)} | **{ratios[row]:.2f}** | {share:.0%} |",
                flush=True,
            )
    h264 = [ratio for row, ratio in ratios.items() if row.codec == "h264"] or [math.nan]
    print(
        f"\nH.264 rows: geometric mean {statistics.geometric_mean(h264):.2f}, lowest {min(h264):.2f}",
        *notes,
        sep="\n",
    )
    if not sys.argv[1:]:
        draw({row.name: ratio for row, ratio in ratios.items()}, Path(__file__).parents[2] / "docs/speed.svg")


main()
