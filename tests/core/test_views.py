import pickle

import numpy as np
import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..support import faults
from ..support.videos import numbers

VIEWS = [
    iso.View([9, 3, 3, 50]),
    iso.View(iso.ClipAt(1, 4, 3), size=64, layout="TCHW"),
    iso.View(iso.RandomClip(4, fps=5), crop=iso.RandomResizedCrop((32, 32)), flip=0.5, seed=4),
    iso.View(lambda video: [len(video) - 2], pixel_format="gray", size=None),
    iso.View([]),
    iso.View(slice(48, 52), crop=iso.CropAt((40, 40), 1), interpolation="area"),
]


def facts(clip):
    arrays = clip.data, clip.indices, clip.timestamps, clip.damaged
    return [(array.shape, array.tobytes()) for array in arrays], clip.box, clip.flipped


def test_each_view_equals_its_own_single_read(client):
    clips = client.read_views(PLAIN, VIEWS, size=96)
    alone = [client.read(PLAIN, view.frames, **{"size": 96, **view.options}) for view in VIEWS]
    assert list(map(facts, clips)) == list(map(facts, alone))
    assert numbers(clips[0].data) == [9, 3, 3, 50]


@pytest.mark.parametrize("on_damage", ["mask", "nearest"])
def test_each_view_of_a_damaged_video_equals_its_own_single_read(client, on_damage):
    path, views = FILES / "zeroed_middle.mp4", [iso.View(0), iso.View(iso.Uniform(20)), iso.View(size=16)]
    clips = client.read_views(path, views, on_damage=on_damage)
    alone = [client.read(path, view.frames, on_damage=on_damage, **view.options) for view in views]
    assert list(map(facts, clips)) == list(map(facts, alone))
    assert [clip.damaged.any() for clip in clips] == [False, True, True]
    with pytest.raises(iso.DamagedVideoError) as caught:
        client.read_views(path, views)
    assert caught.value.indices == np.flatnonzero(clips[2].damaged).tolist()


def test_no_packet_is_decoded_twice(counting_client):
    def packets(views):
        faults.counts(counting_client)
        counting_client.read_views(PLAIN.read_bytes(), views)
        return faults.counts(counting_client)["packets"]

    clips = [[3, 4, 9], [4, 7, 30], [7, 60]]
    views = [iso.View(frames, crop=iso.CropAt((64, 64), place)) for frames in clips for place in (0, 0.5, 1)]
    packets(views)
    assert packets(views) == packets([iso.View([3, 4, 7, 9, 30, 60])])


def test_views_draw_apart_and_follow_the_seed(client):
    view = iso.View(iso.RandomClip(2), crop=iso.RandomCrop((8, 8)))
    clips = client.read_views(PLAIN, [view] * 4, seed=5)
    assert len({clip.box for clip in clips}) == 4
    assert len({clip.indices[0] for clip in clips}) > 2
    again = client.read_views(PLAIN, pickle.loads(pickle.dumps([view] * 4)), seed=5)
    assert list(map(facts, again)) == list(map(facts, clips))
    assert facts(clips[0]) == facts(client.read(PLAIN, view.frames, seed=5, **view.options))


def test_the_views_share_the_limit_on_output():
    with iso.Client(1, limits=iso.Limits(max_output=192 * 128 * 3 * 5)) as client:
        assert len(client.read_views(PLAIN, [iso.View([0, 1])] * 2)) == 2
        with pytest.raises(iso.LimitExceededError, match="6 frames of 192x128"):
            client.read_views(PLAIN, [iso.View([0, 1])] * 3)


def test_bad_views_are_named():
    with pytest.raises(TypeError, match="timeout applies to all views"):
        iso.View(0, timeout=1)
    with pytest.raises(TypeError, match="there is no option 'sise'"):
        iso.View(0, sise=1)
    for views in iso.View(0), [iso.Uniform(2)]:
        with pytest.raises(TypeError, match="a list of View"):
            iso.read_views(PLAIN, views)
    with pytest.raises(ValueError, match="at least one"):
        iso.read_views(PLAIN, [])
