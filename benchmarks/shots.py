"""Precision and recall of the scan's shots, beside PySceneDetect's detectors at their defaults.

Run `python -m benchmarks.shots [tuning]`. A cut counts as found within one frame. A dissolve or a fade counts
as found if any boundary touches it. More boundaries in one transition are not held against a detector.
"""

import collections
import itertools
import sys

import scenedetect

import isolated_decode as iso

from . import edits

EDITS = 20
KINDS = "cut", "dissolve", "fade"
PEERS = {
    "ContentDetector": ["ContentDetector"],
    "AdaptiveDetector": ["AdaptiveDetector"],
    "HistogramDetector": ["HistogramDetector"],
    "HashDetector": ["HashDetector"],
    "ThresholdDetector": ["ThresholdDetector"],
    "Adaptive and Threshold": ["AdaptiveDetector", "ThresholdDetector"],
}


def ours(path):
    (record,) = iso.scan(path, checks="picture")
    return [(a["end_frame"], b["start_frame"]) for a, b in itertools.pairwise(record.checks["shots"])]


def theirs(path, detector):
    scenes = scenedetect.detect(str(path), getattr(scenedetect, detector)())
    return [(start.frame_num,) * 2 for start, _ in scenes[1:]]


def count(found, events, counts):
    def touches(span, event):
        return span[0] <= event[2] + 1 and event[1] - 1 <= span[1]

    transitions = [event for event in events if event[0] in KINDS]
    for event in transitions:
        kind, start, stop = event
        counts[kind] += 1
        counts[f"found {kind}"] += any(touches(span, event) for span in found)
        counts["mixed"] += stop - start
        counts["left out"] += sum(any(a <= frame < b for a, b in found) for frame in range(start, stop))
    for span in found:
        counts["dropped"] += span[1] - span[0]
        if not any(touches(span, event) for event in transitions):
            counts["false"] += 1
            counts.update({f"false in {event[0]}" for event in events if touches(span, event)})
    counts.update(event[0] for event in events if event[0] not in KINDS)


def main():
    totals = collections.defaultdict(collections.Counter)
    for seed in range(EDITS):
        path, events = edits.edit(sys.argv[1] if sys.argv[1:] else "held-out", seed)
        count(ours(path), events, totals["isolated_decode"])
        found = {name: theirs(path, name) for name in set(itertools.chain(*PEERS.values()))}
        for name, detectors in PEERS.items():
            count({span for detector in detectors for span in found[detector]}, events, totals[name])
    own = totals["isolated_decode"]
    print(", ".join(f"{own[kind]} of kind {kind}" for kind in (*KINDS, "flash", "pan")))
    print("| Detector | Precision | Cuts | Dissolves | Fades | False in flashes | False in pans |")
    for name, counts in totals.items():
        right = sum(counts[f"found {kind}"] for kind in KINDS)
        shares = [right / max(right + counts["false"], 1), *(counts[f"found {k}"] / counts[k] for k in KINDS)]
        cells = [f"{share:.0%}" for share in shares] + [counts["false in flash"], counts["false in pan"]]
        print(f"| {name} | {' | '.join(map(str, cells))} |")
    print(f"Of the {own['mixed']} frames in transitions, {own['left out']} are in no shot.")
    print(f"Nor are {own['dropped'] - own['left out']} others.")


if __name__ == "__main__":
    main()
