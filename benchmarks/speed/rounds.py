"""Times one row: the readers take turns, round after round."""

import random
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from .processes import ReaderError
from .readers import OURS
from .truth import WrongAnswerError

FEWEST_ROUNDS, MOST_ROUNDS = 3, 101
# Once a quarter of a row's time is spent, only so many peers go on, and none this far behind the best.
MOST_FINALISTS, HOPELESS = 3, 1.25


@dataclass
class Result:
    times: dict  # Each reader's seconds per read, in each round that it took part in.
    problems: dict = field(default_factory=dict)  # The error that ended a reader's part.
    speed_up: float | None = None
    notes: list = field(default_factory=list)


def measure(work, readers, seconds):
    """Go on for about so many seconds, or for the fewest rounds if those take longer."""
    result = Result({reader.name: [] for reader in readers})
    with tempfile.TemporaryDirectory() as folder:
        work.begin(Path(folder))
        finalists = _take_turns(work, readers, seconds, result)
        ours = next((reader for reader in finalists if reader.name == OURS), None)
        peers = [result.times[reader.name] for reader in finalists if reader is not ours]
        if ours and peers:
            # Ratios within a round, because the machine's speed drifts from one round to the next.
            ratios = ([a / b for a, b in zip(peer, result.times[OURS], strict=True)] for peer in peers)
            result.speed_up = min(map(statistics.median, ratios))
            result.notes = work.notes(ours, min(map(statistics.median, peers)))
        for reader in readers:
            work.end(reader)
    return result


def _take_turns(work, readers, seconds, result):
    """Return the readers that took part in every round."""

    def each(action, order):
        passed = []
        for reader in order:
            try:
                action(reader)
                passed.append(reader)
            except (ReaderError, WrongAnswerError) as error:
                result.problems[reader.name] = error
        return [reader for reader in readers if reader in passed]

    readers = each(work.prepare, readers)
    started = time.monotonic()
    for turn in range(MOST_ROUNDS):
        # In another order each time: who goes first after a pause finds the machine's free memory cold.
        order = random.Random(turn).sample(readers, len(readers))
        readers = each(lambda r, turn=turn: result.times[r.name].append(work.seconds(r, turn)), order)
        if turn == 0 and [reader.name for reader in readers] == [OURS]:
            # No peer is right. Those that give other frames still show what the work may cost.
            readers += [r for r in order if isinstance(result.problems.get(r.name), WrongAnswerError)]
            result.times[OURS].clear()
            continue
        spent = time.monotonic() - started
        if OURS in result.problems or len(readers) < 2:
            break
        has_enough = len(result.times[OURS]) >= FEWEST_ROUNDS
        if has_enough and spent > seconds:
            break
        # A quick read's first rounds are too cold to judge a peer by.
        if spent > seconds / 4 and (has_enough or result.times[OURS][0] > 0.1):
            readers = _finalists(readers, result.times)
    return readers


def _finalists(readers, times):
    best = {reader.name: min(times[reader.name]) for reader in readers if reader.name != OURS}
    ranked = sorted(best, key=best.get)[:MOST_FINALISTS]
    kept = [name for name in ranked if best[name] < HOPELESS * best[ranked[0]]]
    return [reader for reader in readers if reader.name in (OURS, *kept)]
