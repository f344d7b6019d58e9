import decord as real
import pytest

from isolated_decode.compat import decord as ours

from ..corpus import PLAIN
from .side_by_side import WITH_AUDIO, agree, assert_same, evaluate, expressions, paths, signatures


@paths("h264_bframes.mp4", "bt709_limited.mp4", "rotate_90.mp4", "start_offset.mp4")
@expressions("""
    len(vr), vr._num_frame, vr.get_avg_fps(), vr.get_key_indices()
    vr[0], vr[57], vr[-1], vr[np.int64(3)]
    vr[10:40:7], vr[-3:], vr[5:2:-1]
    vr.get_batch([5, 0, 5, -2]), vr.get_batch(np.array([1.7, 30.2])), vr.get_batch(range(3))
    vr.get_batch([]).shape
    list(vr)
    vr.next(), vr.next(), vr.skip_frames(40), vr.next(), vr[7], vr.next()
    vr.get_batch([3, 9]), vr.next(), vr.get_batch([9, 3, 9]), vr.next(), vr.seek_accurate(61), vr.next()
    vr.seek_accurate(len(vr) - 1), vr.next(), vr.next()
    vr.get_frame_timestamp(4), vr.get_frame_timestamp([0, 7, -1])
    vr[len(vr)]
    vr[-len(vr) - 1]
    vr.get_batch([0, 1000])
    vr.get_frame_timestamp(1000)
    vr.seek(-1)
    vr.seek_accurate(1000)
    vr.skip_frames(0)
""")
def test_video_reader(path, code):
    agree(lambda decord: evaluate(code, vr=decord.VideoReader(path)), real, ours)


@pytest.mark.parametrize(("first", "second"), [(0, 0), (0, 1), (0, 24), (0, 45), (0, 99), (80, 30), (80, 0)])
def test_seek_lands_on_the_same_keyframe(first, second):
    def call(decord):
        reader = decord.VideoReader(WITH_AUDIO)
        reader.seek_accurate(first)
        reader.seek(second)
        return reader.next()

    agree(call, real, ours)


@paths("h264_bframes.mp4", "rotate_90.mp4")
@expressions("""
    decord.VideoReader(path, width=80)[3]
    decord.VideoReader(path, height=64)[3]
    decord.VideoReader(uri=path, ctx=decord.cpu(0), width=224, height=224, num_threads=1)[3:6]
""")
def test_resizing(path, code):
    agree(lambda decord: evaluate(code, decord=decord, path=path), real, ours, tolerance=3.5)


@expressions("""
    decord.VideoReader(io.BytesIO(Path(path).read_bytes()))[9]
    decord.VideoReader("file://" + path, num_threads=-1)[9]
    decord.VideoReader("absent.mp4")
    decord.VideoReader(str(FILES / "missing_moov.mp4"))
    decord.VideoReader(str(FILES / "audio_only.mp4"))
    decord.VideoReader(path, ctx="cpu")
    decord.AudioReader(str(FILES / "bt709_limited.mp4"))
    decord.AVReader(str(FILES / "bt709_limited.mp4"))
    decord.bridge.set_bridge("jax")
    repr(decord.cpu(1)), repr(decord.gpu()), decord.cpu() == decord.cpu(0), decord.logging.DEBUG
    repr(decord.nd.array([[1, 2]])), decord.nd.array([1.5]).copyto(decord.cpu())
    decord.VideoLoader([path], decord.cpu(), (2, 32, 32, 3), 0, 0, 7)
""")
def test_sources_and_errors(code):
    agree(lambda decord: evaluate(code, decord=decord, path=WITH_AUDIO), real, ours)


@expressions("""
    decord.AudioReader(path).shape, len(decord.AudioReader(path, mono=False))
    decord.AudioReader(path)[:], decord.AudioReader(path)._array
    decord.AudioReader(path)._num_samples_per_channel
    decord.AudioReader(path, mono=False)[-20:-10], decord.AudioReader(path)[5]
    decord.AudioReader(path, sample_rate=8000).get_batch([-1000, 0, 5000]).shape
    decord.AudioReader(path, sample_rate=8000).add_padding()
    decord.AudioReader(path)[10**9]
    len(decord.AVReader(path)), decord.AVReader(path, sample_rate=48000)[10]
    decord.AVReader(path, sample_rate=48000, mono=False).get_batch([3, 4, 5, 50, -2])
    decord.AVReader(path, sample_rate=48000)[0:30]
    [samples.shape for samples in decord.AVReader(path)[0:30][0]]
    decord.AVReader(path)[100]
""")
def test_audio(code):
    agree(lambda decord: evaluate(code, decord=decord, path=WITH_AUDIO), real, ours, tolerance=1e-4)


def test_resampled_audio_is_the_peers_without_the_samples_that_it_inserts():
    mine, theirs = (decord.AudioReader(WITH_AUDIO, sample_rate=8000)[:].asnumpy() for decord in (ours, real))
    assert_same(mine[:, :100], theirs[:, :100], tolerance=1e-6)
    assert_same(mine[:, 300:20000], theirs[:, 316:20016], tolerance=1e-6)


def test_the_torch_bridge():
    def call(decord):
        with decord.bridge.use_torch():
            inside = decord.VideoReader(WITH_AUDIO)[3:5], decord.AVReader(WITH_AUDIO)[3][1]
            back = decord.bridge.bridge_in(inside[0])
        return inside, back, decord.VideoReader(WITH_AUDIO)[0]

    agree(call, real, ours)


@pytest.mark.parametrize("shuffle", [0, 1, 2])
@pytest.mark.parametrize(
    ("count", "interval", "skip"), [(2, 1, 5), (3, 0, 0), (7, 0, 0), (1, 0, 9), (5, 3, 1)]
)
def test_video_loader(shuffle, count, interval, skip):
    def call(decord):
        videos = [WITH_AUDIO, str(PLAIN)]
        loader = decord.VideoLoader(videos, [decord.cpu()], (count, 32, 64, 3), interval, skip, shuffle)
        next(loader)
        loader.reset()
        batches = [(indices.asnumpy().tolist(), frames.shape) for frames, indices in loader]
        return len(loader), sorted(batches) if shuffle else batches

    agree(call, real, ours)


@pytest.mark.parametrize("name", ["VideoReader", "AudioReader", "AVReader", "VideoLoader"])
def test_signatures(name):
    peer = getattr(real, name)
    assert signatures(getattr(ours, name), like=peer) == signatures(peer, like=peer)
