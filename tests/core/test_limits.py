import io
import math
import tracemalloc

import numpy as np
import pytest

import isolated_decode as iso
from isolated_decode.common import machine
from isolated_decode.limits import in_bytes

from ..corpus import FILES, PLAIN


@pytest.mark.parametrize(
    ("size", "expected"),
    [("2GiB", 2 << 30), ("1.5 MB", 1_500_000), ("64k", 64_000), ("10", 10), (math.inf, math.inf)],
)
def test_sizes(size, expected):
    assert in_bytes("memory", size) == expected


@pytest.mark.parametrize("limits", [{"memory": "lots"}, {"memory": "auto"}, {"stall": 0}, {"max_output": -1}])
def test_a_senseless_limit_is_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        iso.Limits(**limits)


@pytest.mark.parametrize(
    ("limit", "enough", "sources"),
    [
        ("max_input", PLAIN.stat().st_size, [PLAIN.read_bytes(), io.BytesIO(PLAIN.read_bytes())]),
        ("max_output", 100 * 128 * 192 * 3, [PLAIN]),
        ("max_pixels", 128 * 192, [PLAIN, FILES / "raw.h264", FILES / "av1.mp4"]),
        ("max_pixels", 192 * 288, [FILES / "resolution_change.mkv"]),
        ("max_frames", 100, [PLAIN, FILES / "h264.ts", FILES / "h264_bframes.avi"]),
    ],
)
@pytest.mark.one_in(5)
def test_a_limit_is_exact_and_costs_no_worker(limit, enough, sources):
    with (
        iso.Client(1, limits=iso.Limits(**{limit: enough})) as roomy,
        iso.Client(1, limits=iso.Limits(**{limit: enough - 1})) as tight,
    ):
        for source in sources:
            assert len(roomy.read(source).data) == 100
            with pytest.raises(iso.LimitExceededError, match=limit) as caught:
                tight.read(source)
            assert caught.value.limit == limit
        assert tight.stats().restarts == 0


def test_a_path_is_not_held_to_max_input():
    with iso.Client(1, limits=iso.Limits(max_input=10)) as client:
        assert client.probe(PLAIN).num_frames == 100


def test_every_limit_can_be_turned_off():
    with iso.Client(1, limits=iso.Limits(**dict.fromkeys(vars(iso.Limits()), math.inf))) as client:
        assert len(client.read(PLAIN.read_bytes()).data) == 100


@pytest.mark.parametrize(
    ("cpus", "ranks", "given", "expected"),
    [
        (2, "", (None, None), (2, 1)),
        (64, "", (None, None), (16, 4)),
        (64, "8", (None, None), (4, 2)),
        (8, "", (2, None), (2, 4)),
        (8, "", (None, 3), (2, 3)),
        (2, "8", (None, None), (1, 1)),
        (2, "", (5, None), (5, 1)),
    ],
)
def test_defaults_stay_within_the_cpus(monkeypatch, cpus, ranks, given, expected):
    monkeypatch.setattr(machine, "available_cpus", lambda: cpus)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert machine.workers_and_threads(*given) == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "self/cgroup": "0::/pod/job",
            "pod/cpu.max": "150000 100000",
            "pod/job/cpu.max": "max 100000",
            "pod/job/memory.max": "1000",
            "pod/job/memory.current": "900",
            "pod/job/memory.stat": "active_file 100\ninactive_file 200",
        },
        {
            "self/cgroup": "2:cpu,cpuacct:/docker/a\n1:memory:/docker/a",
            "cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000",
            "memory/memory.usage_in_bytes": "900",
            "memory/memory.stat": "total_inactive_file 300",
        },
    ],
)
def test_cgroups_bound_cpus_and_memory(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert (machine.available_cpus(), machine.available_memory()) == (1, 400)


@pytest.mark.parametrize(
    "frames",
    [
        iso.AtRate(2_000_000),
        iso.AtRate(2_000_000, snap=True),
        iso.Uniform(9_000_000, snap=True),
        iso.ClipAt(0, 9_000_000, fps=25),
        iso.ClipAt(0, 9_000_000, short="wrap"),
    ],
)
def test_a_selection_of_millions_is_refused_before_it_is_worked_out(client, frames):
    tracemalloc.start()
    try:
        with pytest.raises(iso.LimitExceededError, match=r"\d,\d{3},\d{3} frames of 192x128"):
            client.read(PLAIN, frames)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000  # The numbers alone would take 64 MB.
    finally:
        tracemalloc.stop()


def test_a_long_selection_does_not_pass_for_a_stall():
    with iso.Client(1, limits=iso.Limits(stall=0.25)) as client:
        clip = client.read(PLAIN, iso.AtRate(75_000), size=(2, 2))
        assert (np.unique(clip.indices).tolist(), client.stats().timeouts) == (list(range(100)), 0)
