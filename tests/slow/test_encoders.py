import pytest

from ..support.encodes import encoders, false_alarms

CONTAINERS = ("mov", "matroska", "avi", "nut", "flv", "mpegts", "image2pipe", "apng", "rm", "roq", "webp")


@pytest.mark.timeout(1200)
def test_no_encoders_output_is_called_damaged(client):
    results = {encoder: false_alarms(client, encoder, CONTAINERS) for encoder in encoders()}
    assert {encoder: alarms for encoder, (_, alarms) in results.items() if alarms} == {}
    assert sum(tried > 0 for tried, _ in results.values()) >= 70


@pytest.mark.parametrize("encoder", ["libvpx", "libvpx-vp9", "libsvtav1", "libx264", "libx265", "mpeg2video"])
def test_large_flat_areas_are_no_holes(client, encoder):
    assert false_alarms(client, encoder, ["matroska"], size=(1920, 1080), count=4) == (6, [])
