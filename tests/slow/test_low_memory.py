import isolated_decode as iso

from ..support.long_videos import write_video


def test_a_worker_short_of_memory_never_miscounts_or_blames_a_long_mp4(tmp_path):
    path, outcomes = write_video(tmp_path / "long.mp4", 400_000), set()
    for mebibytes in (*range(24, 100, 6), 400):
        with iso.Client(1, threads=1, limits=iso.Limits(memory=mebibytes << 20)) as client:
            try:
                outcomes.add(client.probe(path).num_frames)
            except iso.WorkerMemoryError:
                outcomes.add("no memory")
    assert outcomes == {400_000, "no memory"}
